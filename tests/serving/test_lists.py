"""A recommender's lists from the real server equal those of `Recommender.recommend`."""

import json

import pyarrow as pa
import pytest
from browsers import open_browser
from selenium.webdriver.support.wait import WebDriverWait
from servers import running
from typer.testing import CliRunner

import habitus
from habitus import HabitusError
from habitus.cli.commands import app

UNTIL, AT = "2023-10-10T00:00:00Z", "2023-10-20T00:00:00Z"
EVENT = {"user": 1, "time": AT, "source": "shop", "item": "secret", "value": 50}


def records(frame):
    return json.loads(frame.to_json(orient="records", date_format="iso"))


@pytest.fixture(scope="module")
def folder(shop, shop_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    store = habitus.ingest(shop, folder / "store")
    recommender = habitus.Recommender(model=shop_model, horizon="14d", where="value > 20")
    recommender.fit(store, at=UNTIL).save(folder / "recommender")
    return folder


@pytest.fixture(scope="module")
def expected(folder):
    recommender = habitus.Recommender.load(folder / "recommender")

    def lists(users, at=AT, **options):
        found = {user: [] for user in users}
        for row in recommender.recommend(
            folder / "store", at=at, users=users, **options
        ).to_pylist():
            reasons = [row.pop(name) for name in list(row) if name.startswith("reason_")]
            row |= {"score": pytest.approx(row["score"], rel=1e-3)}
            found[row.pop("user")].append(row | {"reasons": list(filter(None, reasons))})
        return list(found.values())

    return lists


@pytest.fixture(scope="module")
def ask(folder):
    options = "--at", AT, "--reasons", "2", "--top", "4", "--new"
    with running(folder / "recommender", folder / "store", *options) as ask:
        yield ask


@pytest.mark.parametrize(
    "options",
    [
        {"reasons": 2},
        {"top": 20, "new": True, "exclude": ["item 1", "item 30"]},
        {"top": 3, "allow": [f"item {n}" for n in range(9)], "per_category": 1},
    ],
)
def test_posted_lists_equal_the_batchs(ask, expected, shop, options):
    events = records(shop[shop.user < 40].sample(frac=1, random_state=0))
    users = [5000, *range(40)]
    status, answer = ask("/recommend", {"events": events, "users": users, "at": AT, **options})
    assert (status, answer["until"], answer["popular_at"], answer["at"]) == (200, UNTIL, AT, AT)
    assert [(u["user"], u["personal"]) for u in answer["users"]] == [(u, u < 40) for u in users]
    assert [user["items"] for user in answer["users"]] == expected(users, **options)


def test_a_user_alone_is_listed_as_among_all_and_by_default_at_the_logs_cutoff(ask, expected, shop):
    body = {"events": records(shop[(shop.user == 7) & (shop.time < AT[:10])])}
    _, answer = ask("/recommend", body | {"allow": ["item 1"], "allow_categories": ["aisle 2"]})
    allow = pa.table({"item": ["item 1", None], "category": [None, "aisle 2"]})
    assert answer["at"] == AT
    assert [user["items"] for user in answer["users"]] == expected([7], allow=allow)
    _, answer = ask("/recommend", body | {"exclude_categories": ["aisle 1"]})
    exclude = pa.table({"category": ["aisle 1"]})
    assert [user["items"] for user in answer["users"]] == expected([7], exclude=exclude)


def test_with_no_use_of_an_item_the_list_is_what_is_popular(ask, expected):
    (popular,) = expected([5000])
    for body, user in (
        ({}, None),
        ({"events": [], "users": [0]}, 0),
        ({"events": [EVENT | {"value": 1}]}, 1),
        ({"events": [EVENT], "at": AT}, 1),
    ):
        own = {"user": user, "personal": False, "items": popular}
        assert ask("/recommend", body)[1]["users"] == [own]


def test_stored_lists_equal_the_batchs_and_an_unknown_id_gets_what_is_popular(ask, expected):
    users = [0, 17, 299, 5000]
    for user, items in zip(users, expected(users, top=4, new=True, reasons=2), strict=True):
        status, answer = ask(f"/users/{user}")
        assert (status, answer["at"], answer["items"]) == (200, AT, items)
        assert (answer["user"], answer["personal"]) in ((user, True), ("5000", False))
    assert ask("/users/secret")[1]["personal"] is False


def test_a_name_is_never_read_as_a_file(ask, tmp_path):
    (file := tmp_path / "items.csv").write_text("item\nitem 1\n")
    _, answer = ask("/recommend", {"exclude": [str(file)]})
    assert "item 1" in [item["item"] for item in answer["users"][0]["items"]]
    assert "nobody has used 1 of the items" in answer["notes"][0]
    assert ask("/recommend", {"exclude": str(file)})[0] == 422


@pytest.mark.parametrize(
    ("change", "status", "said"),
    [
        ({"at": "2023-10-15"}, 422, "counted at 2023-10-20"),
        ({"top": 0}, 422, "greater than or equal to 1"),
        ({"reasons": 6}, 422, "less than or equal to 5"),
        ({"per_category": 10**30}, 422, "less than or equal to 500"),
        ({"tops": 1}, 422, "Extra inputs"),
        ({"allow": []}, 422, "leave no item"),
        ({"events": [EVENT | {"source": "secret"}]}, 422, "a source that the model knows"),
        ({"users": list(range(1001)), "top": 1}, 413, "1,000 users"),
        ({"users": list(range(21)), "top": 500}, 413, "10,000 items"),
    ],
)
def test_a_bad_request_is_explained(ask, change, status, said):
    found, answer = ask("/recommend", {"events": [EVENT]} | change)
    assert found == status and said in str(answer["detail"])


def test_the_guard_the_metrics_and_the_docs_page_cover_the_recommender(ask):
    assert ask("/healthz") == (200, {"status": "ok", "until": UNTIL})
    assert ask("/recommend", {}, Host="elsewhere.example")[0] == 403
    assert "$ref" not in str(ask("/openapi.json")[1]["paths"]["/recommend"]["post"]["requestBody"])
    with open_browser() as browser:
        browser.get(f"http://localhost:{ask.port}/docs")
        wait = WebDriverWait(browser, 20)
        form = wait.until(lambda b: b.find_element("name", "/recommend"))
        form.find_element("tag name", "textarea").clear()
        form.find_element("tag name", "textarea").send_keys('{"top": 1}')
        form.find_element("tag name", "button").click()
        answer = wait.until(lambda _: form.find_element("css selector", "[role=status]").text)
        assert answer.startswith('200\n{"users":[{"user":null,"personal":false')
        assert browser.get_log("browser") == []
    assert 'count{route="/recommend",status="200"}' in ask("/metrics")[1]


def test_with_no_log_it_uses_the_fits_catalogue_and_a_request_prints_nothing(
    folder, expected, shop
):
    # With this variable, progress bars are drawn as on a terminal.
    with running(folder / "recommender", TTY_COMPATIBLE="1") as ask:
        events = records(shop[(shop.user == 1) & (shop.time < UNTIL[:10])])
        _, answer = ask("/recommend", {"events": events, "exclude": ["secret"]})
        assert (answer["popular_at"], answer["at"]) == (UNTIL, UNTIL)
        assert [user["items"] for user in answer["users"]] == expected([1], at=UNTIL)
        _, answer = ask("/recommend", {"events": [EVENT | {"user": n} for n in range(1000)]})
        assert [user["user"] for user in answer["users"]] == list(range(1000))
        assert "has seen what follows" in ask("/recommend", {"at": "2023-09-01"})[1]["detail"]
        assert ask("/users/1")[0] == 404
        ask.process.terminate()
        (line,) = ask.process.stderr
        assert line.startswith("Serving")


@pytest.mark.parametrize("option", [{"top": 3}, {"new": True}, {"reasons": 1}])
def test_the_options_of_stored_lists_need_a_log(folder, option):
    with pytest.raises(HabitusError, match="for a log's users"):
        habitus.serve(habitus.Recommender.load(folder / "recommender"), port=0, **option)


def test_inspect_describes_the_recommender(folder, shop_model):
    summary = habitus.inspect(folder / "recommender")
    assert (summary["kind"], summary["until"], summary["items"]) == ("recommender", UNTIL, 40)
    result = CliRunner().invoke(app, ["inspect", str(folder / "recommender")])
    assert "value > 20" in result.stdout and shop_model.id in result.stdout
    with pytest.raises(HabitusError, match="Leave out the log"):
        habitus.inspect([folder / "recommender", folder / "store"])


def test_events_without_their_categories_are_refused(ask, shop):
    events = records(shop[shop.user == 3].drop(columns="category"))
    status, answer = ask("/recommend", {"events": events, "at": AT})
    assert status == 422
    assert "its item's category" in str(answer)
