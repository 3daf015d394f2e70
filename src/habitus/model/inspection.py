"""Describes a log, a store or a model."""

from typing import Any, Unpack

from habitus.events.logs import ReadOptions, open_log
from habitus.model.folder import MODEL_FORMAT


def inspect(subject: Any, **options: Unpack[ReadOptions]) -> dict[str, Any]:
    """A summary of a log in any form, or of a model or its folder."""
    if isinstance(subject, list | tuple) and len(subject) == 1:
        subject = subject[0]
    if hasattr(type(subject), "summary"):  # a Store or a Model
        return subject.summary()
    if MODEL_FORMAT.describes(subject):
        # Imported here, so that inspecting a log does not wait for torch.
        from habitus.model.trained import load

        return load(subject).summary()
    with open_log(subject, **options) as store:
        return store.summary()
