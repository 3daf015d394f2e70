import re
from dataclasses import replace

import pytest

import habitus
from habitus import HabitusError
from habitus.datasets.public import cdnow
from habitus.datasets.public.loading import NAMES
from habitus.datasets.public.recipe import Fingerprint

ROWS = ["1 19970101 1 9.99", "2 19970102 3 20.00"]


def load_cdnow(folder, rows):
    (file := folder / "CDNOW_master.txt").write_text("\n".join(rows))
    return habitus.datasets.load("cdnow", file)


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"completejourney"}))
def test_without_its_files_it_gives_the_makers_address(name, tmp_path):
    causes = {None: "does not come with", tmp_path / "no": "does not exist", tmp_path: "holds no"}
    for path, cause in causes.items():
        with pytest.raises(HabitusError, match=f"{cause}.*Download .* from https://"):
            habitus.datasets.load(name, path)


def test_an_unknown_name_is_given_the_known_ones():
    with pytest.raises(HabitusError, match=r"no public log 'loading'.*oulad"):
        habitus.datasets.load("loading")


def test_the_check_ignores_order_and_notices_a_changed_amount(tmp_path, monkeypatch):
    with pytest.raises(HabitusError, match=r"2 users, 2 events.*23,570.*check=False") as refusal:
        load_cdnow(tmp_path, ROWS)
    checksum = re.search(r"checksum (\w+)", str(refusal.value))[1]
    recipe = replace(cdnow.RECIPE, expected=Fingerprint(2, 2, checksum))
    monkeypatch.setattr(cdnow, "RECIPE", recipe)
    assert len(load_cdnow(tmp_path, ROWS[::-1])["events"]) == 2
    with pytest.raises(HabitusError, match="This copy of cdnow"):
        load_cdnow(tmp_path, [ROWS[0], "2 19970102 3 20.01"])


@pytest.mark.parametrize(
    ("name", "file", "content"),
    [
        ("cdnow", "CDNOW_master.txt", b"<html>Not found</html>"),
        ("cdnow", "CDNOW_master.txt", b""),
        ("cdnow", "CDNOW_master.zip", b"PK\x03\x04"),
        ("dodge_the_mud", "rawdata_game1.csv", b"other,columns\n1,2\n"),
        ("dodge_the_mud", "rawdata_game1.csv.gz", b"\x1f\x8b\x08"),
        ("online_retail", "Online Retail.xlsx", b"no workbook"),
    ],
)
def test_a_damaged_download_is_explained(name, file, content, tmp_path):
    (tmp_path / file).write_bytes(content)
    with pytest.raises(HabitusError, match=r"Download .* from https://"):
        habitus.datasets.load(name, tmp_path)
