"""What an open part has read stays true, and what it cannot read is kept."""

import json
import pickle

import pytest
from saved_logs import assert_same

import habitus
from habitus import HabitusError
from habitus.store.parts import STORE_FORMAT


def test_an_open_store_outlives_its_replacement(log, tmp_path):
    store = habitus.ingest(log, tmp_path / "store")
    habitus.ingest(log[:5], tmp_path / "store")
    assert_same(store, log, tmp_path)


def test_another_process_gets_the_same_part_or_an_error(log, tmp_path):
    sent = pickle.dumps(habitus.ingest(log[:100], tmp_path).parts[0])
    assert len(sent) < 2000 and len(pickle.loads(sent)) == 100
    habitus.ingest(log, tmp_path)
    with pytest.raises(HabitusError, match="changed while it was being read"):
        pickle.loads(sent)


def test_a_column_from_a_later_release_is_passed_over_but_never_dropped(log, tmp_path):
    habitus.ingest(log, tmp_path)
    manifest = json.loads((tmp_path / "store.json").read_text())
    manifest["schema"]["discount"] = "number"
    STORE_FORMAT.write_manifest(manifest, tmp_path / "store.json")
    assert habitus.inspect(tmp_path)["events"] == len(log)
    with pytest.raises(HabitusError, match=r"'discount'.*Upgrade"):
        habitus.forget(tmp_path, [3])
