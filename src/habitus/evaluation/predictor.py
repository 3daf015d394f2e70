"""The public `Predictor`."""

from typing import Any, Unpack

from habitus.evaluation.backtesting.backtest import Backtest
from habitus.evaluation.backtesting.run import backtest
from habitus.instants import Instant
from habitus.io.logs import Log, ReadOptions, TableLike
from habitus.prediction.predictor import BasePredictor


class Predictor(BasePredictor):
    """Says what users will do. It learns from the log's own past, so it needs no labels.

    Args:
        tasks: Such as "churn", "spend", "adopt:Mini World" or "sql:count(*) > 2"; or labels.
        model: A pre-trained model, or its folder. By default it pre-trains one, where that helps.
        horizon: How far ahead to predict. By default, one that suits the log's rhythm.
        lapse: For "comeback" and "return:ITEM", how long a user has been away.
        memory: For "return:ITEM", the time within which the item was used.
        actions: The only actions that count as activity, and as using an item.
        passive: Actions or sources that are sent to users, and never count.
        where: A SQL condition on an event. Only those that meet it count as activity.
        among: A true-or-false SQL aggregate over a user's past, which says who is eligible.
        category: The category of an item that is not in the log yet, or "" if it has none.
        targets: A table of items, categories and named lists, or just some items. A task with no
            item, such as "adopt", is then asked of each, from one fit.
        device: "cpu", "cuda" or "cuda:N". By default, a GPU if there is one.

    Example:
        >>> import habitus
        >>> events = habitus.simulate(users=200, days=60, games=30).events
        >>> predictor = habitus.Predictor("events", horizon="7d").fit(events)
        >>> predictor.predict(events).num_rows
        200
    """

    def backtest(
        self,
        log: Log,
        cutoffs: int = 3,
        *,
        at: Instant | None = None,
        profile: TableLike | None = None,
        **reading: Unpack[ReadOptions],
    ) -> Backtest:
        """Fits and predicts at past cutoffs, to see how right it would have been.

        It needs no fit, and leaves any that the predictor has as it is.

        Args:
            log: The events.
            cutoffs: How many to test at. They are a horizon apart, and a short log has fewer.
            at: The latest of them. By default, the last whose horizon the log covers.
            profile: As for `fit`.
            **reading: How to read the log, as for `ingest`.

        Returns:
            The headlines, the metrics, the predictions and the report.

        Example:
            >>> import habitus
            >>> events = habitus.simulate(users=200, days=60, games=30).events
            >>> tested = habitus.Predictor("events", horizon="7d").backtest(events, cutoffs=2)
            >>> len(tested.results["tasks"][0]["cutoffs"])
            2
        """
        options: Any = self._options | {"at": at, "profile": profile, **reading}
        return backtest(
            log, self._specs, cutoffs=cutoffs, model=self._model, category=self._category,
            targets=self._targets, device=self._device, **options,
        )  # fmt: skip
