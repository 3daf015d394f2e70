"""Describes a log, a store or a model, or how a log has drifted from a model."""

from typing import TYPE_CHECKING, Any, Unpack

from habitus.io.logs import Log, ReadOptions
from habitus.io.opening import open_log
from habitus.model.folder import MODEL_FORMAT
from habitus.model.summaries import DriftSummary, ModelSummary
from habitus.store.summaries import StoreSummary

if TYPE_CHECKING:
    from habitus.model.trained import Model


def inspect(
    subject: "Log | Model", log: Log | None = None, **options: Unpack[ReadOptions]
) -> StoreSummary | ModelSummary | DriftSummary:
    """Describes a log or a model; or given both, how the log has changed since training.

    Args:
        subject: A log in any form, or a model or its folder.
        log: With a model, the log to compare it with.
        **options: How to read the log, as in `ingest`.

    Returns:
        A summary whose `kind` is "store", "model" or "drift".

    Example:
        >>> import habitus
        >>> events = habitus.simulate(100, days=30).events
        >>> habitus.inspect(events)["events"] == len(events)
        True
        >>> model = habitus.pretrain(events, until="2023-02-20", epochs=1, cuts=1)
        >>> habitus.inspect(model, events)["events_since"] > 0
        True
    """
    first: Any = subject
    if isinstance(subject, list | tuple) and subject and _is_model(subject[0]):
        first, log = subject[0], list(subject[1:]) or log
    if not _is_model(first):
        with open_log(first, **options) as store:
            return store.summary()
    # Imported here, so that inspecting a log does not wait for torch.
    from habitus.model.drift import drift
    from habitus.model.trained import as_model

    if log is None:
        return as_model(first).summary()
    with open_log(log, **options) as store:
        return drift(as_model(first), store)


def _is_model(subject: Any) -> bool:
    return hasattr(type(subject), "embed") or MODEL_FORMAT.describes(subject)
