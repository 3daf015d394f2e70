"""The installed command, in processes of its own."""

import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from logs import matrix

import habitus

COMMAND = Path(sys.executable).with_name("habitus")


def run(*arguments, cwd=None):
    return subprocess.run([COMMAND, *arguments], capture_output=True, text=True, cwd=cwd)


def summary(*arguments, cwd=None):
    result = run(*arguments, "--json", cwd=cwd)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def assert_same_vectors(one, other):
    """Another process may round the last bit another way."""
    assert one["user"].equals(other["user"])
    np.testing.assert_allclose(matrix(one), matrix(other), atol=1e-5)


def imported_by(code):
    code = f"import sys, habitus\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_from_a_simulated_log_to_vectors(tmp_path):
    def here(line):
        return summary(*line.split(), cwd=tmp_path)

    simulated = here("simulate -o events.parquet --users 80 --days 30")
    assert here("ingest events.parquet -o store")["events"] == simulated["events"]
    (tmp_path / "settings.toml").write_text("dim = 16\nheads = 4\n")
    trained = here(
        "pretrain store -o model --method cm-ptm --until 2023-02-20 --epochs 1 "
        "--config settings.toml --set dim=8 --set cuts=last --set cascade=false"
    )
    assert trained["examples"] > 50 and trained["train_seconds"] > 0
    model = here("inspect model")
    assert (model["until"], model["width"]) == ("2023-02-20T00:00:00Z", 48)
    assert (model["config"]["heads"], model["config"]["cascade"]) == (4, False)

    embedded = here("embed model events.parquet -o users.parquet --at 2023-02-20")
    expected = habitus.load(tmp_path / "model").embed(tmp_path / "store", at="2023-02-20")
    assert_same_vectors(pq.read_table(tmp_path / "users.parquet"), expected)
    assert embedded["users"] == len(expected) and embedded["embed_seconds"] > 0


def test_text_summaries_show_names_as_they_are(tmp_path):
    (tmp_path / "log.csv").write_text("User ID,time,source\n1,2023-07-20,[bold]a[/bold]\n")
    result = run("inspect", tmp_path / "log.csv")
    assert "[bold]a[/bold]: 1" in result.stdout
    assert "'User ID' as user" in result.stderr


def test_methods_are_listed_briefly_and_one_is_shown_in_full():
    every, one = run("methods").stdout, run("methods", "mfn").stdout
    assert "forecast (default)" in every and "mfn (approximate)" in every
    assert "batch_size" not in every
    assert "batch_size" in one and "An approximation: " in one and "forecast" not in one


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect absent.csv", "absent.csv does not exist"),
        ("inspect absent.csv --column user", "KEY=VALUE"),
        ("embed . absent.csv -o users.parquet", "not a Habitus model"),
        ("simulate -o events.csv", "name it events.parquet"),
    ],
)
def test_a_mistake_is_one_line_and_status_2(tmp_path, line, message):
    result = run(*line.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr and result.stderr.count("\n") == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_saves_a_checkpoint_and_keeps_the_earlier_model(store, tmp_path, stop):
    folder = tmp_path / "model"
    earlier = habitus.pretrain(store, output=folder, epochs=1, cuts=1, seed=9)
    arguments = ["--epochs", "9999", "--set", "patience=9999", "--set", "cuts=4"]
    with subprocess.Popen(
        [COMMAND, "pretrain", store.folder, "-o", folder, *arguments],
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if line.startswith("Epoch"))
        process.send_signal(stop)
        assert "--resume" in process.communicate()[1]
    assert process.returncode == 130
    assert habitus.load(folder).summary() == earlier.summary()

    resumed = habitus.pretrain(store, output=folder, resume=True, minutes=1e-9)
    epochs = int(resumed.training["epochs"])
    whole = habitus.pretrain(store, epochs=epochs, patience=9999, cuts=4)
    assert epochs >= 2
    assert_same_vectors(resumed.embed(store), whole.embed(store))
    assert list(tmp_path.iterdir()) == [folder]


def test_help_and_training_from_a_store_import_only_what_they_need(store):
    help_code = "from habitus.cli.commands import app; app(['--help'], standalone_mode=False)"
    assert not imported_by(help_code) & {"torch", "numpy", "duckdb"}
    folder = repr(str(store.folder))
    training = imported_by(f"habitus.pretrain({folder}, epochs=1, cuts=1).embed({folder})")
    assert "torch" in training and not training & {"duckdb", "lightgbm", "sympy"}
    assert "torch" not in imported_by("habitus.similar")


def test_from_a_model_to_a_report_an_audience_and_look_alikes(tmp_path):
    def here(line):
        return summary(*line.split(), cwd=tmp_path)

    demo = habitus.demo(tmp_path, users=400)
    assert "Simulated data" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert demo.results["tasks"][2]["sets"]["vectors"]["estimate"]["low"] > 0.7
    assert demo.backtest.results["tasks"][0]["metric"]["predictor"]["low"] > 0.7
    assert "The top 10% of the list" in demo._repr_html_()
    assert pq.read_table(tmp_path / "scores.parquet")["reason_1"][0].as_py()

    tuned = here("finetune model events.parquet --task churn --epochs 1 -o tuned")
    result = run(
        *shlex.split(
            "evaluate events.parquet --model model tuned --task churn attribute:gender -o scored "
            "--profile profile.parquet --seeds 1 --head logistic"
        ),
        cwd=tmp_path,
    )
    assert "attribute:gender, tuned: " in result.stdout, result.stderr
    assert f"Cutoff {tuned['until']}; horizon 7d, lapse 14d" in result.stderr
    ranked = here("audience model events.parquet --task churn --top 5 -o leaving.parquet")
    assert ranked["eligible"] > ranked["users"] == len(pq.read_table(tmp_path / "leaving.parquet"))
    assert len(here("similar users.parquet --to 1 2 --top 3")["users"]) == 3


def test_names_from_a_log_cannot_command_the_terminal(tmp_path):
    name = "\x1b]0;title\x07\x9b2J"
    (file := tmp_path / f"{name}.csv").write_text(
        f"user,time,action,{name}\n1,2023-07-20,{name},x\n"
    )
    shown, refused = run("inspect", file), run("inspect", file, "--column", "item=absent")
    for text in (shown.stdout, refused.stderr):
        assert r"\x1b]0;title\x07\x9b2J" in text and not set(text) & {"\x1b", "\x07", "\x9b"}


def test_training_needs_no_folder_for_compiled_code(store):
    # Numba can then find no place for its cache, as in a read-only container.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    code = "import sys, habitus; habitus.pretrain(sys.argv[1], 'cm-ptm', epochs=1, cuts=1)"
    subprocess.run([sys.executable, "-c", code, store.folder], env=environment, check=True)


@pytest.mark.extra("onnx")
def test_export_is_quiet_and_turns_telemetry_off_before_onnx_runtime_loads(tmp_path):
    code = """
import os, sys, habitus.cli
del os.environ["ORT_DISABLE_TELEMETRY"]
class Watcher:
    def find_spec(self, name, *_):
        assert not name.startswith("onnxruntime.") or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.meta_path.insert(0, Watcher())
habitus.cli.main()
"""
    model = Path(__file__).parents[1] / "released" / "v1" / "cm-ptm"
    command = [sys.executable, "-c", code, "export", model, "-o", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
