"""Ingest, embedding and training on a real two-node Ray cluster, on 127.0.0.1."""

import doctest
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from launching import finished, torchrun
from logs import CUTOFF, QUICK, matrix, stored_rows

import habitus
from habitus import HabitusError
from habitus.methods.baselines.lstm import LSTM
from habitus.model import vectors
from habitus.store import merging

pytestmark = pytest.mark.extra("ray")


@pytest.fixture(scope="module")
def cluster():
    import ray
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    with pytest.MonkeyPatch.context() as patch:
        # Even with the dashboard and usage reports off, this process would ask the clouds'
        # metadata services where it is, and tell Ray's server that reports are off.
        patch.setattr(Node, "start_api_server", lambda *_, **__: None)
        each = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
        nodes = Cluster(head_node_args=each | {"include_dashboard": False}, initialize_head=True)
    try:
        nodes.add_node(**each)
        ray.init(address=nodes.address)
        assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"] * 2
        yield habitus.Cluster(nodes.address)
    finally:
        ray.shutdown()
        nodes.shutdown()


@pytest.fixture
def mortal(tmp_path, monkeypatch):
    """A method whose worker is killed once, as it embeds or in the third epoch."""
    grave, driver = tmp_path / "killed", os.getpid()
    monkeypatch.setattr(habitus.methods, "_METHODS", dict(habitus.methods._METHODS))

    @habitus.register_method
    class Mortal(LSTM):
        name = "mortal"

        def die(self):
            if os.getpid() != driver and not grave.exists():
                grave.touch()
                os.kill(os.getpid(), signal.SIGKILL)

        def embed(self, batch):
            if torch.is_inference_mode_enabled():  # and not for the window loss
                self.die()
            return super().embed(batch)

        def before_step(self, epochs, examples, time_fraction):
            super().before_step(epochs, examples, time_fraction)
            sys.modules["habitus.training.trainer"].CHECKPOINT_SECONDS = 0
            if epochs > 2:
                self.die()

    return grave


def test_ingest_equals_the_local_one(cluster, log, store, tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "rows_at_once", lambda columns: 400)
    monkeypatch.chdir(tmp_path)
    Path("logs").mkdir()
    log[::3].to_csv("logs/a.csv", index=False)
    log[1::3].to_parquet("logs/b.parquet")
    log[2::3].to_parquet("logs/c.parquet")
    log[:0].to_csv("logs/empty.csv", index=False)
    made = cluster.ingest("logs", "store")
    pd.testing.assert_frame_equal(stored_rows(made), stored_rows(store))
    assert made.summary() == store.summary() and made.users.equals(store.users)

    log[1::3].to_csv("logs/b again.csv", index=False)  # which another task reads
    assert len(cluster.ingest("logs", "store")) == len(store)

    log.assign(time="never").to_csv("logs/a.csv", index=False)
    with pytest.raises(HabitusError, match=r"^[^\n]*a\.csv[^\n]*$"):
        cluster.ingest("logs", "store")
    assert len(habitus.Store("store")) == len(store)


def test_a_killed_worker_loses_and_repeats_no_user(cluster, mortal, log, tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "BATCH_USERS", 16)
    monkeypatch.setattr(vectors, "TABLE_FLOATS", 1)
    habitus.ingest(log[:1200], tmp_path / "store")
    store = habitus.ingest(log[1200:], tmp_path / "store", append=True)
    assert len(store.parts) == 2
    model = habitus.pretrain(store, "mortal", dim=8, **QUICK)
    earlier = {"at": CUTOFF, "allow_later_model": True}
    summary = cluster.embed(model, store, tmp_path / "users.parquet", **earlier)
    found, local = pq.read_table(tmp_path / "users.parquet"), model.embed(store, **earlier)
    assert mortal.exists() and summary["users"] == len(local) > 3 * 16
    assert found["user"].equals(local["user"])
    np.testing.assert_allclose(matrix(found), matrix(local), atol=1e-6)


def test_training_resumes_after_a_killed_worker(cluster, mortal, wide_store, tmp_path):
    store = wide_store
    settings = QUICK | {"dim": 8, "epochs": 4}
    resumed = cluster.pretrain(store, "mortal", output=tmp_path / "resumed", **settings)
    assert mortal.exists() and resumed.training["processes"] == 2
    command = ["-m", "habitus", "pretrain", store.folder, "-o", tmp_path / "unbroken", "--json"]
    command += ["--method=lstm", *(f"--set={name}={value}" for name, value in settings.items())]
    unbroken = json.loads(finished(torchrun(*command)))
    assert resumed.id == unbroken["id"]
    assert resumed.training["examples"] == unbroken["examples"] / 2


def test_the_command_line(cluster, wide_store, tmp_path):
    store = wide_store

    def run(*arguments):
        command = [sys.executable, "-m", "habitus", *arguments, "--ray", cluster.address, "--json"]
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    model = habitus.pretrain(store, output=tmp_path / "model", **QUICK)
    assert model.further_fields
    result = run("embed", "model", store.folder, "-o", "users.parquet")
    assert json.loads(result.stdout)["users"] == 60, result.stderr
    found = pq.read_table(tmp_path / "users.parquet")
    np.testing.assert_allclose(matrix(found), matrix(model.embed(store)), atol=1e-5)

    result = run("pretrain", store.folder, "-o", "model", "--until", "2001-01-01", "--workers", "1")
    assert result.returncode == 2 and "Traceback" not in result.stderr, result.stderr
    assert "Error: No event is before the cutoff" in result.stderr


def test_what_a_cluster_cannot_do_is_refused(cluster, log, store, tmp_path):
    with pytest.raises(HabitusError, match="works from a store"):
        cluster.pretrain(log, output=tmp_path / "model")
    with pytest.raises(HabitusError, match="from 1 to 2"):
        habitus.Cluster(cluster.address, 3).pretrain(store, output=tmp_path / "model")
    with pytest.raises(HabitusError, match="reads files"):
        cluster.ingest(log, tmp_path / "store")


def test_the_example(cluster, tmp_path, monkeypatch):
    """With the lines that are skipped where no cluster is running."""
    monkeypatch.chdir(tmp_path)
    text = habitus.Cluster.__doc__.replace("# doctest: +SKIP", "")
    example = doctest.DocTestParser().get_doctest(text, {}, "Cluster", None, None)
    assert not doctest.DocTestRunner().run(example).failed
