import json

from sqlalchemy import func, select

from lineage.ingest import compression as packing
from lineage.ingest import log
from sql.schema import events
from sql.store import open_store
from tests.support.deployment import Deployment
from tests.support.recordings import recording


def test_a_trained_dictionary_shrinks_events_and_any_process_reads_them(store, store_url, monkeypatch):
    monkeypatch.setattr(packing, "SAMPLES", 50)
    first, later = recording("airflow3/all_healthy"), recording("airflow3/dbt_model_error")
    deployment = Deployment(store)
    deployment.send(first)
    deployment.send(later)
    with store.read() as connection:
        sizes = select(func.avg(func.length(events.c.body))).group_by(events.c.codec).order_by(events.c.codec)
        plain, trained = connection.scalars(sizes)
    assert trained < plain / 2
    other = open_store(store_url)
    assert sorted(log.export(other)) == sorted(json.dumps(sent).encode() for sent in first + later)
    assert log.rebuild(other) == len(first + later)
    other.close()
