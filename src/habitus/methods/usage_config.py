"""The settings of a method that reads a log as launches, installs and uninstalls."""

import math
from typing import Any, Self

import numpy as np
from pydantic import Field

from habitus.history.action_roles import ROLES, assign_roles, describe_roles, role_of_actions
from habitus.history.usage_view import UsageView
from habitus.history.vocabulary import Vocabulary
from habitus.history.window import HistoryWindow
from habitus.instants import DAY
from habitus.methods.base import Names, Negatives
from habitus.methods.network import TransformerConfig
from habitus.progress import console

PAPER_DAYS = {"short_days": 14.0, "long_days": 90.0}  # MAFN's
# The paper's windows are doubled until the shorter holds an event of this fraction of the users.
MIN_FRACTION_IN_WINDOW = 0.75


class UsageConfig(TransformerConfig):
    short_length: int = Field(default=96, gt=0, le=8192)
    long_length: int = Field(default=64, gt=0, le=8192)
    least_length: int = Field(default=8, ge=0)
    negatives: Negatives = 512
    # Left to the log.
    launch: Names | None = None
    install: Names | None = None
    uninstall: Names | None = None
    snapshot: Names | None = None
    short_days: float | None = Field(default=None, gt=0, le=1e6)
    long_days: float | None = Field(default=None, gt=0, le=1e6)

    @property
    def roles(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in ROLES}

    def view(self, vocabulary: Vocabulary) -> UsageView:
        assert self.short_days and self.long_days, "not fitted"
        return UsageView(
            tuple(role_of_actions(self.roles, vocabulary).tolist()),
            self.short_days, self.long_days, self.short_length, self.long_length, self.least_length,
        )  # fmt: skip

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        roles = assign_roles(self.roles, vocabulary)
        lasts = history.store.time[history.stops - 1]
        quiet_days = np.quantile(lasts.max() - lasts, MIN_FRACTION_IN_WINDOW) / DAY
        scale = 2 ** math.ceil(math.log2(max(1, quiet_days / PAPER_DAYS["short_days"])))
        days = {name: getattr(self, name) or scale * paper for name, paper in PAPER_DAYS.items()}
        console.print(f"Roles. {describe_roles(roles, vocabulary)}")
        console.print(
            "Windows. launches: {short_days:g} days; installs: {long_days:g} days".format(**days)
        )
        return super().fitted(history, vocabulary).model_copy(update={**roles, **days})
