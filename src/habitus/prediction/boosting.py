"""Loads LightGBM, and keeps it to one thread.

On macOS, torch brings its own OpenMP, and the process crashes if LightGBM's also starts threads.
"""

from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from habitus.errors import HabitusError

try:
    import lightgbm
except OSError as error:
    raise HabitusError(
        f"LightGBM cannot be loaded: {error}. It needs OpenMP: run `brew install libomp` on macOS, "
        "or `apt-get install libgomp1` on Debian."
    ) from error

__all__ = ["lightgbm", "lightgbm_settings", "parse_booster", "rows_of"]


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def rows_of(data: lightgbm.Dataset, rows: np.ndarray) -> lightgbm.Dataset:
    """Some sorted rows, in the same bins. That is far quicker than to bin them again."""
    return data.subset(rows.tolist()).construct()


def parse_booster(text: str) -> lightgbm.Booster:
    """Unlike fitting and predicting, this takes no `num_threads`."""
    with _openmp().limit(limits=1):
        return lightgbm.Booster(model_str=text)


def lightgbm_settings(shape: tuple[int, ...], seed: int, fraction: float = 0.2) -> dict[str, Any]:
    """One thread, so that results do not depend on the machine. Fits run side by side instead.
    Each tree reads that `fraction` of the features, or more if they are few."""
    rows, width = shape
    return {
        "learning_rate": 0.05, "num_leaves": 12 if rows < 50_000 else 53, "max_bin": 31,
        "feature_fraction": min(1, max(fraction, 8 / width)), "lambda_l2": min(10, rows / 100),
        "min_data_in_leaf": int(np.clip(rows // 20, 2, 30)), "seed": seed, "num_threads": 1,
        "bin_construct_sample_cnt": 25_000,  # ample for so few bins
        "enable_bundle": False,  # LightGBM 4.7 can corrupt memory on a subset of bundled features
        "deterministic": True, "force_col_wise": True, "verbose": -1,
    }  # fmt: skip
