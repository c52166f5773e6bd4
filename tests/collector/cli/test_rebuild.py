from contextlib import ExitStack

import pytest

from collector.cli import events
from collector.presence import Presence
from collector.store_claims import sole_server
from sql.errors import InputError
from sql.members import Duty
from tests.support.estate import Estate
from tests.support.events import run


def test_a_long_rebuild_is_refused_beside_a_server_that_takes_events(store, store_url, monkeypatch, capsys):
    monkeypatch.setattr(events, "QUICK_REBUILD", 1)
    Estate(store).send(run(1, "load", [], ["orders"]))
    with ExitStack() as server:
        server.enter_context(sole_server(store, ""))
        presence = Presence(store, "one:5000", Duty.INGEST, lambda: True)
        presence.renew()
        presence.start()
        server.callback(presence.stop)
        with pytest.raises(InputError, match=r"A server is running on .* or pass --force"):
            events.rebuild(db=store_url)
        events.rebuild(force=True, db=store_url)
    events.rebuild(db=store_url)
    assert capsys.readouterr().out.count("Rebuilt from 2 events.") == 2
