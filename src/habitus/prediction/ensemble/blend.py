"""Fits an ensemble's members for one outcome, and weighs them by validation.

    rule         the task's simple rule
    prior        buy till you die; or for an item, what holds for items in general
    linear       a linear model of every feature
    recent       trees, fitted to the last few horizons
    corrections  randomised trees, which start from the prior and are fitted to all horizons
    further      trees of the log's further columns, which are few among the other features
    forecast     a pre-trained model's own answer
    launch       for a new item, who took up earlier new ones. It is added to a fitted blend

The members are fitted to older examples, weighed on the latest ones, and fitted again to all.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from typing import Annotated, Self

import numpy as np
from joblib import Parallel, cpu_count, delayed
from pydantic import Field
from scipy.optimize import minimize

from habitus.prediction.ensemble.intervals import Intervals
from habitus.prediction.ensemble.links import Link
from habitus.prediction.ensemble.members import Bins, Estimate, Examples, Linear, Trees, fit_glm
from habitus.prediction.fitted import Fitted

type Member = Linear | Estimate | Trees
type _Found = tuple[int, str, Member]  # the side that it is fitted to, and its name
type _Outputs = dict[str, np.ndarray]  # each member's z
USUAL_WEIGHTS = {
    "rule": 0.15,
    "prior": 0.5,
    "linear": 1,
    "recent": 1.5,
    "corrections": 1,
    "further": 0.5,
    "forecast": 2,
}
AMOUNT_WEIGHTS = {"linear": 0.6, "recent": 1}
ITEM_WEIGHTS = {"prior": 2.2, "recent": 0.8, "forecast": 2.5}  # one item has few examples
HALF_LIFE, RECENT_HALF_LIFE, RECENT_AGES = 3, 1, 3  # in horizons
PENALTY, MIN_FOR_TREES, MIN_TO_VALIDATE = 300, 30, 15
MIN_TO_CORRECT_ITEMS = 3000  # with fewer, corrections add little to the recent trees
CORRECTED = 0.7  # how much of the prior the corrections start from
# The rounds and the learning rate of each member of trees; and then those of its trial.
BOOSTING = {
    "recent": ((60, 0.11), (20, 0.22)),
    "corrections": ((50, 0.14), (15, 0.35)),
    "further": ((100, 0.08), (30, 0.2)),
}
TREES = {"fraction": 0.15, "bin_construct_sample_cnt": 1500}
FURTHER_TREES = {"feature_fraction": 0.6}
# One window is weak evidence about the next, however many users it has.
WEIGHT_STD, MAX_EVIDENCE = 0.08, 300
SEASON_WEIGHT = 0.5  # since one year cannot tell a season from an accident


@dataclass(frozen=True)
class Design:
    """Which columns of the features each member reads."""

    features: list[int]
    rule: list[int]
    estimate: int | None = None  # buy till you die's answer
    further: Sequence[int] = ()  # the features of further columns
    season: Sequence[int] = ()  # the groups a year before the coming one and the latest
    forecast: int | None = None  # known only for the latest examples
    forecast_saw_labels: bool = True
    pooled: Callable[[float], Linear | None] | None = None  # fitted from a given age on


class Blend(Fitted):
    link: Link
    shift: float = 0  # label = shift + scale · link.mean(z)
    scale: float = 1
    members: dict[str, Annotated[Member, Field(discriminator="kind")]]
    weights: dict[str, float]
    intercept: float
    forecast_slope: float = 0  # of the forecast's part of z, on the other members'
    intervals: Intervals | None = None
    is_validated: bool

    @classmethod
    def fit(cls, examples: Examples, design: Design, older: np.ndarray, latest: np.ndarray) -> Self:
        """`older` and `latest` mark the examples that fit the members and that validate them."""
        link, labels = examples.link, examples.y
        examples, shift, scale = examples.scaled()
        tested, evidence = examples[latest], examples.without_features()[older].informative
        is_validated = min(evidence, tested.informative) >= MIN_TO_VALIDATE
        sides = [np.ones(len(labels), bool)] + [older] * is_validated
        members, *earlier = _fit_members(examples, sides, design)
        given: dict[str, Member] = {}
        if design.forecast is not None:
            given["forecast"] = Estimate.of(examples, design.forecast)
        members, trial = members | given, (earlier[0] if earlier else members) | given

        usual = USUAL_WEIGHTS | (ITEM_WEIGHTS if design.pooled else {})
        usual |= AMOUNT_WEIGHTS if link is Link.LOG else {}
        weights = {name: usual[name] / sum(map(usual.__getitem__, members)) for name in members}
        outputs, tried = _outputs([members, trial], tested.x)
        if is_validated:
            weights |= _weigh(tried, weights, tested, design)
        weights = _with_prior(weights, design)
        newest, z = tested, _weighted(outputs, weights, tested)
        if (latest != (examples.groups == 0)).any():
            newest = examples[examples.groups == 0]
        intercept = newest.levels(z if newest is tested else _sum(members, weights, newest.x))[0]
        intercept += _season(members, weights, examples, design.season)
        blend = cls(
            link=link, shift=shift, scale=scale, members=members, weights=weights,
            intercept=intercept, is_validated=is_validated,
        )  # fmt: skip
        if "forecast" in members:
            own = weights["forecast"] * outputs["forecast"]
            others = z - own
            blend.forecast_slope = float(np.cov(own, others, ddof=0)[0, 1] / (others.var() + 1e-9))
        if link is not Link.LOGIT:
            z = _weighted(tried, weights, tested)
            expected = shift + scale * link.mean(z + tested.levels(z))
            blend.intervals = Intervals.fit(expected, labels[latest], tested.weights, link)
        return blend

    def mixed(self, name: str, weight: float) -> Self:
        """With that weight for a member that had none, and so much less for the others."""
        weights = {other: own * (1 - weight) for other, own in self.weights.items()}
        return self.model_copy(update={"weights": weights | {name: weight}})

    def outputs(self, x: np.ndarray) -> np.ndarray:
        return _sum(self.members, self.weights, x) + self.intercept

    def contributions(self, x: np.ndarray) -> np.ndarray:
        """[rows, features]: each one's part of z, up to a constant. What the forecast merely
        repeats of the other members is credited to their features, which can be named."""
        parts = np.zeros(x.shape)
        for name in sorted(self.members.keys() - {"forecast"}):
            if self.weights.get(name):
                parts += self.weights[name] * self.members[name].contributions(x)
        if isinstance(forecast := self.members.get("forecast"), Estimate):
            own = self.weights["forecast"] * forecast.outputs(x)
            own -= self.forecast_slope * parts.sum(axis=1)
            parts *= 1 + self.forecast_slope
            parts[:, forecast.column] = own
        return parts


def _sum(members: dict[str, Member], weights: dict[str, float], x: np.ndarray) -> np.ndarray:
    used = (name for name in members if weights.get(name))
    return sum((weights[name] * members[name].outputs(x) for name in used), np.zeros(len(x)))


def _weighted(outputs: _Outputs, weights: dict[str, float], of: Examples) -> np.ndarray:
    return sum((weights.get(name, 0) * z for name, z in outputs.items()), np.zeros(len(of.y)))


def _outputs(sides: Sequence[dict[str, Member]], x: np.ndarray) -> list[_Outputs]:
    """For each side. Lines that are scaled alike share their inputs, which are slow to make."""
    inputs: dict[int, np.ndarray] = {}

    def of(member: Member) -> np.ndarray:
        if not isinstance(member, Linear):
            return member.outputs(x)
        if id(member.unit) not in inputs:
            inputs[id(member.unit)] = member.inputs(x)
        return member.of_inputs(inputs[id(member.unit)])

    return [{name: of(member) for name, member in members.items()} for members in sides]


def _starts(design: Design) -> dict[str, float]:
    """How much of the prior each member starts from."""
    return {"corrections": CORRECTED, "further": CORRECTED} | (
        {"linear": 1} if design.pooled else {}
    )


def _with_prior(weights: dict[str, float], design: Design) -> dict[str, float]:
    """Adds to the prior's weight what other members start from."""
    if "prior" not in weights:
        return weights
    borrowed = sum(start * weights.get(name, 0) for name, start in _starts(design).items())
    return weights | {"prior": weights["prior"] + borrowed}


def _fit_members(
    examples: Examples, sides: Sequence[np.ndarray], design: Design
) -> list[dict[str, Member]]:
    """For each side, which marks some examples. The first has them all. Any other is a trial, whose
    members are only weighed, and so may be rough."""
    priors = [_prior(examples, rows, design) for rows in sides]
    found: list[dict[str, Member]] = [{"prior": prior} if prior else {} for prior in priors]
    starts = [own.get("prior", 0) for own in _outputs(found, examples.x)]
    bare = examples.without_features()

    def weighted(side: int, name: str) -> tuple[np.ndarray, Examples]:
        rows, is_recent = sides[side], name == "recent"
        ages = bare.ages - bare.ages[rows].min()
        rows = rows & (ages <= RECENT_AGES) if is_recent else rows
        weights = bare.weights * 0.5 ** (ages / (RECENT_HALF_LIFE if is_recent else HALF_LIFE))
        offsets = bare.offsets + _starts(design).get(name, 0) * starts[side]
        return rows, replace(bare, weights=weights, offsets=offsets)[rows]

    def lines(name: str, columns: list[int], penalty: float) -> Iterator[_Found]:
        line, start = Linear.scaled_for(examples.x, columns), None
        inputs = line.inputs(examples.x)
        for side in reversed(range(len(sides))):  # a trial is a good start, and sees no more
            rows, own = weighted(side, name)
            start = fit_glm(own, inputs[rows] if side else inputs, penalty, start)
            yield side, name, line.with_coefficients(start)

    def trees(names: Sequence[str], columns: list[int], **settings: float) -> Iterator[_Found]:
        bins = cache(partial(Bins, examples, columns, **settings))
        for name in names:
            for side, (rounds, rate) in enumerate(BOOSTING[name][: len(sides)]):
                rows, own = weighted(side, name)
                if own.informative >= MIN_FOR_TREES:
                    chosen = {"learning_rate": rate, "extra_trees": name == "corrections"}
                    yield side, name, bins().grow(rows, own, rounds, **chosen)

    has_corrections = not design.pooled or bare.informative >= MIN_TO_CORRECT_ITEMS
    jobs = [
        trees(["recent"] + ["corrections"] * has_corrections, design.features, **TREES),
        trees(["further"] * bool(design.further), [*design.further, *design.rule], **FURTHER_TREES),
        lines("linear", design.features, min(PENALTY, 30 + len(bare.y) / 10)),
        lines("rule", design.rule, 1),
    ] * bool(bare.informative)
    fitted = Parallel(min(cpu_count(), 3), prefer="threads")(map(delayed(list), jobs))
    for side, name, member in chain(*fitted):
        found[side][name] = member
    return found


def _prior(examples: Examples, rows: np.ndarray, design: Design) -> Member | None:
    """From the marked rows."""
    if design.pooled:
        return design.pooled(float(examples.ages[rows].min()))
    if design.estimate is None:
        return None
    own = replace(examples, x=examples.x[:, [design.estimate]])[rows]
    if not own.informative:
        return None
    estimate = Estimate.of(own, 0, own.link is Link.LOG).rescaled(own)
    return estimate.model_copy(update={"column": design.estimate})


def _weigh(
    outputs: _Outputs, usual: dict[str, float], tested: Examples, design: Design
) -> dict[str, float]:
    """The weights that suit examples which the members never saw, drawn towards the usual ones.

    A forecast that was trained on those examples can lose weight by them, and never gain any.
    """
    names, link = [name for name in outputs if name in usual], tested.link
    units = (_with_prior({n: float(n == name) for n in names}, design) for name in names)
    z = np.column_stack([sum(w * outputs[n] for n, w in unit.items()) for unit in units])
    z -= z.mean(axis=0)
    wanted = np.array([usual[name] for name in names])
    start = wanted / wanted.sum()
    offsets = tested.offsets + tested.levels(z @ start)
    gradient, curvature = link.slopes(z @ start + offsets, tested.y)
    dispersion = (
        (tested.weights * gradient) @ (tested.weights * gradient) / (tested.weights @ curvature)
    )
    weights = tested.weights / (dispersion + 1e-9) * min(1, MAX_EVIDENCE / tested.informative)

    std = WEIGHT_STD / 2 if link is Link.LOG else WEIGHT_STD  # a few users make most of an amount
    std *= 2 if design.pooled else 1  # some items are nothing like the others

    def loss(w: np.ndarray) -> tuple[float, np.ndarray]:
        found, away = z @ w[1:] + w[0] + offsets, (w[1:] - start) / std
        slopes = weights * link.slopes(found, tested.y)[0]
        total = weights @ link.loss(found, tested.y) + away @ away / 2
        return total, np.append(slopes.sum(), slopes @ z + away / std)

    is_capped = [name == "forecast" and design.forecast_saw_labels for name in names]
    bounds = [(0, most if capped else 2) for most, capped in zip(start, is_capped, strict=True)]
    best = minimize(loss, np.append(0, start), jac=True, bounds=[(None, None), *bounds]).x[1:]
    return dict(zip(names, (best * wanted.sum()).tolist(), strict=True))


def _season(
    members: dict[str, Member], weights: dict[str, float], examples: Examples, groups: Sequence[int]
) -> float:
    """A part of how far the level moved from the latest window to the next, a year before."""
    if len(groups) < 2:
        return 0
    # The forecast is not known then, so the others stand in for it.
    others = 1 - min(0.5, weights.get("forecast", 0))
    sides = [examples[examples.groups == group] for group in groups]
    then, before = (side.levels(_sum(members, weights, side.x) / others)[0] for side in sides)
    evidence = min(side.informative for side in sides)
    return SEASON_WEIGHT * evidence / (evidence + 50) * float(np.clip(then - before, -1, 1))
