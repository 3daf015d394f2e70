"""Saved segments, on later logs."""

import shutil

import pandas as pd
import pytest
from planted_groups import START, Group, plant

import habitus

MARCH, APRIL = (START + pd.Timedelta(days=days) for days in (60, 90))


def segment(log, **options):
    return habitus.segment(log, predictions=False, **options)


@pytest.fixture(scope="module")
def events():
    groups = [Group(taste=1), Group(), Group(stop=0.5), Group(start=0.6)]
    log, _ = plant(groups, users=300, items=40)
    return log.assign(user="person-" + log.user.astype(str))


@pytest.fixture(scope="module")
def march(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("march")
    return segment(events[events.time < MARCH], at=MARCH, segments=4, output=folder), folder


def test_they_keep_their_names_and_show_who_moved_since_their_last_use(events, march):
    first, folder = march
    april = segment(events, at=APRIL, saved=folder)
    may = segment(events, saved=april)
    for earlier, later in ((first, april), (april, may)):
        assert later.results["until"] == first.results["at"] and not later.results["notes"]
        names = [[each["name"] for each in r.results["segments"]] for r in (earlier, later)]
        assert names[0] == names[1]
        before, now = (r.users.to_pandas().set_index("user") for r in (earlier, later))
        assert now.previous_name.dropna().to_dict() == before.name.to_dict()
        moves, pairs = later.results["moves"], now.value_counts(["previous_segment", "segment"])
        counts = [[pairs.get((a, b), 0) for b in range(1, 5)] for a in range(1, 5)]
        assert moves["counts"] == counts and sum(moves["new"]) == len(now) - len(before)
        assert moves["moved"] == (now.segment[before.index] != before.segment).sum() > 0


def test_the_segmenter_names_no_user_and_works_alone(events, march, tmp_path):
    first, folder = march
    alone = shutil.copytree(folder / "segmenter", tmp_path / "alone")
    for file in (*alone.iterdir(), folder / "segmentation.json", folder / "report.html"):
        assert "person-" not in file.read_text(encoding="utf-8")
    assert segment(events, at=MARCH, saved=alone).users == first.users


def test_a_log_that_cannot_show_the_moves_or_has_changed_says_so(events, march):
    def notes(log):
        return " ".join(segment(log, saved=march[0]).results["notes"])

    assert "no event before the saved cutoff" in notes(events[events.time >= MARCH])
    assert "not those that the segments were saved with" in notes(events[500:])
    assert "do not know" in notes(events.assign(item="new " + events.item))


def test_what_does_not_suit_them_is_refused(events, march):
    with pytest.raises(habitus.HabitusError, match="column value, which this one lacks"):
        segment(events.drop(columns="value"), saved=march[0])
    with pytest.raises(habitus.HabitusError, match="have seen what follows the cutoff"):
        segment(events, saved=march[0], at="2024-02-01")
    assert segment(events, saved=march[0], at="2024-02-01", allow_later_model=True).users
    with pytest.raises(habitus.HabitusError, match="is an input"):
        segment(events, saved=march[1], output=march[1])


@pytest.mark.parametrize("name", ["mine.txt", "segmenter/mine.txt"])
def test_a_folder_with_a_foreign_file_is_not_replaced(name, march, tmp_path):
    for _ in range(2):
        march[0].save(tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(habitus.HabitusError, match=r"also holds mine\.txt"):
        march[0].save(tmp_path)
