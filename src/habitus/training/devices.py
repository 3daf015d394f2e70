"""Chooses where, and at what precision, a model runs."""

import torch

from habitus.errors import HabitusError


def choose_device(name: str | None) -> torch.device:
    """The named device; by default a GPU if there is one."""
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if ("cuda:0" if name == "cuda" else name) not in usable:
        raise HabitusError(f"There is no device {name!r}. This machine has {', '.join(usable)}.")
    return torch.device(name)


def uses_bfloat16(device: torch.device, precision: str) -> bool:
    """With `auto`, whether the hardware has it: emulated, it is slower than float32."""
    if precision != "auto":
        return precision == "bfloat16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
