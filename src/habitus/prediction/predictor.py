"""Scores users for a task, learning from outcomes that the log already holds."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit

from habitus.errors import HabitusError
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.methods.base import Question
from habitus.model.trained import Model
from habitus.prediction.features import Features
from habitus.prediction.heads import lightgbm_settings
from habitus.progress import console
from habitus.store.spans import Span
from habitus.tasks.base import Adopt, Churn, ItemTask, LabelTable, Task

WINDOWS, MAX_ROWS_PER_WINDOW, MAX_FIRST_USERS = 3, 8000, 512
NEGATIVES_PER_POSITIVE, MIN_NEGATIVES = 4, 1500
MIN_POSITIVES_FOR_HEAD, FOLDS, MAX_ROUNDS = 20, 3, 200
SLOPE_SPREAD = 0.15  # of the prior on what the forecast's log-odds are multiplied by


@dataclass(frozen=True)
class TrainingSet:
    """A sample of the eligible users at earlier cutoffs, whose outcomes the log already holds."""

    rows: LabelTable
    window: np.ndarray  # 0 for the latest
    offsets: np.ndarray  # what sampling the negatives adds to the log-odds
    forecast: np.ndarray
    features: np.ndarray


class Predictor:
    """The model's forecast, if it has one; then a head, if held-out users show that it helps."""

    def __init__(self, features: Features, model: Model, task: Task, category: int = 0) -> None:
        """`category` is the store's code, for an item whose own events do not give one."""
        if not isinstance(task, ItemTask | Churn):
            raise HabitusError(
                f"An audience is for adopt, adopt-new, return or churn, and not for {task.name}."
            )
        self.features, self.context, self.model, self.task = (
            features,
            features.task_context,
            model,
            task,
        )
        self._forecaster = model.method.forecaster(self._question(category))
        self.lessons = self._lessons()
        self.slope, self.level = 1.0, 0.0
        self.head: lightgbm.Booster | None = None

    def fit(self) -> dict[str, Any]:
        lessons = self.lessons
        labels = lessons.rows.labels
        if self._forecaster is None and len(np.unique(labels)) < 2:
            raise HabitusError(
                f"{self.task.name} has only one class at earlier cutoffs ({labels.sum():.0f} of "
                f"{len(labels):,} sampled users are positive), and {self.model.method.name} makes "
                "no forecast of its own. Try a longer --horizon, or the method forecast."
            )

        def logits(slope: float) -> np.ndarray:
            """With each window at its own level, since an item's popularity moves."""
            raw = slope * lessons.forecast + lessons.offsets
            levels = [
                _level(raw[at], labels[at]) for at in (lessons.window == w for w in range(WINDOWS))
            ]
            return raw + np.array(levels)[lessons.window]

        def loss(slope: float) -> float:
            return _log_loss(logits(slope), labels).sum() + ((slope - 1) / SLOPE_SPREAD) ** 2 / 2

        self.slope = minimize_scalar(loss, bounds=(0.1, 2), options={"xatol": 0.01}).x
        self.head = self._fit_head(logits(self.slope))
        latest = lessons.window == lessons.window.min(initial=WINDOWS)
        raw = self._raw(lessons.forecast[latest], lessons.features[latest])
        self.level = _level(raw + lessons.offsets[latest], labels[latest]) + self._head_start()
        if gap := self.context.span.gap_in(self.context.train_cutoff, self.context.cutoff):
            console.print(f"{self.task.name}: learning from before {gap}.")
            self._keep_rate()
        parts = ["forecast"] * (self._forecaster is not None) + ["head"] * (self.head is not None)
        return {
            "scored_by": " and ".join(parts),
            "earlier_positives": int(labels.sum()),
            "calibrated": bool(labels[latest].any()),
        }

    def forecast(self, rows: LabelTable) -> np.ndarray:
        if self._forecaster is None or not len(rows):
            return np.zeros(len(rows))
        history = self.context.people.history(rows.people, rows.cutoffs)
        return self.model.apply(history, self.features.device, self._forecaster)[:, 0].astype(float)

    def score(self, rows: LabelTable, forecast: np.ndarray) -> np.ndarray:
        features = self._features(rows, forecast) if self.head else forecast[:, None]
        return expit(self._raw(forecast, features) + self.level)

    def _raw(self, forecast: np.ndarray, features: np.ndarray) -> np.ndarray:
        return self.slope * forecast + (
            self.head.predict(features, raw_score=True) if self.head else 0
        )

    def _question(self, category: int) -> Question:
        store, vocabulary, task = self.context.store, self.model.vocabulary, self.task
        days = self.context.windows.horizon / DAY
        if not isinstance(task, ItemTask):
            return Question(days, None)
        category = int(self.features.categories[task.item]) or category
        codes = {"item": task.item, "category": category, "source": 0, "action": 0}
        users = np.flatnonzero(HistoryWindow.before(store, self.context.cutoff).count(task.uses))
        first_users = None
        if len(users):
            history = HistoryWindow.before(store, self.context.cutoff, users[-MAX_FIRST_USERS:])
            last = task.uses[np.searchsorted(task.uses, history.stops[-1]) - 1]
            codes |= {label: int(store.column(label)[last]) for label in ("source", "action")}
            first_users = self.model.batch(history)
        known = {
            label: int(vocabulary.translation(store, label)[code or 0])
            for label, code in codes.items()
        }
        return Question(days, known, first_users, len(users))

    def _lessons(self) -> TrainingSet:
        rng, parts, offsets = np.random.default_rng(0), [], []
        for cutoff in self.context.train_cutoffs[:WINDOWS]:
            rows = self.task.rows(self._in_phase(cutoff))
            positives, negatives = (
                rng.permutation(np.flatnonzero(rows.labels == y)) for y in (1, 0)
            )
            kept = positives[: MAX_ROWS_PER_WINDOW // 2]
            room = min(
                max(MIN_NEGATIVES, NEGATIVES_PER_POSITIVE * len(kept)),
                MAX_ROWS_PER_WINDOW - len(kept),
            )
            parts.append(rows[np.sort(np.append(kept, negatives[:room]))])
            shares = [
                min(1, count / max(1, len(side))) or 1
                for count, side in ((len(kept), positives), (room, negatives))
            ]
            offsets.append(np.log(shares[0] / shares[1]))
        rows, window_of = (
            LabelTable.joined(parts),
            np.repeat(range(len(parts)), list(map(len, parts))),
        )
        forecast = self.forecast(rows)
        features = self._features(rows, forecast) if len(rows) else forecast[:, None]
        return TrainingSet(rows, window_of, np.array(offsets)[window_of], forecast, features)

    def _in_phase(self, cutoff: int) -> int:
        """Where events come in batches, as monthly bills do, an earlier cutoff must follow a batch
        as closely as the study's does, or its users would look more lapsed."""
        context = self.context
        if context.span.usual_silence < context.windows.horizon / 4 or cutoff <= context.span.first:
            return cutoff
        return min(cutoff, Span.of(context.store, cutoff).last + context.cutoff - context.span.last)

    def _features(self, rows: LabelTable, forecast: np.ndarray) -> np.ndarray:
        features, task = self.features, self.task
        blocks = [
            forecast[:, None],
            features.profile(task, rows),
            features.counts(task, rows, self.context.train_cutoff),
        ]
        # A forecast already says what the vector knows, and a head would overtrust the vector
        # in windows that the model was trained on.
        if self._forecaster is None:
            blocks.append(features.vectors(self.model, rows))
        return np.hstack(blocks, dtype=np.float32)

    def _fit_head(self, start: np.ndarray) -> lightgbm.Booster | None:
        """Boosts on from the forecast, for as many rounds as are best on users held out."""
        lessons, has_forecast = self.lessons, self._forecaster is not None
        labels, weights = lessons.rows.labels, 0.5**lessons.window
        is_enough = min(labels.sum(), (1 - labels).sum()) >= MIN_POSITIVES_FOR_HEAD
        if has_forecast and not is_enough:
            return None
        settings = lightgbm_settings(lessons.features, seed=0) | {"objective": "binary"}
        data = lightgbm.Dataset(
            lessons.features, labels, weight=weights, init_score=start, params=settings
        )
        rounds = 0 if has_forecast else 30
        if is_enough:
            fold = (self.context.people.lots(lessons.rows.people, "head 0") * FOLDS).astype(int)
            folds = [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in range(FOLDS)]
            stop = lightgbm.early_stopping(10, verbose=False)
            losses: Any = lightgbm.cv(settings, data, MAX_ROUNDS, folds, callbacks=[stop])
            losses = losses["valid binary_logloss-mean"]
            if losses[-1] < 0.998 * np.average(_log_loss(start, labels), weights=weights):
                rounds = max(rounds, len(losses))
        return lightgbm.train(settings, data, rounds) if rounds else None

    def _keep_rate(self) -> None:
        """Since a gap, everyone looks less active than they were. So the mean of their chances is
        held at the rate in the last window before it."""
        then, now = (self.task.rows(at) for at in (self.context.train_cutoff, self.context.cutoff))
        if then.labels.any() and len(now):
            now = now[:: 1 + len(now) // MAX_ROWS_PER_WINDOW]
            forecast = self.forecast(now)
            raw = self._raw(forecast, self._features(now, forecast))
            self.level = _level(raw, np.full(len(now), then.labels.mean()))

    def _head_start(self) -> float:
        """An item released within the latest window had only a part of it to be adopted in."""
        if not isinstance(self.task, Adopt):
            return 0
        cutoff, horizon = self.context.cutoff, self.context.windows.horizon
        age = cutoff - self.context.store.time[self.task.uses].min(initial=cutoff)
        return float(-np.log(np.clip(age / horizon, 1 / 7, 1))) if age > 0 else 0


def _log_loss(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.logaddexp(0, logits) - labels * logits


def _level(logits: np.ndarray, labels: np.ndarray) -> float:
    """What to add for the chances to sum to the positives: half of one, if there are none."""
    if not len(labels):
        return 0
    target = np.clip(labels.sum(), 0.5, len(labels) - 0.5)
    reach = np.abs(logits).max() + 30
    return brentq(lambda level: expit(logits + level).sum() - target, -reach, reach, xtol=1e-6)
