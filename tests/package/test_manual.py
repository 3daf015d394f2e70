"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from logs import shop_log

import habitus
from habitus import tasks
from habitus.cli.commands import app
from habitus.cli.options import expand_lists
from habitus.history import sampler
from habitus.prediction import fitting
from habitus.training import trainer

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
# These need a server or a cluster, and the tests of those parts run their like.
ELSEWHERE = re.compile(r"habitus serve|--ray|habitus\.Cluster|DATABASE_URL|s3://")


def blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(page, names):
    for language, code in blocks(page):
        if language == "python" and not ELSEWHERE.search(code):
            exec(code, names)
        elif language == "sh" and "$1" not in code:  # the nightly job has its own test
            for line in code.replace("\\\n", "").splitlines():
                if line.startswith("habitus ") and not ELSEWHERE.search(line):
                    words = shlex.split(line, comments=True)[1:]
                    assert not app(expand_lists(words), standalone_mode=False), line


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "MAX_DEFAULT_EPOCHS", 1)
        patch.setattr(sampler, "AUTO_EPOCH_EXAMPLES", 1)
        patch.setattr(habitus.methods, "_METHODS", dict(habitus.methods._METHODS))
        patch.setattr(tasks, "_TASKS", dict(tasks._TASKS))
        yield


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Those that the examples name."""
    folder, simulation = tmp_path_factory.mktemp("files"), habitus.simulate(400, games=24)
    events = simulation.events.to_pandas()
    events["item"] = events.item.replace(events.item.mode()[0], "Mini World")
    events.to_parquet(folder / "events.parquet")
    (folder / "clicks").mkdir()
    clicks, launches = (events[events.action == action] for action in ("click", "launch"))
    orders = shop_log(users=120)
    cancelled = orders.groupby("user").time.max().lt("2023-10-01").rename("label").reset_index()
    tables = {
        "orders": orders,
        "cancelled": cancelled.assign(at="2023-10-01"),
        "events": events,
        "users": simulation.profile.to_pandas(),
        "launches": launches.drop(columns=["source", "category"]),
        "clicks/all": clicks.drop(columns=["source", "category"]),
        "items": events[["item", "category"]].dropna().drop_duplicates(),
        "courses": events.replace({"action": {"install": "register", "uninstall": "unregister"}}),
        "leavers": events[["user"]][:1],
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    store = habitus.ingest(events, folder / "store")
    model = habitus.pretrain(store, until="2023-07-13", output=folder / "model")
    habitus.embed(model, store, folder / "users.parquet")
    return folder


def with_examples():
    for page in PAGES:
        code = "".join(code for _, code in blocks(page))
        if page.stem not in ("tutorial", "CONTRIBUTING") and "habitus" in code:
            marks = [pytest.mark.extra("onnx")] if "habitus export" in code else []
            yield pytest.param(page, id=page.name, marks=marks)


@pytest.mark.parametrize("page", list(with_examples()))
def test_the_examples_run(page, files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "work"))
    run(page, {})


def test_the_contributors_method_and_task_work_together(files):
    run(ROOT / "CONTRIBUTING.md", names := {})
    habitus.register_method(names["Bag"])
    tasks.register_task(names["Busy"])
    model = habitus.pretrain(files / "store", "bag")
    scores = habitus.audience(model, files / "store", "busy:5").to_pandas().set_index("user").score
    events = pd.read_parquet(files / "events.parquet")
    recent = events[events.time >= "2023-07-22"].user.value_counts()
    assert scores.corr(recent.reindex(scores.index, fill_value=0), method="spearman") > 0.5


def test_the_tutorial_goes_from_a_log_to_answers_a_backtest_and_vectors(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = habitus.datasets.complete_journey()
    some = events.filter(events["user"].to_numpy() % 3 == 0)  # which takes a third of the time
    monkeypatch.setattr(habitus.datasets, "complete_journey", lambda: some)
    # Its scores are checked, so `predict` pre-trains for as long as it does for users.
    monkeypatch.setattr(fitting, "PRETRAINING_EXAMPLES", fitting.SHORT_PRETRAINING_EXAMPLES)
    monkeypatch.setattr(trainer, "MAX_DEFAULT_EPOCHS", 3)
    monkeypatch.setattr(sampler, "AUTO_EPOCH_EXAMPLES", 16_384)
    run(ROOT / "docs" / "tutorial.md", names := {})
    assert len(names["spend"]) == len(names["vectors"]) == len(some["user"].unique())
    assert names["tested"].results["tasks"][0]["metric"]["predictor"]["low"] > 0.8
    assert names["result"].results["tasks"][0]["sets"]["all"]["estimate"]["low"] > 0.7
    assert "kids_count" in Path("grocery-report/report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv("leaving.csv").dropna()) == 200


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_a_page_names_exist(page):
    for name in re.findall(r"`(\w+/[\w/]+\.py)`", page.read_text(encoding="utf-8")):
        assert (ROOT / name).exists() or (ROOT / "src" / "habitus" / name).exists(), name


def test_the_sample_log_is_read_as_the_page_says(tmp_path):
    page = (ROOT / "docs" / "logs.md").read_text(encoding="utf-8")
    (tmp_path / "events.csv").write_text(re.search(r"```text\n(.*?)```", page, re.DOTALL)[1])
    summary = habitus.inspect(tmp_path / "events.csv")
    assert (summary["users"], summary["events"]) == (2, 3)
    assert "value" not in summary["columns"] and len(summary["columns"]) == 6
