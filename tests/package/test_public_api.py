"""Every public function and method is typed, and has an example."""

import doctest
import inspect
from operator import attrgetter
from typing import Any

import pytest
from reference import hints, parts, public_callables

import habitus

PUBLIC = public_callables()
CONTAINERS = (dict, list, set, tuple)  # without arguments, these hold anything


def examples(documented):
    found = doctest.DocTestParser().get_examples(documented.__doc__ or "")
    return "".join(example.source for example in found)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_takes_and_returns_no_any(name):
    annotations = hints(PUBLIC[name])
    parameters = inspect.signature(PUBLIC[name]).parameters.keys() - {"self", "cls"}
    assert annotations.keys() == parameters | {"return"}
    for parameter, annotation in annotations.items():
        for part in parts(annotation, set()):
            assert part is not Any and part not in CONTAINERS, parameter


@pytest.mark.parametrize("name", [name for name in PUBLIC if callable(attrgetter(name)(habitus))])
def test_it_has_an_example(name):
    """A method may share its class's example, if that calls it."""
    owner, _, member = name.partition(".")
    own, shared = (examples(x) for x in (PUBLIC[name], getattr(habitus, owner)))
    assert own or (shared if member == "__init__" else f".{member}(" in shared)


def test_an_any_is_found_inside_an_alias_and_a_result():
    type Rows = list[dict[str, Any]] | None
    assert Any in parts(Rows, set())
    assert int in parts(hints(habitus.Model.summary)["return"], set())
    assert {"pretrain", "Model.embed", "Embedder.__init__"} <= PUBLIC.keys()
