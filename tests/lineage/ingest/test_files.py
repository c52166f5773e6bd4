import gzip
import io
import json
import tracemalloc

import pytest

from lineage.ingest import files
from lineage.ingest.files import read_pieces

EVENTS = [{"n": n, "eventTime": "", "text": 'é "quoted" ] }', "list": [{"deep": n}]} for n in range(3)]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
PRETTY = [json.dumps(event, indent=2) for event in EVENTS]


def read(content):
    events, problems = [], []
    for piece in read_pieces(io.BufferedReader(io.BytesIO(content))):
        try:
            events.append(json.loads(piece.body))
        except ValueError:
            problems.append(piece)
    return events, problems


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
        json.dumps({"totalCount": 3, "events": EVENTS}),
        "[\n" + ",\n".join(LINES) + "\n]\n",
        "\n".join(f"[{line}]" for line in LINES),
        "\n".join(line.replace(', "text"', ',\n "text"') for line in LINES),
    ],
    ids=[
        "lines",
        "blank lines",
        "no breaks",
        "pretty",
        "array",
        "pretty array",
        "marquez",
        "flat marquez",
        "array of lines",
        "batches",
        "wrapped",
    ],
)
def test_every_layout_reads_the_same(text, pack, encoding):
    assert read(pack(text.encode(encoding))) == (EVENTS, [])


@pytest.mark.parametrize(
    "bad", ['{"n": ', '{"n": "cut', "hello", '{"n" 1}', "{", "[" * 50_000], ids=lambda b: b[:9]
)
def test_a_bad_line_is_named_and_its_neighbours_are_kept(bad):
    events, problems = read("\n".join([LINES[0], bad, *LINES[1:]]).encode())
    assert events == EVENTS
    assert [problem.line for problem in problems] == [2]


def test_consecutive_junk_lines_are_each_reported():
    events, problems = read("\n".join([LINES[0], "INFO one", "INFO two", "{oops", *LINES[1:]]).encode())
    assert (events, [problem.line for problem in problems]) == (EVENTS, [2, 3, 4])


def test_a_fault_inside_a_pretty_array_is_named_by_its_own_line():
    text = json.dumps(EVENTS, indent=2).replace('"n": 1,', '"n": oops,')
    events, (problem,) = read(text.encode())
    assert events == EVENTS[:1]
    assert "the rest of this array" in problem.problem
    assert "oops" in text.splitlines()[problem.line - 1]


def test_a_cut_array_keeps_what_came_before():
    events, (problem,) = read(f"[{LINES[0]},".encode())
    assert events == EVENTS[:1]
    assert "cut short" in problem.problem


def test_a_cut_gzip_file_keeps_what_came_before():
    events, problems = read(gzip.compress("\n".join([*LINES, ""]).encode())[:-6])
    assert events == EVENTS
    assert "gzip data is damaged" in problems[0].problem


def test_an_oversize_event_is_skipped(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 400)
    events, (problem,) = read("\n".join([json.dumps({"x": "y" * 5000}), *LINES]).encode())
    assert events == EVENTS
    assert (problem.line, problem.problem) == (1, files.TOO_LARGE)


def test_an_oversize_event_of_many_objects_is_refused_in_little_memory(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 200_000)
    stream = io.BufferedReader(io.BytesIO(b'{"a": [' + b'{"b":1},' * 1_000_000 + b"\n{}"))
    tracemalloc.start()
    pieces = list(files.read_pieces(stream))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [piece.problem for piece in pieces] == [files.TOO_LARGE, None]
    assert peak < 8 * files.MAX_BYTES


def test_each_event_of_a_document_is_cut_out_as_written_with_its_first_line():
    bodies = ['{"a": NaN, "b": "\\ud800 {"}', '{\n"a": 123456789012345678901234567890, "b": -Infinity}']
    pieces = read_pieces(io.BufferedReader(io.BytesIO(f"[\n{bodies[0]},\n7,\n{bodies[1]}]".encode())))
    assert [(piece.line, piece.problem or piece.body.decode()) for piece in pieces] == [
        (2, bodies[0]),
        (3, files.NOT_AN_OBJECT),
        (4, bodies[1]),
    ]


def test_a_damaged_pretty_object_costs_only_itself():
    events, (problem,) = read("\n".join(PRETTY).replace('"n": 1,', '"n": oops,').encode())
    assert (events, problem.line) == ([EVENTS[0], EVENTS[2]], PRETTY[0].count("\n") + 3)


def test_an_array_on_one_line_may_be_longer_than_any_event(monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 400)
    assert read(json.dumps({"events": EVENTS * 50}).encode()) == (EVENTS * 50, [])


def test_a_long_text_full_of_braces_does_not_hang():
    events = [{"sql": "{}" * 1_000_000}]
    assert read(json.dumps(events).encode()) == (events, [])
