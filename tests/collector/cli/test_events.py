import gzip
import json

from tests.support.events import run
from tests.support.recordings import path_of, recording

LOAD_FAILS = "airflow3/load_fails_mart_green"


def lines(events):
    return "".join(json.dumps(each) + "\n" for each in events).encode()


def test_ingest_reads_folders_and_stdin_and_export_gives_it_all_back(hopwatch):
    events, folder = recording(LOAD_FAILS), hopwatch.folder / "in"
    (folder / "deeper").mkdir(parents=True)
    (folder / "a.json").write_text(json.dumps(events[0], indent=2))
    (folder / "b.json").write_text(json.dumps(events[1:10]))
    (folder / "deeper" / "c.jsonl.gz").write_bytes(gzip.compress(lines(events[10:40])))
    (folder / "notes.txt").write_text("not events")
    done = hopwatch.run("ingest", folder, "-", stdin=lines(events[35:]))
    assert (done.returncode, done.stdout) == (0, "Read 75 events, 5 of them already stored.\n")
    assert hopwatch.exported() == events


def test_ingest_names_file_and_line_and_keeps_the_rest(hopwatch):
    start, end = run(1, "load", [], ["t"])
    (hopwatch.folder / "events.jsonl").write_bytes(lines([start]) + b"{oops\n" + lines([{"job": {}}, end]))
    done = hopwatch.run("ingest", "missing.json", "events.jsonl")
    assert done.returncode == 2
    assert [line.partition(": ")[0] for line in done.stderr.splitlines()] == [
        "missing.json",
        "events.jsonl:2",
        "events.jsonl:3",
    ]
    assert hopwatch.exported() == [start, end]


def test_ingest_can_send_to_a_running_collector(hopwatch):
    hopwatch.serve()
    assert (
        hopwatch.run("ingest", path_of(LOAD_FAILS), "--url", hopwatch.url, "--db", "unused").returncode == 0
    )
    assert hopwatch.exported() == recording(LOAD_FAILS)
