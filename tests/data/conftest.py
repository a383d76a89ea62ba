import pytest

import bayesda as bd


@pytest.fixture
def load(tmp_path):
    def write_and_read(content, encoding="utf-8", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return bd.read(path, **options)

    return write_and_read
