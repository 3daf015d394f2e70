import pytest

import habitus


@pytest.fixture
def read(tmp_path):
    """Ingests a log. Text or bytes are first saved as a file."""

    def read(log, name="log.csv", **options):
        if isinstance(log, str | bytes):
            (tmp_path / name).write_bytes(log.encode() if isinstance(log, str) else log)
            log = tmp_path / name
        return habitus.ingest(log, tmp_path / "store", **options)

    return read
