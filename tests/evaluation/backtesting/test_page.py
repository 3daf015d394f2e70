"""The command's output, and its report in a browser."""

import json

import pytest
from browsers import open_browser, set_width
from games import HOSTILE
from typer.testing import CliRunner

import habitus
from habitus.cli.commands import app

SECTIONS = (
    "The top 10% of the list held", "Gains", "Calibration", "Predicted against real totals",
    "Stability", "What drives", "Who topped", "Money at stake", "AUC", "Added by pre-training",
)  # fmt: skip


@pytest.fixture(scope="module")
def tested(games, game_model, tmp_path_factory):
    folder, tasks = tmp_path_factory.mktemp("backtest"), [f"use:{HOSTILE}", "events"]
    options = {"model": game_model, "horizon": "7d", "cutoffs": 2, "output": folder}
    return habitus.backtest(games[0].assign(value=2.5), tasks, **options), folder


def test_the_report_in_a_browser(tested, tmp_path):
    backtest, folder = tested
    with open_browser() as browser:
        browser.get((folder / "report.html").as_uri())
        text = browser.find_element("tag name", "main").text
        places = [text.index(words) for words in (HOSTILE, *SECTIONS)]
        assert places == sorted(places)
        assert backtest.results["tasks"][0]["top_users"][0]["user"].startswith("<i>")
        assert backtest.results["tasks"][0]["top_users"][0]["user"] in text
        assert not browser.find_elements("css selector", "img, script, .users i")
        assert browser.get_log("browser") == []
        for width in (1300, 360):
            set_width(browser, width)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            charts = browser.find_elements("css selector", "figure > svg")
            assert len(charts) == 2 * 4 and all(250 < c.size["width"] < width for c in charts)

        (notebook := tmp_path / "notebook.html").write_text(backtest._repr_html_(), "utf-8-sig")
        browser.get(notebook.as_uri())
        browser.switch_to.frame(0)
        assert HOSTILE in browser.find_element("class name", "verdict").text


def test_the_command_prints_the_headline(shop, tmp_path):
    shop.to_parquet(log := tmp_path / "log.parquet")
    options = ["--task", "spend", "--cutoffs", "1", "--where", "value > 5", "-o", str(tmp_path)]
    result = CliRunner().invoke(app, ["backtest", str(log), *options], catch_exceptions=False)
    (task,) = json.loads((tmp_path / "backtest.json").read_text())["tasks"]
    assert "of all spend" in task["headline"][0] and "value > 5" in task["question"]
    assert all(line in result.stdout for line in [*task["headline"], str(tmp_path / "report.html")])
