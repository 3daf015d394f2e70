"""Generates the manual's two reference pages from the code. `zensical.toml` loads it."""

import ast
import dataclasses
import inspect
import re
from collections.abc import Iterator
from operator import attrgetter
from typing import TypeAliasType, get_args, get_origin, get_type_hints, is_typeddict

from typer.main import get_command

import habitus
from habitus.cli.commands import app

# Of a store, users need only these. Its other members give Habitus's own packages the columns.
STORE_MEMBERS = ("__init__", "summary")
# Public signatures mention these, but users neither make nor read them.
INTERNAL_TYPES = ("Checkpoint", "SegmentFit")


def _public() -> dict[str, object]:
    names = [*habitus.__all__, *(f"datasets.{name}" for name in habitus.datasets.__all__)]
    return {name: attrgetter(name)(habitus) for name in names}


def public_callables() -> dict[str, object]:
    """The public functions, and the public classes' constructors, methods and properties."""
    found = {}
    for name, value in _public().items():
        if not inspect.isclass(value):
            found[name] = value
            continue
        own = (c for c in reversed(value.__mro__) if c is value or name == "Predictor")
        members = {m: v for c in own if c is not object for m, v in vars(c).items()}
        for member, method in members.items():
            method = getattr(method, "fget", getattr(method, "func", method))  # a property's
            method = getattr(method, "__func__", method)  # a class method's
            is_public = member == "__init__" or not member.startswith("_")
            if name == "Store":
                is_public = member in STORE_MEMBERS
            if is_public and inspect.isfunction(method):
                found[f"{name}.{member}"] = method
    return found


def hints(value: object) -> dict[str, object]:
    """Its annotations, including those that its module imports only for type checkers."""
    names: dict[str, object] = {}
    for node in ast.parse(inspect.getsource(inspect.getmodule(value))).body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            exec(ast.unparse(node.body), names)
    return get_type_hints(value, localns=names)


def parts(annotation: object, seen: set[object]) -> Iterator[object]:
    """An annotation and all that it is made of, down through aliases and the fields of results."""
    if isinstance(annotation, list):  # a Callable's arguments
        inner = annotation
    elif annotation in seen:
        return
    else:
        seen.add(annotation)
        yield annotation
        inner = list(get_args(annotation))
        if isinstance(annotation, TypeAliasType):
            inner = [annotation.__value__]
        elif _is_record(annotation):
            inner = list(hints(annotation).values())
    for part in inner:
        yield from parts(part, seen)


def _is_record(value: object) -> bool:
    is_record = is_typeddict(value) or dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    is_ours = is_record and value.__module__.startswith("habitus.")
    return is_ours and value.__name__ not in INTERNAL_TYPES


def _entry(value: object, name: str, options: str = "") -> str:
    return f"::: {value.__module__}.{name.rpartition('.')[2]}\n    options: {{{options}}}"


def python_api() -> str:
    public = _public()
    seen = set(public.values())
    types = {
        part.__name__: part
        for function in public_callables().values()
        for annotation in hints(function).values()
        for part in parts(annotation, seen)
        if not get_origin(part) and (isinstance(part, TypeAliasType) or _is_record(part))
    }
    functions = [_entry(v, n) for n, v in public.items() if not inspect.isclass(v)]
    members = {"Store": f"members: [{', '.join(STORE_MEMBERS)}]"}
    members["Predictor"] = "inherited_members: true"
    classes = [_entry(v, n, members.get(n, "")) for n, v in public.items() if inspect.isclass(v)]
    # Their fields are worth listing even without a docstring.
    fields = "show_if_no_docstring: true, inherited_members: true, separate_signature: false"
    records = [_entry(types[name], name, fields) for name in sorted(types)]
    return "\n\n".join(["## Functions", *functions, "## Classes", *classes, "## Types", *records])


def command_line() -> str:
    lines = []
    for name, command in sorted(get_command(app).commands.items()):
        context = command.context_class(command, info_name=f"habitus {name}")
        usage = " ".join(command.collect_usage_pieces(context))
        lines += [f"## {name}", "", command.help, "", f"```text\nhabitus {name} {usage}\n```", ""]
        lines += ["| Argument | Meaning |", "|---|---|"]
        for parameter in command.params:
            if record := parameter.get_help_record(context):
                flags, meaning = (re.sub(r"\|", " or ", text) for text in record)
                lines.append(f"| `{flags}` | {re.sub(r'([\[\]*_])', r'\\\1', meaning)} |")
        lines.append("")
    return "\n".join(lines)


def define_env(env) -> None:
    env.macro(python_api)
    env.macro(command_line)
