"""Each user's predicted churn and spend, where the log can give them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from habitus.errors import HabitusError
from habitus.instants import Duration, format_instant
from habitus.model.trained import Model
from habitus.prediction.predictor import BasePredictor
from habitus.prediction.segmenting.segmenter import Segmenter
from habitus.store.store import Store


class Outlook(NamedTuple):
    scores: dict[str, np.ndarray]  # by task, for each user; NaN if it is not asked of them
    questions: dict[str, str]
    notes: list[str]


def predict_outlook(
    store: Store,
    users: pa.ChunkedArray,
    segmenter: Segmenter,
    horizon: Duration | None,
    model: Model | None,
    device: str | None,
) -> Outlook:
    outlook, tasks, rule = Outlook({}, {}, []), ["churn"], segmenter.rule
    if segmenter.space.usual_value is None:
        outlook.notes.append("Spend is not predicted, since the log's events have no values.")
    else:
        tasks.append("spend")
    at = format_instant(segmenter.at)
    while True:
        predictor = BasePredictor(
            tasks, model=model, horizon=horizon, actions=rule.actions, passive=rule.passive,
            where=rule.where, device=device,
        )  # fmt: skip
        try:
            scores = predictor.fit(store, at=at).predict(store, at=at)
            break
        except HabitusError as error:  # churn may yet be possible without spend
            outlook.notes.append(f"{tasks.pop().capitalize()} cannot be predicted. {error}")
            if not tasks:
                return outlook
    for fitted in predictor.summary()["tasks"]:
        task = fitted["task"]
        if not fitted["calibrated"]:
            outlook.notes.append(
                f"{task.capitalize()} is not predicted, since every user had the same outcome in "
                "the last horizon."
            )
            continue
        if not fitted["validated"]:
            outlook.notes.append(
                f"The predicted {task} is rough: there are too few earlier outcomes to test it on."
            )
        own = scores.filter(pc.field("task") == task)
        rows = pc.index_in(users, own["user"].combine_chunks())
        outlook.scores[task] = own["score"].take(rows).to_numpy()
        outlook.questions[task] = fitted["question"]
    return outlook
