"""A fitted predictor as a folder: versioned JSON, and the model if it uses one."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from habitus.errors import HabitusError
from habitus.model.trained import Model, load
from habitus.outputs import FolderFormat
from habitus.prediction.definition import Definition
from habitus.prediction.features.predictor_features import FeatureSpec
from habitus.prediction.fitted import Fitted
from habitus.prediction.fitted_task import FittedTask
from habitus.prediction.fitting import Fit
from habitus.prediction.folder import FITTED, MODEL, PREDICTOR_FORMAT
from habitus.prediction.reasons import Associations
from habitus.tasks.windows import Windows


class _Saved(Fitted):
    definition: Definition
    tasks: list[FittedTask]
    spec: FeatureSpec
    windows: Windows


def _with_models_of(task: FittedTask, other: FittedTask | None) -> FittedTask:
    """Tasks that were fitted together share their models, which only the first is saved with."""
    members = other.blends[0].members if other else {}
    associations = other.associations if other else Associations(lifts=[], alike=[], related=[])
    blend = task.blends[0].model_copy(update={"members": members})
    return task.model_copy(update={"blends": [blend], "associations": associations})


def _with_firsts(tasks: Sequence[FittedTask]) -> Iterator[tuple[FittedTask, FittedTask | None]]:
    """Each task, and the earlier one whose models it shares."""
    firsts: dict[str, FittedTask] = {}
    for task in tasks:
        first = firsts.setdefault(task.shared_verb, task) if task.shared_verb else task
        yield task, None if first is task else first


def save_fit(fit: Fit, definition: Definition, folder: Path) -> None:
    tasks = [_with_models_of(t, None) if first else t for t, first in _with_firsts(fit.tasks)]
    saved = _Saved(definition=definition, tasks=tasks, spec=fit.spec, windows=fit.windows)
    save_fitted(PREDICTOR_FORMAT, folder, saved, fit.model, tasks=[t.name for t in fit.tasks])


def load_fit(folder: Path) -> tuple[Fit, Definition]:
    saved, model = load_fitted(PREDICTOR_FORMAT, folder, _Saved)
    tasks = [_with_models_of(t, first) if first else t for t, first in _with_firsts(saved.tasks)]
    return Fit(tasks, saved.spec, saved.windows, model), saved.definition


def save_fitted(
    form: FolderFormat, folder: Path, fitted: Fitted, model: Model | None, **about: object
) -> None:
    with form.write(folder) as (new, manifest):
        (new / FITTED).write_text(fitted.model_dump_json(), encoding="utf-8")
        if model:
            model.save(new / MODEL)
        manifest |= about | {"model": model and model.id}


def load_fitted[T: Fitted](
    form: FolderFormat, folder: Path, fitted_type: type[T]
) -> tuple[T, Model | None]:
    manifest = form.read(folder)
    form.verify(manifest, folder / FITTED)
    try:
        fitted = fitted_type.model_validate_json((folder / FITTED).read_bytes())
    except ValidationError as error:
        raise HabitusError(f"The {form.kind} in {folder} is damaged. Fit it again.") from error
    model = load(folder / MODEL) if manifest["model"] else None
    if model and model.id != manifest["model"]:
        raise HabitusError(
            f"{folder / MODEL} is not the model that the {form.kind} was fitted with."
        )
    return fitted, model
