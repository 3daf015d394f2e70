"""Adapts the source's docstrings for the API reference. `zensical.toml` loads it."""

import griffe


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_) -> None:
        if obj.docstring:  # griffe shows `>>>` lines as code only under the plural
            obj.docstring.value = obj.docstring.value.replace("Example:\n", "Examples:\n")

    def on_attribute_instance(self, *, attr: griffe.Attribute, **_) -> None:
        """A field's comment describes it."""
        _, _, comment = attr.lines[-1].partition("  # ")
        if comment and not attr.docstring and not comment.startswith(("type:", "fmt:", "noqa")):
            attr.docstring = griffe.Docstring(comment.replace("[", "\\["), parent=attr)
