"""MAFN's settings."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.methods.base import Names
from habitus.methods.network import WITHOUT_DEPARTURES
from habitus.methods.usage_config import PAPER_DAYS, UsageConfig
from habitus.nn.losses.items import positive_weight_for

TASKS = ("dist", "re", "sem", "user")


class MAFNConfig(UsageConfig):
    if_unrecorded: ClassVar[dict[str, Any]] = {
        **WITHOUT_DEPARTURES,
        "repeats": False,
        "counted_length": 0,
    }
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
            "further_columns": False,
            **if_unrecorded,
        },
        "plain": {
            **if_unrecorded,
            "batch_size": 128,
            "learning_rate": 2e-3,
            "layers": 2,
            "long_length": 64,
        },
    }

    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 3e-3
    layers: int = Field(default=1, gt=0, le=48)
    long_length: int = Field(default=32, gt=0, le=8192)
    codebook_size: int = Field(default=32, gt=0, le=65_536)
    repeats: bool = True  # whether L_dist can point to the user's own items
    counted_length: int = Field(default=1024, ge=0, le=1 << 20)  # launches, for `activity`
    log_counts: bool = False
    first_stage_epochs: float | None = Field(default=None, ge=0)
    positive_weight: PositiveFloat | None = None  # left to the log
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

    def default_examples(self, events: int) -> int:
        return 40_000

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        weight = self.positive_weight or positive_weight_for(vocabulary)
        return super().fitted(history, vocabulary).model_copy(update={"positive_weight": weight})
