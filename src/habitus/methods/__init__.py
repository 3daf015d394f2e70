"""The pre-training methods, by name."""

from typing import TypedDict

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
from habitus.methods.settings import Setting

__all__ = ["DEFAULT_METHOD", "Config", "Method", "find_method", "list_methods", "register_method"]

DEFAULT_METHOD = Forecast.name
_BUILT_IN: tuple[type[Method], ...] = (
    Forecast, CMPTM, MAFN, BERT4Rec, PeterRec, PTUM, CLUE, CCL, AdaptSSR,
    Autoencoder, LSTM, IDICL, MBSSL, AETN, MFN, CoLES,
)  # fmt: skip
_METHODS = {method.name: method for method in _BUILT_IN}


class MethodInfo(TypedDict):
    """One entry of `list_methods`."""

    name: str
    description: str
    approximates: str  # what its source leaves unclear, and was chosen here
    default: bool
    settings: dict[str, Setting]  # with their defaults
    presets: dict[str, dict[str, Setting]]


def register_method[M: Method](method: type[M]) -> type[M]:
    """Makes a method known to `pretrain` and `load` by its name.

    Args:
        method: A subclass of `habitus.methods.Method`.

    Returns:
        The same class, so that this works as a decorator.

    Example:
        >>> import habitus
        >>> from habitus.methods import find_method
        >>> @habitus.register_method
        ... class Mine(find_method("lstm")):
        ...     name = "mine"
        >>> events = habitus.simulate(100, days=30).events
        >>> habitus.pretrain(events, "mine", epochs=1, cuts=1, dim=4).summary()["method"]
        'mine'
    """
    _METHODS[method.name] = method
    return method


def find_method(name: str) -> type[Method]:
    if name not in _METHODS:
        raise HabitusError(f"There is no method {name!r}. The methods are {', '.join(_METHODS)}.")
    return _METHODS[name]


def list_methods(only: str | None = None) -> list[MethodInfo]:
    """Lists the pre-training methods.

    Args:
        only: The name of one method, to list that alone.

    Returns:
        Each method's name, description, default settings and presets.

    Example:
        >>> import habitus
        >>> [method["name"] for method in habitus.list_methods()][:3]
        ['forecast', 'cm-ptm', 'mafn']
        >>> habitus.list_methods("cm-ptm")[0]["settings"]["dim"]
        64
    """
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
