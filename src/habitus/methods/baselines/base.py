"""What the baselines share: their budget, and how one sequence's model meets several."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from habitus.errors import HabitusError
from habitus.history.batch import Batch
from habitus.history.views import SequenceView
from habitus.history.vocabulary import Vocabulary, check_names
from habitus.history.window import HistoryWindow
from habitus.methods.base import Names
from habitus.methods.baselines.tokens import shuffled
from habitus.methods.network import Network, NetworkConfig, TransformerConfig
from habitus.nn.transformer import Transformer

MAX_DEFAULT_ACTIONS = 8
# A schedule runs its course in this many epochs or examples, or in `minutes`, whichever is first.
# It cannot follow `epochs`, which a resumed run may raise.
SCHEDULE_EPOCHS, SCHEDULE_EXAMPLES = 2, 50_000


class BaselineConfig(NetworkConfig):
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-3
    table_rate: PositiveFloat = 2.0  # the embeddings' rate, as a multiple of it


class EncoderConfig(BaselineConfig, TransformerConfig):
    def transformer(self, layers: int | None = None, **options: Any) -> Transformer:
        return super().transformer(layers, **options).start_as_mean()


class Baseline(Network):
    def __init__(self, config: BaselineConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.table_rate = config.table_rate

    def rate_factor(self, parameter: str) -> float:
        is_table = parameter.endswith("embedding.table.weight")
        return self.table_rate if is_table else super().rate_factor(parameter)

    @abstractmethod
    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        """Those of its paper."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        losses = self.own_losses(batch)
        if self.has_window(batch):
            losses |= self.window_losses(self.embed(batch), batch)
        return losses


class SequenceConfig(BaselineConfig):
    behaviours: Literal["merged", "source", "action"] = "merged"
    actions: Names | None = None  # with behaviours=action, those that get a sequence
    length: int = Field(default=256, gt=0, le=8192)

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        if self.behaviours != "action":
            if self.actions:
                raise HabitusError("`actions` needs behaviours=action.")
            return super().fitted(history, vocabulary)
        names = vocabulary.names["action"].to_pylist()
        if not names:
            raise HabitusError("behaviours=action needs a log with actions.")
        commonest = np.argsort(-vocabulary.events("action"), kind="stable")[:MAX_DEFAULT_ACTIONS]
        actions = self.actions or [names[index] for index in commonest]
        check_names("actions", actions, "action", names)
        return super().fitted(history, vocabulary).model_copy(update={"actions": actions})

    def behaviour_names(self, vocabulary: Vocabulary) -> list[str]:
        """The name of each sequence."""
        named = {"merged": ["events"], "source": vocabulary.sources, "action": self.actions or []}
        return named[self.behaviours]

    def view(
        self, vocabulary: Vocabulary, view_type: type[SequenceView] = SequenceView
    ) -> SequenceView:
        if self.behaviours == "merged":
            return view_type(self.length)
        names = vocabulary.names[self.behaviours].to_pylist()
        codes = tuple(1 + names.index(name) for name in self.behaviour_names(vocabulary))
        return view_type(self.length, self.behaviours, codes)


class SequenceEncoderConfig(SequenceConfig, EncoderConfig):
    """For a Transformer over one sequence."""


class SequenceModel(nn.Module, ABC):
    """A model of one sequence for each user."""

    top: ClassVar[tuple[str, ...]] = ()  # as a method's

    def __init__(self, config: Any, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.config, self.width = config, config.dim

    @abstractmethod
    def forward(self, events: Batch) -> Tensor:
        """[B, width]"""

    @abstractmethod
    def losses(self, events: Batch, progress: float) -> dict[str, Tensor]:
        """`progress` goes from 0 to 1, for a model with a schedule."""


class SequenceMethod(Baseline):
    """One model of all events in order of time, as in CM-PTM's paper; or as in MAFN's, a copy for
    each kind of behaviour, with their vectors side by side."""

    model_type: ClassVar[type[SequenceModel]]
    view_type: ClassVar[type[SequenceView]] = SequenceView

    progress: Tensor

    def __init__(self, config: SequenceConfig, vocabulary: Vocabulary) -> None:
        super().__init__(config, vocabulary)
        self.view = config.view(vocabulary, self.view_type)
        behaviours = config.behaviour_names(vocabulary)
        self.models = [self.model_type(config, vocabulary) for _ in behaviours]
        self.copies = nn.ModuleList(self.models)  # registers them, but hides their type
        self.width = sum(model.width for model in self.models)
        self.top = tuple(
            f"copies.{k}.{name}" for k, model in enumerate(self.models) for name in model.top
        )
        self.register_buffer("progress", torch.tensor(0.0))
        self.add_shared_parts(len(behaviours))

    def before_step(self, epochs: float, examples: int, time_fraction: float) -> None:
        reached = max(epochs / SCHEDULE_EPOCHS, examples / SCHEDULE_EXAMPLES, time_fraction)
        self.progress.clamp_(min=min(reached, 1.0))

    def pooled(self, batch: Batch) -> Tensor:
        return torch.cat([model(events) for model, events in self._each(batch)], dim=1)

    def own_losses(self, batch: Batch) -> dict[str, Tensor]:
        if self.training:  # Events of one time are stored by name, which would give items away.
            batch = shuffled(batch, batch.ages != batch.ages.roll(1))
        each = [model.losses(events, float(self.progress)) for model, events in self._each(batch)]
        return {name: torch.stack([terms[name] for terms in each]).sum() for name in each[0]}

    def _each(self, batch: Batch) -> list[tuple[SequenceModel, Batch]]:
        if len(self.models) == 1:
            return [(self.models[0], batch)]
        return [(model, batch.sequence(k)) for k, model in enumerate(self.models)]
