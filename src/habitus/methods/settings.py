"""Builds a method's config from a preset, a file and single settings."""

import json
import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from habitus.errors import HabitusError
from habitus.methods.base import Config
from habitus.outputs import PathLike

# The value of a setting: whatever a TOML or JSON file could hold.
type Setting = str | int | float | bool | Sequence[Setting] | Mapping[str, Setting] | None


def read_settings(config: Mapping[str, Setting] | PathLike | None) -> dict[str, Any]:
    """The settings in a mapping, or in a TOML or JSON file."""
    if not isinstance(config, str | os.PathLike):
        return dict(config or {})
    file = Path(config)
    try:
        parse = json.loads if file.suffix.lower() == ".json" else tomllib.loads
        settings = parse(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise HabitusError(f"Cannot read {file} as TOML or JSON settings: {error}") from None
    if not isinstance(settings, dict):
        raise HabitusError(f"{file} should hold an object of settings.")
    return settings


def make_config(
    config_type: type[Config], settings: Mapping[str, Any], base: Mapping[str, Any] | None = None
) -> Config:
    """Lays `settings` over the preset that they name, and that over `base`."""
    settings = dict(settings)
    preset = settings.pop("preset", None)
    if preset is not None and str(preset) not in config_type.presets:
        raise HabitusError(
            f"There is no preset {preset!r}. The presets are {', '.join(config_type.presets)}."
        )
    try:
        return config_type(
            **{**(base or {}), **config_type.presets.get(str(preset), {}), **settings}
        )
    except ValidationError as error:
        raise HabitusError(_explain(error, config_type)) from None


def _explain(error: ValidationError, config_type: type[Config]) -> str:
    first = error.errors()[0]
    if not first["loc"]:
        return first["msg"].removeprefix("Value error, ")
    name = first["loc"][0]
    if first["type"] == "extra_forbidden":
        known = ", ".join(["preset", *config_type.model_fields])
        return f"There is no setting {name!r}. The settings are {known}."
    reasons = "; or ".join(e["msg"] for e in error.errors() if e["loc"][:1] == (name,))
    reasons = reasons.replace("Value error, ", "").replace("Input should", "it should")
    return f"The setting {name} cannot be {first['input']!r}: {reasons}."
