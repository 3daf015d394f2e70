"""The command's output, and its report in a browser."""

import json

import pyarrow.parquet as pq
from browsers import open_browser, set_width
from games import HOSTILE
from planted_groups import plant, tastes
from typer.testing import CliRunner

import habitus
from habitus.cli.commands import app


def test_the_report_in_a_browser(tmp_path):
    log, _ = plant(tastes(3, rate=0.4), users=240, items=9)
    log = log.replace({"item": {f"kind0-{n}": HOSTILE for n in range(3)}})
    earlier = habitus.segment(log, at="2024-04-01", segments=5, predictions=False)
    found = habitus.segment(log, saved=earlier, output=tmp_path / "found")
    segments = found.results["segments"]
    with open_browser() as browser:
        browser.get((tmp_path / "found" / "report.html").as_uri())
        cards = [card.text for card in browser.find_elements("class name", "verdict")]
        for card, segment in zip(cards, segments, strict=True):
            assert segment["name"] in card and f"{segment['users']} users" in card
            assert "Churn: " in card and "Spend: " in card
        assert any(HOSTILE in card for card in cards)
        cells = [int(cell.text) for cell in browser.find_elements("css selector", "#moves td")]
        assert len(cells) == 6 * 5 and sum(cells) == len(found.users)
        assert browser.find_element("css selector", "#map svg").text.split() == list("12345")
        assert not browser.find_elements("css selector", "img, script")
        assert browser.get_log("browser") == []
        for width in (1300, 360):
            set_width(browser, width)
            assert browser.execute_script("return document.documentElement.scrollWidth") <= width
            assert 250 < browser.find_element("css selector", "#map svg").size["width"] < width

        (notebook := tmp_path / "notebook.html").write_text(found._repr_html_(), "utf-8-sig")
        browser.get(notebook.as_uri())
        browser.switch_to.frame(0)
        assert segments[0]["name"] in browser.find_element("id", "sizes").text


def test_the_command_writes_and_describes_the_segments(tmp_path):
    plant(tastes(2), users=60)[0].to_parquet(log := tmp_path / "log.parquet")

    def run(*options):
        arguments = ["segment", log, "--no-predictions", *options]
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    first = json.loads(run("-o", tmp_path / "a", "--at", "2024-04-01", "--segments", 3, "--json"))
    text = run("-o", tmp_path / "b", "--saved", tmp_path / "a")
    assert len(first["segments"]) == 3 and all(each["name"] in text for each in first["segments"])
    users = pq.read_table(tmp_path / "b" / "segments.parquet").to_pandas()
    assert f"{(users.segment != users.previous_segment).sum()} users have moved" in text
