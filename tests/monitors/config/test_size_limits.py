import pytest

from monitors.config.loader import load_config
from sql.errors import InputError

ALIASES = b"a0: &a0 x\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40))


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
