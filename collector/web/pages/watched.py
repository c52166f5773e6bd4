"""The tables that have automatic monitors, with what each monitor says or is still learning."""

from fastapi import APIRouter, Request, Response

from collector.api.state import CurrentApp
from collector.operations.registry import Offset
from collector.web.check_panels import is_running
from collector.web.rendering import PAGE_SIZE, render
from lineage.graph.identity import declared_dataset, shown
from monitors.anomaly.automatic import watched_warehouses
from monitors.checks.history import StoredCheck, latest_result
from monitors.coverage import warehouse_advice
from monitors.warehouses.outages import last_poll

router = APIRouter()


@router.get("/watched")
def watched(request: Request, app: CurrentApp, offset: Offset = 0) -> Response:
    warehouses = watched_warehouses(app.config.warehouses, app.monitors)
    with app.snapshot() as snapshot:
        connection = snapshot.connection
        groups = (
            warehouse.monitors_of(row)
            for warehouse in warehouses.values()
            for row in warehouse.rows(connection)
        )
        tables = sorted(filter(None, groups), key=lambda monitors: monitors[0].dataset)
        listed = [
            (
                shown(snapshot, declared_dataset(snapshot, monitors[0].dataset)),
                [
                    (
                        check.name,
                        latest_result(connection, check.monitor, snapshot.at),
                        is_running(snapshot, check),
                    )
                    for check in map(StoredCheck, monitors)
                ],
            )
            for monitors in tables[offset : offset + PAGE_SIZE]
        ]
        return render(
            request,
            "watched",
            listed=listed,
            polls={name: poll for name in warehouses if (poll := last_poll(connection, name))},
            findings=warehouse_advice(connection, app.config.warehouses),
            offset=offset,
            size=PAGE_SIZE,
            next_offset=offset + PAGE_SIZE if tables[offset + PAGE_SIZE :] else None,
        )
