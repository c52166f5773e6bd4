import threading

from collector.wrappers import outbox
from collector.wrappers.outbox import Outbox


def test_a_hung_server_is_waited_for_once_however_much_is_to_be_sent(tmp_path, monkeypatch, capsys):
    asked, was_asked, released = [], threading.Event(), threading.Event()

    def hang(batch):
        asked.append(batch)
        was_asked.set()
        released.wait()

    monkeypatch.setattr(outbox, "ANSWER_SECONDS", 0)
    monkeypatch.setattr(outbox, "FILE_EVENTS", 1)
    waiting = Outbox(tmp_path, hang)
    waiting.add([b"{}"] * 5)
    waiting.flush()
    assert was_asked.wait(30)
    released.set()
    assert (len(asked), len(list(tmp_path.iterdir()))) == (1, 5)
    assert capsys.readouterr().err.count("did not answer in time") == 1


def test_a_damaged_file_does_not_hold_back_older_reports(tmp_path, capsys):
    sent = []
    waiting = Outbox(tmp_path, sent.extend)
    waiting.add([b"{}"])
    (older,) = tmp_path.iterdir()
    (tmp_path / "9.jsonl.gz").write_bytes(older.read_bytes()[:10] + b"\xff" * 20)
    waiting.flush()
    assert sent == [b"{}"]
    assert "9.jsonl.gz cannot be read" in capsys.readouterr().err


def test_a_waiting_report_is_private_even_in_an_open_folder(tmp_path):
    tmp_path.chmod(0o755)
    Outbox(tmp_path, print).add([b"{}"])
    assert [path.stat().st_mode & 0o777 for path in (tmp_path, *tmp_path.iterdir())] == [0o755, 0o600]
