"""The `>>>` examples in the source run, each in an empty folder."""

import doctest
import importlib
import pkgutil
from pathlib import Path

import pytest

import habitus
import habitus.methods

EXTRAS = {"habitus.export(": "onnx", "import onnxruntime": "onnx"}


def docstrings():
    for found in pkgutil.walk_packages(habitus.__path__, "habitus."):
        file = Path(found.module_finder.find_spec(found.name).origin)
        if ">>> " not in file.read_text(encoding="utf-8"):
            continue  # it may need an extra, or a GPU, to be imported
        for test in doctest.DocTestFinder().find(importlib.import_module(found.name), globs={}):
            marks = [pytest.mark.extra(e) for call, e in EXTRAS.items() if call in test.docstring]
            if test.examples:
                yield pytest.param(test, id=test.name, marks=marks)


@pytest.mark.parametrize("test", list(docstrings()))
def test_the_example_runs(test, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(habitus.methods, "_METHODS", dict(habitus.methods._METHODS))
    report = []
    results = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not results.failed, "".join(report)
    # Those of `Cluster` need one, and run in tests/scale.
    assert not results.skipped or ".Cluster" in test.name
