"""A training run's whole state, in one safetensors file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from habitus.errors import HabitusError
from habitus.staging import staged

KEY, VERSION = "habitus-checkpoint", 1


@dataclass
class Checkpoint:
    facts: dict[str, Any]  # JSON: what is being trained, and how far it has come
    groups: dict[str, dict[str, Tensor]]  # weights, best weights and optimiser state

    def save(self, file: Path) -> None:
        tensors = {
            f"{group}/{name}": tensor.cpu()
            for group, members in self.groups.items()
            for name, tensor in members.items()
        }
        with staged(file) as new:
            write_tensors(tensors, new, {KEY: json.dumps({"version": VERSION, **self.facts})})

    @classmethod
    def load(cls, file: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safe_open(file, "pt") as tensors:
                facts = json.loads((tensors.metadata() or {})[KEY])
                for key in tensors.offset_keys():
                    group, name = key.split("/", 1)
                    groups.setdefault(group, {})[name] = tensors.get_tensor(key)
        except (SafetensorError, OSError, KeyError, ValueError):
            raise HabitusError(
                f"{file} is damaged or is not a Habitus checkpoint. Move or delete it."
            ) from None
        if (version := facts.pop("version")) > VERSION:
            raise HabitusError(
                f"{file} has format version {version}, and this Habitus reads up to version "
                f"{VERSION}. Upgrade Habitus."
            )
        return cls(facts, groups)


def write_tensors(
    tensors: dict[str, Tensor], file: Path, metadata: dict[str, str] | None = None
) -> None:
    try:
        save_file(tensors, file, metadata)
    except SafetensorError as error:  # how it reports a full disk
        raise OSError(f"Cannot write {file}: {error}") from error
