"""A column that is added to the schema, and nowhere else, is carried through."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from habitus.schema import SCHEMA


def test_codes_take_the_narrowest_type_that_also_has_room_for_a_missing_name():
    assert [SCHEMA["item"].dtype(names) for names in (255, 256, 65_536)] == ["u1", "u2", "u4"]
    assert (SCHEMA["time"].dtype(), SCHEMA["value"].dtype()) == (np.int64, np.float32)


def test_a_further_category_and_number_need_only_a_field_each(tmp_path):
    """In a process of its own, since modules read the schema as they are imported."""
    ran = subprocess.run(
        [sys.executable, "-m", "further_fields", tmp_path],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
