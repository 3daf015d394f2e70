"""MAFN's settings, and those that it takes from the log."""

import math
from typing import Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from habitus.events.instants import DAY
from habitus.history.past import Past
from habitus.history.roles import ROLES, assign_roles, describe_roles
from habitus.history.vocabulary import Vocabulary
from habitus.methods.base import AttentionConfig, Names
from habitus.progress import console

TASKS = ("dist", "re", "sem", "user")
PAPER_DAYS = {"short_days": 14.0, "long_days": 90.0}
# The paper's windows are doubled until the shorter holds an event of this share of the users.
LEAST_SHARE_IN_WINDOW = 0.75


class MAFNConfig(AttentionConfig):
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "paper": {
            "dim": 64,
            "heads": 2,
            "layers": 2,
            "codebook_size": 32,
            "short_length": 512,
            "long_length": 512,
            "least_length": 0,
            **PAPER_DAYS,
            "batch_size": 256,
            "learning_rate": 0.01,
            "positive_weight": 300.0,
        }
    }

    batch_size: PositiveInt = 128
    layers: int = Field(default=2, gt=0, le=48)
    dropout: float = Field(default=0.1, ge=0, lt=1)
    codebook_size: int = Field(default=32, gt=0, le=65_536)
    short_length: int = Field(default=96, gt=0, le=8192)
    long_length: int = Field(default=64, gt=0, le=8192)
    least_length: int = Field(default=8, ge=0)
    negatives: PositiveInt | Literal["all"] = 512
    log_counts: bool = False
    first_stage_epochs: float | None = Field(default=None, ge=0)
    # Left to the log.
    launch: Names | None = None
    install: Names | None = None
    uninstall: Names | None = None
    snapshot: Names | None = None
    short_days: float | None = Field(default=None, gt=0, le=1e6)
    long_days: float | None = Field(default=None, gt=0, le=1e6)
    positive_weight: PositiveFloat | None = None
    # The variants of Table 4.
    interests: Literal["both", "short", "long"] = "both"
    fusion: Literal["codebook", "quantised", "concat", "attention", "gate"] = "codebook"
    masked: Names = Field(default=[])

    @field_validator("masked")
    @classmethod
    def _known_tasks(cls, tasks: list[str]) -> list[str]:
        if not set(tasks) <= set(TASKS):
            raise ValueError(f"the tasks are {', '.join(TASKS)}")
        return sorted(set(tasks))

    @property
    def roles(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in ROLES}

    def default_examples(self, events: int) -> int:
        return 100_000

    def fitted(self, past: Past, vocabulary: Vocabulary) -> Self:
        roles = assign_roles(self.roles, vocabulary)
        lasts = past.store.time[past.stops - 1]
        quiet_days = np.quantile(lasts.max() - lasts, LEAST_SHARE_IN_WINDOW) / DAY
        scale = 2 ** math.ceil(math.log2(max(1, quiet_days / PAPER_DAYS["short_days"])))
        days = {name: getattr(self, name) or scale * paper for name, paper in PAPER_DAYS.items()}
        # The paper's code weighs positives 300 among 10,404 apps; fewer items need less.
        weight = self.positive_weight or min(max(vocabulary.size("item") / 35, 1.0), 300.0)
        console.print(f"Roles. {describe_roles(roles, vocabulary)}")
        console.print(
            "Windows. launches: {short_days:g} days; installs: {long_days:g} days".format(**days)
        )
        return self.model_copy(update={**roles, **days, "positive_weight": weight})
