"""A model as an ONNX graph."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from logs import CUTOFF, QUICK, matrix

import habitus


@pytest.mark.extra("onnx")
@pytest.mark.parametrize("method", ["forecast", "cm-ptm", "mafn", "lstm", "coles"])
def test_onnx_agrees_for_any_batch_and_length(method, store, log, tmp_path):
    import onnxruntime

    first = habitus.pretrain(store, method, until=CUTOFF, dim=8, **QUICK)
    model = habitus.pretrain(store, start_from=first, epochs=1)
    habitus.export(model, tmp_path)
    assert str(Path(habitus.__file__).parent).encode() not in (tmp_path / "model.onnx").read_bytes()
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    described = json.loads((tmp_path / "export.json").read_text())["inputs"]
    assert list(described) == [given.name for given in session.get_inputs()]
    assert json.loads((tmp_path / "vocabularies.json").read_text())["action"] == [
        "click",
        "install",
        "launch",
    ]
    long = pd.concat([log.assign(user=log.user // 20), log[:1].assign(user=9, item="unseen")])
    for events, users in ((store, None), (store, [3]), (store, [-1]), (long, [9, -1, 0, 1])):
        (found,) = session.run(None, habitus.onnx_inputs(model, events, users=users))
        np.testing.assert_allclose(found, matrix(model.embed(events, users=users)), atol=1e-4)
