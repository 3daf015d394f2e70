"""The pre-training methods, by name."""

from typing import Any

from habitus.errors import HabitusError
from habitus.methods.base import Config, Method
from habitus.methods.baselines.adaptssr import AdaptSSR
from habitus.methods.baselines.aetn import AETN
from habitus.methods.baselines.autoencoder import Autoencoder
from habitus.methods.baselines.bert4rec import BERT4Rec
from habitus.methods.baselines.ccl import CCL
from habitus.methods.baselines.clue import CLUE
from habitus.methods.baselines.coles import CoLES
from habitus.methods.baselines.idicl import IDICL
from habitus.methods.baselines.lstm import LSTM
from habitus.methods.baselines.mbssl import MBSSL
from habitus.methods.baselines.mfn import MFN
from habitus.methods.baselines.peterrec import PeterRec
from habitus.methods.baselines.ptum import PTUM
from habitus.methods.cm_ptm.model import CMPTM
from habitus.methods.forecast.model import Forecast
from habitus.methods.mafn.model import MAFN

__all__ = ["DEFAULT_METHOD", "Config", "Method", "find_method", "list_methods", "register_method"]

DEFAULT_METHOD = Forecast.name
_BUILT_IN: tuple[type[Method], ...] = (
    Forecast, CMPTM, MAFN, BERT4Rec, PeterRec, PTUM, CLUE, CCL, AdaptSSR,
    Autoencoder, LSTM, IDICL, MBSSL, AETN, MFN, CoLES,
)  # fmt: skip
_METHODS = {method.name: method for method in _BUILT_IN}


def register_method(method: type[Method]) -> type[Method]:
    """Makes a method known to `pretrain` and `load` by its name. Works as a decorator."""
    _METHODS[method.name] = method
    return method


def find_method(name: str) -> type[Method]:
    if name not in _METHODS:
        raise HabitusError(f"There is no method {name!r}. The methods are {', '.join(_METHODS)}.")
    return _METHODS[name]


def list_methods(only: str | None = None) -> list[dict[str, Any]]:
    """Each method's name, description, default settings and presets; or `only` one's."""
    return [
        {
            "name": method.name,
            "description": method.description,
            "approximates": method.approximates,
            "default": method.name == DEFAULT_METHOD,
            "settings": method.config_type().model_dump(),
            "presets": method.config_type.presets,
        }
        for method in ([find_method(only)] if only else _METHODS.values())
    ]
