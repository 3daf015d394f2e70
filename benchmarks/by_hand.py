"""The cohorts, hand-made features and LightGBM of the scorers and their rivals.

None of it uses Habitus, so that a fault there cannot flatter a score.
"""

import lightgbm
import numpy as np
import polars as pl

LARGEST_COHORT = 12_000
WINDOWS = (0.05, 0.25, 1, 3, 10, np.inf)  # in horizons
AGE = pl.col("age")  # days before the cutoff, and so not positive from the cutoff on


def boost(x, y, **changes):
    """Small, slow-learning trees, which need no tuning and give the same result in every run."""
    settings = {
        "objective": "binary",
        "num_leaves": 12,
        "min_data_in_leaf": 30,
        "max_bin": 63,
        "learning_rate": 0.04,
        "feature_fraction": 0.25,
        "lambda_l2": 10,
        "seed": 0,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }
    return lightgbm.train(settings | changes, lightgbm.Dataset(x, y), num_boost_round=150)


def smaller_class(labels):
    return np.bincount(labels, minlength=2).min()


def with_age(events, cutoff):
    return events.with_columns(age=(cutoff - pl.col("time")) / pl.duration(days=1))


def leaders(table, by, column):
    """The values of `column`, from the highest `by` down. Ties go to the later value."""
    return table.sort(by, column, descending=True)[column]


def widest_reach(events, column, most):
    """The values of a column that the most users have."""
    reach = events.drop_nulls(column).group_by(column).agg(reach=pl.col("user").n_unique())
    return leaders(reach, "reach", column).head(most)


class Cohort:
    """A fixed sample of the users who were active before a cutoff. Arrays have a row for each."""

    def __init__(self, aged, recent_days):
        active = aged.lazy().filter(AGE > 0, recent_days >= AGE).select(pl.col("user").unique())
        ids = np.sort(active.collect()["user"].to_numpy())
        self.users = np.sort(np.random.default_rng(0).permutation(ids)[:LARGEST_COHORT])

    def __len__(self):
        return len(self.users)

    def own(self, table):
        """The rows of these users, each with its user's position as `row`."""
        rows = pl.LazyFrame({"user": self.users}).with_row_index("row")
        return table.lazy().join(rows, on="user", maintain_order="left").collect().rechunk()

    def summarise(self, events, *aggregates, missing=np.nan, dtype=float):
        """A column for each aggregate of a user's own events."""
        named = {str(n): aggregate for n, aggregate in enumerate(aggregates)}
        found = events.group_by("row").agg(**named)
        matrix = np.full((len(self), len(named)), missing, dtype)
        matrix[found["row"]] = found.drop("row").fill_null(missing).to_numpy()
        return matrix

    def cells(self, events, column, levels, aggregate):
        """An aggregate by user and level, as SciPy takes it: values, (rows, columns)."""
        places = levels.to_frame(column).with_row_index("place")
        found = events.join(places, on=column).group_by("row", "place").agg(cell=aggregate)
        rows, columns = found["row"].to_numpy(), found["place"].to_numpy()
        return found["cell"].to_numpy().astype(np.float32), (rows, columns)

    def crosstab(self, events, column, levels, aggregate, missing=0):
        """The same as a dense matrix."""
        values, where = self.cells(events, column, levels, aggregate)
        matrix = np.full((len(self), len(levels)), missing, np.float32)
        matrix[where] = values
        return matrix

    def activity(self, past, horizon_days, numbers):
        """How long ago and how regularly each user acted, and how much in each window."""
        pauses = AGE.floor().unique().sort().diff()
        timing = [getattr(AGE, name)() for name in ("min", "max", "mean", "std")]
        timing += [pl.col("time").dt.hour().mean(), pauses.mean(), pauses.max()]
        volumes = []
        for horizons in WINDOWS:
            is_inside = horizons * horizon_days >= AGE
            volumes.append(is_inside.sum())
            for counted in (AGE.floor(), pl.col("item")):
                volumes.append(counted.filter(is_inside).n_unique())
            for name in numbers:
                amounts = pl.col(name).filter(is_inside)
                volumes += [amounts.sum(), amounts.mean()]
        return self.summarise(past, *timing, *volumes, dtype=np.float32)
