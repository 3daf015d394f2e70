"""The one error that Habitus raises on purpose."""

from importlib.util import find_spec


class HabitusError(Exception):
    """A problem that the user can put right. The message names the cause and the remedy."""


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if not find_spec(module)]:
        raise HabitusError(
            f"This needs {missing[0]}, from the extra `{extra}`. In the project's folder, run: "
            f"pip install '.[{extra}]'"
        )
