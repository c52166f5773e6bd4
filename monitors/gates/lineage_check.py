"""A gate's lineage requirement, as one more result."""

from collections.abc import Mapping
from contextlib import suppress

from lineage.graph.identity import canonical, declared_dataset, shown, spellings
from lineage.graph.lookup import find_dataset
from lineage.names import Name
from lineage.snapshot import Snapshot
from lineage.text import storable
from monitors.checks.monitor import Monitor
from monitors.gates.answers import GateResult
from monitors.gates.request import LINEAGE, GateRequest
from monitors.gates.soundness import LineageGate
from monitors.gates.subjects import Guarded, Subject
from monitors.warehouses.registry import WarehouseConfig
from sql.errors import NotFoundError


def judge_lineage(
    snapshot: Snapshot,
    warehouses: Mapping[str, WarehouseConfig],
    subject: Subject,
    monitors: list[Monitor],
    request: GateRequest,
) -> tuple[list[GateResult], bool]:
    """A result for each table, and whether events on their way may still change one."""
    results, is_provisional = [], False
    for guarded in subject.guarded(monitors):
        published = _known_as(snapshot, guarded.name, guarded.table)
        staging = _staging(snapshot, warehouses, guarded, published, request.table) if request.table else None
        own_checks = {each.name for each in monitors if each.table == guarded.table}
        found = LineageGate(snapshot, published, staging, request.run, own_checks).judge()
        is_provisional = is_provisional or found.is_provisional
        name = shown(snapshot, staging or published)
        results.append(
            GateResult(
                dataset=guarded.table,
                check=LINEAGE,
                type=LINEAGE,
                status=found.status,
                value=None,
                message=storable(found.message),
                namespace=name.namespace or None,
                name=name.name,
                judges_content=False,
                causes=list(found.causes),
            )
        )
    return results, is_provisional


def _staging(
    snapshot: Snapshot,
    warehouses: Mapping[str, WarehouseConfig],
    guarded: Guarded,
    published: Name,
    table: str,
) -> Name:
    home = warehouses.get(guarded.warehouse or "")
    return _known_as(snapshot, home.dataset_name(table) if home else Name(published.namespace, table), table)


def _known_as(snapshot: Snapshot, name: Name, table: str) -> Name:
    """Events often give a table more leading steps than the config does."""
    dataset = declared_dataset(snapshot, name)
    if not spellings(snapshot, dataset):
        with suppress(NotFoundError):
            return find_dataset(snapshot, table, name.namespace or None)
    return canonical(snapshot, dataset)
