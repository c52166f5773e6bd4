import io
import tracemalloc

import pytest

from lineage.ingest import files
from monitors.config.loading import load_config
from sql.errors import InputError

ALIASES = b"a0: &a0 x\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40))


def test_an_oversize_event_of_many_objects_is_refused_in_little_memory(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 200_000)
    monkeypatch.setattr(files, "CHUNK", 10_000)
    stream = io.BufferedReader(io.BytesIO(b'{"a": [' + b'{"b":1},' * 1_000_000 + b"\n{}"))
    tracemalloc.start()
    pieces = list(files.read_pieces(stream))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [each.problem for each in pieces] == [files.TOO_LARGE, None]
    assert peak < 5 * files.MAX_BYTES


@pytest.mark.parametrize(
    ("start", "filler", "complaint"),
    [
        (b"", b"######", "larger than 4 MiB"),
        (b"jobs: ", b"[", "30 levels deep"),
        (b"jobs: [", b"1,", "500,000 values"),
        (ALIASES, b"", "expand too far"),
    ],
    ids=["large", "deep", "wide", "aliases"],
)
def test_a_config_past_a_limit_is_refused(tmp_path, start, filler, complaint):
    (path := tmp_path / "config.yaml").write_bytes(start + filler * 1_000_000)
    with pytest.raises(InputError, match=complaint):
        load_config(path, {})
