"""The CPU kernels round alike whether they were just compiled or come from the cache."""

import os
import subprocess
import sys

TRAIN = """
import sys, zlib, habitus
for method in ("cm-ptm", "coles", "mafn"):
    model = habitus.pretrain(sys.argv[1], method, epochs=1, cuts=1, batch_size=16)
    print([zlib.crc32(weights.detach().numpy().tobytes()) for weights in model.method.parameters()])
"""


def test_a_seed_trains_the_same_model_on_a_cold_cache(store, tmp_path):
    command, environment = [sys.executable, "-c", TRAIN, store.folder], os.environ.copy()
    environment["NUMBA_CACHE_DIR"] = str(tmp_path)
    cold = subprocess.check_output(command, env=environment)
    assert len(list(tmp_path.rglob("*.nbi"))) >= 2
    assert subprocess.check_output(command, env=environment) == cold
