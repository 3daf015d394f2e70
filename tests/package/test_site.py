"""The manual builds as a site, which can be searched and needs no other host."""

import functools
import http.server
import re
import shutil
import subprocess
import sys
import threading
import tomllib
from pathlib import Path

import pytest
from browsers import open_browser
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

import habitus

ROOT = Path(__file__).parents[2]
# The search dialog is in a shadow root.
DIALOG = "[...document.querySelectorAll('body > div')].find(div => div.shadowRoot)?.shadowRoot"
HAS_DIALOG = f"return !!{DIALOG}?.querySelector('input')"
IS_TYPING = f"return {DIALOG}.activeElement?.tagName == 'INPUT'"
FIND_RESULT = f"return {DIALOG}.querySelector(`a[href*='${{arguments[0]}}']`)?.href"
LOADED = "return performance.getEntriesByType('resource').map(entry => entry.name)"


def copy_of_the_sources(folder):
    for name in ("docs", "scripts", "src"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "zensical.toml", folder)
    return folder


def build(folder):
    """With the arguments that `make docs` gives."""
    arguments = re.search(r"/zensical (.*)", (ROOT / "Makefile").read_text(encoding="utf-8"))[1]
    command = [sys.executable, "-m", "zensical", *arguments.split()]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = copy_of_the_sources(tmp_path_factory.mktemp("manual"))
    result = build(folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder / "site"


@pytest.fixture(scope="module")
def address(site):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}/"
        server.shutdown()


def test_every_page_is_in_the_menu():
    menu = tomllib.loads((ROOT / "zensical.toml").read_text(encoding="utf-8"))["project"]["nav"]
    assert set(re.findall(r"[\w-]+\.md", str(menu))) == {p.name for p in ROOT.glob("docs/*.md")}


def test_a_broken_link_fails_the_build(tmp_path):
    with (copy_of_the_sources(tmp_path) / "docs" / "logs.md").open("a") as page:
        page.write("\n[Gone](training.md#no-such-heading)\n")
    result = build(tmp_path)
    assert result.returncode != 0 and "anchor does not exist" in result.stderr


def test_the_references_have_every_name_and_command(site):
    api, commands = ((site / f"{n}.html").read_text(encoding="utf-8") for n in ("api", "commands"))
    for name in habitus.__all__:
        assert f'id="{getattr(habitus, name).__module__}.{name}"' in api
    assert "skip_bad_rows" in api and "<blockquote>" not in api  # as `>>>` outside code would be
    assert 'id="pretrain"' in commands and "--skip-bad-rows" in commands


def test_no_page_names_a_file_on_another_host(site):
    for page in site.glob("*.html"):
        text = page.read_text(encoding="utf-8")
        assert not re.findall(r'<(?:link|script|img|iframe)[^>]*="(?:https?:)?//[^"]*', text)


def test_search_finds_a_page(address):
    word, page = "Procrustes", "production.html"
    with open_browser() as browser:
        browser.set_window_size(1400, 1000)
        browser.get(address)
        wait = WebDriverWait(browser, 30)
        wait.until(lambda _: browser.execute_script(HAS_DIALOG))
        browser.find_element("css selector", ".md-search__button").click()
        wait.until(lambda _: browser.execute_script(IS_TYPING))
        ActionChains(browser).send_keys(word).perform()
        link = wait.until(lambda _: browser.execute_script(FIND_RESULT, f"{page}?h={word}"))
        assert all(name.startswith(address) for name in browser.execute_script(LOADED))
        browser.get(link)
        assert word in browser.find_element("tag name", "article").text
        assert all(name.startswith(address) for name in browser.execute_script(LOADED))
        assert [entry for entry in browser.get_log("browser") if entry["level"] != "INFO"] == []
