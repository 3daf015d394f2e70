"""What every method is: a config, a view of the history, its losses and its vector."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
)
from torch import Tensor, nn

from habitus.history.batch import Batch
from habitus.history.event_index import EventIndex
from habitus.history.next_event_sampler import NextEventSampler
from habitus.history.sampler import Sampler
from habitus.history.views import View
from habitus.history.vocabulary import MAX_ITEMS, Vocabulary
from habitus.history.window import HistoryWindow


def _as_names(value: Any) -> Any:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return [str(name) for name in value] if isinstance(value, list | tuple) else [str(value)]


# A list, or text with commas: `--set sources=appstore,gamecenter`.
Names = Annotated[list[str], BeforeValidator(_as_names)]
Negatives = PositiveInt | Literal["all"]  # how many items a loss samples


class Config(BaseModel):
    """The settings of training. A method's config adds its own and may change the defaults."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    # A stored model that does not record one of these settings was trained with this value.
    if_unrecorded: ClassVar[dict[str, Any]] = {}

    seed: int = Field(default=0, ge=0, lt=2**63)
    sources: Annotated[Names, Field(min_length=1)] | None = None
    most_items: PositiveInt = MAX_ITEMS
    further_columns: Literal["informative"] | bool = True  # whether the log's own are read
    cuts: Literal["auto", "last"] | PositiveInt = "auto"
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 2e-3
    averaging: float = Field(default=0, ge=0, lt=1)  # the decay of the weights' moving average
    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    examples: PositiveInt | None = None  # about how many to train on, without either of those
    validation_share: float = Field(default=0.1, ge=0, lt=1)
    patience: PositiveInt = 5
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    def fitted(self, history: HistoryWindow, vocabulary: Vocabulary) -> Self:
        """Fills in the settings that are left to the log. The model keeps the result."""
        return self

    def default_examples(self, events: int) -> int:
        """How many to train on, if no setting says."""
        return 300_000

    def sampler(self, history: HistoryWindow, event_index: EventIndex) -> Sampler:
        return NextEventSampler(history, event_index, self.cuts)


class Dimensions(NamedTuple):
    """A run of the vector's dimensions."""

    part: str
    is_learned: bool
    names: list[str]


class Question(NamedTuple):
    """Who will use an item within some days, or with no item, who will do nothing at all."""

    days: float
    codes: dict[str, int] | None  # the item's, and its category, source and action; 0 if unknown
    traits: list[float] | None = None  # from `Method.item_traits`
    users: int = 0  # how many have used it
    is_of_category: bool = False  # whether any item of the category will do


class Method(nn.Module, ABC):
    """Subclass this and pass the class to `habitus.register_method` to add a method."""

    name: ClassVar[str]
    description: ClassVar[str]
    approximates: ClassVar[str] = ""  # what its source leaves unclear, and was chosen here
    config_type: ClassVar[type[Config]] = Config
    # How the names of the vector's last layers' weights start. By default, all but the tables.
    top: tuple[str, ...] = ()
    default_tune: ClassVar[str] = "all"  # the weights that fine-tuning trains: "top" or "all"
    has_named_axes: ClassVar[bool] = False  # each dimension has a meaning, so none is rotated
    averages_tables: ClassVar[bool] = True  # whether `averaging` goes through them at every step

    view: View
    width: int  # of the vector
    alignment: Tensor | None  # [width + 1, width]: a rotation and a shift onto an earlier model

    def __init__(self, config: Config, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.register_buffer("alignment", None)
        # For some parameters, by name: the fraction of each step that each element takes.
        self.update_fractions: dict[str, Tensor] = {}

    def vector(self, batch: Batch) -> Tensor:
        """What users are given."""
        if self.alignment is None:
            return self.embed(batch)
        return self.embed(batch) @ self.alignment[:-1] + self.alignment[-1]

    @abstractmethod
    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Named and weighted terms, for a batch with targets. The trainer minimises their sum."""

    @abstractmethod
    def embed(self, batch: Batch) -> Tensor:
        """[B, width]. A row must not depend on the batch's other rows."""

    def prepare(self, sampler: Sampler, event_index: EventIndex) -> None:
        """Called once before training, to fill buffers with what is counted and not learned."""

    def dimensions(self) -> list[Dimensions]:
        return [Dimensions("embedding", True, [str(index) for index in range(self.width)])]

    def forecaster(self, questions: Sequence[Question]) -> Callable[[Batch], Tensor] | None:
        """If the method can answer, a function to [B, questions] log-odds, up to a constant."""
        return None

    def knows_item(self, code: int) -> bool:
        """Whether `forecaster` needs no `item_traits` for the item with this code."""
        return False

    def item_traits(self, first_users: Batch) -> list[float] | None:
        """What `forecaster` can learn of an item from the histories of some who have used it."""
        return None

    def rate_factor(self, parameter: str) -> float:
        """What the learning rate is multiplied by for the named parameter."""
        return 1.0

    def before_step(self, epochs: float, examples: int, time_fraction: float) -> None:
        """For a method with a schedule: how much training is done once this step is, and what
        fraction is spent of `minutes`, or of `examples` short of an epoch; otherwise 0."""

    def statistics(self) -> dict[str, int | float]:
        """Shown and recorded with each validation."""
        return {}
