"""What the benchmarks ask of each public log."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

FAMILIES = ("active", "heavy", "adopt", "return")


@dataclass(frozen=True)
class Spec:
    cutoff: datetime
    horizon_days: int
    recent_days: int  # users with no event in so many days before the cutoff are not scored
    item_sources: tuple[str, ...]  # the sources whose items are asked about
    families: tuple[str, ...] = FAMILIES
    # For columns of users.parquet, the values that make the positive class.
    attributes: dict[str, list] = field(default_factory=dict)
    has_money: bool = False  # whether `value` is an amount spent

    @property
    def horizon(self):
        return timedelta(days=self.horizon_days)

    def cutoff_before(self, horizons):
        return self.cutoff - horizons * self.horizon


SPECS = {
    "cdnow": Spec(
        cutoff=datetime(1998, 4, 1),
        horizon_days=91,
        recent_days=500,
        item_sources=("shop",),
        families=("active", "heavy"),
        has_money=True,
    ),
    "completejourney": Spec(
        cutoff=datetime(2017, 10, 15),
        horizon_days=42,
        recent_days=300,
        item_sources=("store",),
        attributes={
            "kids_count": ["0"],
            "age": ["19-24", "25-34", "35-44"],
            "income": ["Under 15K", "15-24K", "25-34K", "35-49K"],
        },
        has_money=True,
    ),
    "online_retail": Spec(
        cutoff=datetime(2011, 10, 10),
        horizon_days=56,
        recent_days=365,
        item_sources=("shop",),
        has_money=True,
    ),
    "oulad": Spec(
        cutoff=datetime(2014, 11, 20),
        horizon_days=21,
        recent_days=45,
        item_sources=("vle",),
        attributes={
            "gender": ["F"],
            "age_band": ["0-35"],
            "highest_education": ["Lower Than A Level", "No Formal quals"],
        },
    ),
    "stackexchange_travel": Spec(
        cutoff=datetime(2017, 2, 1),
        horizon_days=120,
        recent_days=365,
        item_sources=("badge",),
        families=("active", "adopt"),
        attributes={"age": list(range(31))},
    ),
}
FOUR_LOGS = ("completejourney", "online_retail", "oulad", "stackexchange_travel")


def logs_in(data):
    """The logs with a spec that the folder DATA holds."""
    found = [log for log in SPECS if (data / log / "events.parquet").exists()]
    if not found:
        raise SystemExit(f"{data} holds no log. Write them with benchmarks/write_data.py.")
    return found
