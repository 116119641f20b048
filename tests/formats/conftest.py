import pytest

from kennfeld import read


@pytest.fixture
def text(tmp_path):
    """Reads this content as a file."""

    def read_text(content, encoding="utf-8", name="bench.csv", **options):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read(tmp_path / name, **options)

    return read_text
