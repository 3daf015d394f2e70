"""What a user may ask of their lists."""

from dataclasses import dataclass

from habitus.errors import HabitusError
from habitus.io.logs import ReadOptions
from habitus.tasks.targets import Targets, read_targets

MAX_TOP, MAX_REASONS = 500, 5


@dataclass(frozen=True)
class Choice:
    """Some items, and all those of some categories."""

    items: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: Targets | None, reading: ReadOptions) -> "Choice | None":
        if given is None:
            return None
        if isinstance(given, list | tuple | set | frozenset) and not given:
            return cls()
        targets = read_targets(given, reading)
        categories = tuple(target.name for target in targets if target.kind == "category")
        return cls(tuple(item for target in targets for item in target.items), categories)


@dataclass(frozen=True)
class ListOptions:
    top: int = 10
    new: bool = False
    allow: Choice | None = None
    exclude: Choice | None = None
    per_category: int | None = None
    reasons: int = 0

    def __post_init__(self) -> None:
        if not 1 <= self.top <= MAX_TOP:
            raise HabitusError(f"--top is from 1 to {MAX_TOP}.")
        if not 0 <= self.reasons <= MAX_REASONS:
            raise HabitusError(f"--reasons is from 0 to {MAX_REASONS}.")
        if self.per_category is not None and not 1 <= self.per_category <= MAX_TOP:
            raise HabitusError(f"--per-category is from 1 to {MAX_TOP}.")
