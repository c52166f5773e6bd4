import gzip
import io
import json

import pytest

from lineage.ingest import files
from lineage.ingest.files import read_pieces

EVENTS = [{"n": n, "text": 'é "quoted" ] }', "list": [{"deep": n}]} for n in range(3)]
LINES = [json.dumps(each, ensure_ascii=False) for each in EVENTS]
PRETTY = [json.dumps(each, indent=2) for each in EVENTS]


@pytest.fixture(autouse=True, params=[7, 1 << 20], ids=["small reads", "one read"])
def chunk_size(request, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", request.param)


def read(content):
    pieces = list(read_pieces(io.BufferedReader(io.BytesIO(content))))
    return [json.loads(each.body) for each in pieces if not each.problem], [
        each for each in pieces if each.problem
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize(
    "text",
    [
        "\n".join(LINES),
        "\r\n\r\n".join(LINES) + "\r\n",
        "".join(LINES),
        "\n".join(PRETTY),
        json.dumps(EVENTS),
        json.dumps(EVENTS, indent=4),
        json.dumps({"events": EVENTS, "totalCount": 3}, indent=1),
    ],
    ids=["lines", "blank lines", "no breaks", "pretty", "array", "pretty array", "marquez"],
)
def test_every_layout_reads_the_same(text, pack, encoding):
    assert read(pack(text.encode(encoding))) == (EVENTS, [])


@pytest.mark.parametrize(
    "bad", ['{"n": ', '{"n": "cut', "hello", '{"n" 1}', "{", "[" * 50_000], ids=lambda b: b[:9]
)
def test_a_bad_line_is_named_and_its_neighbours_are_kept(bad):
    events, problems = read("\n".join([LINES[0], bad, *LINES[1:]]).encode())
    assert events == EVENTS
    assert [each.line for each in problems] == [2]


def test_consecutive_junk_lines_are_each_reported():
    events, problems = read("\n".join([LINES[0], "INFO one", "INFO two", "{oops", *LINES[1:]]).encode())
    assert (events, [each.line for each in problems]) == (EVENTS, [2, 3, 4])


def test_a_fault_inside_a_pretty_array_is_named_by_its_own_line():
    text = json.dumps(EVENTS, indent=2).replace('"n": 1,', '"n": oops,')
    events, (problem,) = read(text.encode())
    assert events == [EVENTS[0], EVENTS[2]]
    assert "oops" in text.splitlines()[problem.line - 1]


def test_a_cut_array_keeps_what_came_before():
    events, (problem,) = read(f"[{LINES[0]},".encode())
    assert events == EVENTS[:1]
    assert "cut short" in problem.problem


def test_a_cut_gzip_file_keeps_what_came_before():
    events, problems = read(gzip.compress("\n".join(LINES).encode())[:-6])
    assert events == EVENTS
    assert "gzip data is damaged" in problems[0].problem


def test_an_oversize_event_is_skipped(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 400)
    monkeypatch.setattr(files, "CHUNK", 50)
    events, (problem,) = read("\n".join([json.dumps({"x": "y" * 5000}), *LINES]).encode())
    assert events == EVENTS
    assert (problem.line, problem.problem) == (1, files.TOO_LARGE)
