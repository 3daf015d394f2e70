"""Describes a log, a store or a model, or how a log has drifted from a model."""

from typing import Any, Unpack

from habitus.io.logs import ReadOptions
from habitus.io.opening import open_log
from habitus.model.folder import MODEL_FORMAT


def inspect(subject: Any, log: Any = None, **options: Unpack[ReadOptions]) -> dict[str, Any]:
    """A summary of a log in any form, or of a model; or with both, of the drift since training."""
    if isinstance(subject, list | tuple) and subject and _is_model(subject[0]):
        subject, log = subject[0], list(subject[1:]) or log
    if not _is_model(subject):
        with open_log(subject, **options) as store:
            return store.summary()
    # Imported here, so that inspecting a log does not wait for torch.
    from habitus.model.drift import drift
    from habitus.model.trained import as_model

    if log is None:
        return as_model(subject).summary()
    with open_log(log, **options) as store:
        return drift(as_model(subject), store)


def _is_model(subject: Any) -> bool:
    return hasattr(type(subject), "embed") or MODEL_FORMAT.describes(subject)
