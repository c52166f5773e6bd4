"""`python -m benchmarks.blame.deadlines` slows runs down, and scores the warnings of missed deadlines."""

import argparse
import json
import logging
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

from sqlalchemy import select

from benchmarks.blame.product import Hopwatch, config_for
from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE, ORIGIN, instant
from benchmarks.blame.simulator.deployment import DATABASE, Lineage, Table
from benchmarks.blame.simulator.world import Scenario, World
from benchmarks.blame.warehouse import Warehouse
from benchmarks.servers import running_postgres
from lineage.timestamps import parse_timestamp
from lineage.traversal import reachable
from sql.schema import outbox

HISTORY_DAYS, AHEAD = 14, 15 * MINUTE
# What a slow run takes longer, and what a deadline leaves after the usual time. Both are drawn evenly.
DELAYS, SLACK = (10 * MINUTE, 4 * HOUR), (30 * MINUTE, 2 * HOUR)
SLOW_RUNS_PER_100_JOBS = 3
CATALOG_POLLS = 15 * MINUTE

# The counts, the minutes of each true warning, and the mistakes.
Results = tuple[Counter[str], list[float], list[str]]


def world_of(scenario: Scenario) -> World:
    """Whoever sets a deadline names the outputs of the tasks that report none."""
    world = World(scenario)
    for table in world.deployment.tables:
        table.lineage = Lineage.CONFIG if table.lineage is Lineage.NONE else table.lineage
    return world


def upstream_of(table: Table) -> list[Table]:
    return reachable([table], lambda reader: reader.inputs)


def ready_times(world: World, tables: list[Table], now: int, ready: dict[tuple[Table, int], int]) -> None:
    """A table is ready once all that it was built from has been read from the sources on that day."""
    for table in tables:
        if world.ledger.read_at(table) >= now // DAY * DAY:
            ready.setdefault((table, now // DAY), now)


def deadlines_for(scenario: Scenario, chance: Random) -> dict[str, int]:
    """For the first mart and the first export of each team."""
    world, ready = world_of(scenario), {}
    tables = [
        table
        for table in world.deployment.tables
        if "freshness" in table.checks or table.name.endswith("export_0")
    ]
    for now in range(DAY, 4 * DAY, 5 * MINUTE):
        world.run_until(now)
        ready_times(world, tables, now, ready)
    usual = {table: median(ready.get((table, day), 0) % DAY for day in (1, 2, 3)) for table in tables}
    return {
        table.full_name: int(time + chance.uniform(*SLACK)) // MINUTE * MINUTE
        for table, time in usual.items()
        if time
    }


def warnings_of(hopwatch: Hopwatch) -> dict[tuple[str, int], float]:
    """When the first message named each table's deadline of each day."""
    found: dict[tuple[str, int], float] = {}
    with hopwatch.store.read() as connection:
        for at, payload in connection.execute(
            select(outbox.c.created_at, outbox.c.payload).order_by(outbox.c.id)
        ):
            for risk in json.loads(payload)["incident"]["deadlines"]:
                day = (parse_timestamp(risk["ready_by"]) - ORIGIN).days
                found.setdefault((risk["dataset"]["name"], day), (at - ORIGIN).total_seconds())
    return found


def run(folder: Path, scenario: Scenario, *, has_warehouse: bool) -> Results:
    logging.disable()
    if not has_warehouse:
        return play(folder, scenario, None)
    with running_postgres() as server:
        return play(folder, scenario, server.new_database(DATABASE))


def play(folder: Path, scenario: Scenario, warehouse_url: str | None) -> Results:
    chance = Random(f"{scenario.seed} deadlines")
    deadlines, world, ready = deadlines_for(scenario, chance), world_of(scenario), {}
    tables = [table for table in world.deployment.tables if table.full_name in deadlines]
    feeding = {source for table in tables for source in upstream_of(table)}
    daily = [
        table
        for dag in world.deployment.dags
        if dag.period == DAY
        for table in dag.tables
        if table in feeding
    ]
    days = range(HISTORY_DAYS, scenario.days)
    for day in days if daily else ():
        for table in chance.choices(daily, k=max(scenario.jobs * SLOW_RUNS_PER_100_JOBS // 100, 1)):
            world.slow_down(table, day, chance.uniform(*DELAYS))
    config = config_for(world.deployment, warehouse_url or "", 60, watch=False)
    config["warehouses"]["dwh"]["watch"] = {"loads": False}
    if warehouse_url is None:
        del config["warehouses"]
    config["datasets"] = [
        {"table": name, "ready_by": f"{time % HOUR // MINUTE} {time // HOUR} * * *"}
        for name, time in deadlines.items()
    ]
    file = folder / f"{scenario.seed}.db"
    file.with_suffix(".yaml").write_text(json.dumps(config))
    hopwatch = Hopwatch(file, config, world.deployment)
    built = [table for table in feeding if table.holds_rows and table.kind != "source"]
    with closing(hopwatch.store), ExitStack() as stack:
        warehouse = warehouse_url and stack.enter_context(closing(Warehouse(warehouse_url, world, built)))
        for now in (*range(DAY, days.start * DAY, DAY), *range(days.start * DAY, days.stop * DAY, MINUTE)):
            world.run_until(now)
            hopwatch.hear(world.wire.arrivals(now))
            if warehouse and now >= days.start * DAY:
                warehouse.apply(world.writes)
                world.writes.clear()
                hopwatch.watch(now, CATALOG_POLLS)
            if now >= days.start * DAY:
                ready_times(world, tables, now, ready)
                hopwatch.work(now)
        warned = warnings_of(hopwatch)
    counts, leads, mistakes = Counter[str](), [], []
    for table, day in ((table, day) for table in tables for day in days):
        deadline, warned_at = day * DAY + deadlines[table.full_name], warned.get((table.full_name, day))
        is_missed = ready.get((table, day), deadline + 1) > deadline
        began_at = min(world.slow_since.get((source, day), deadline) for source in upstream_of(table))
        is_foreseeable = is_missed and began_at <= deadline - AHEAD
        is_timely = warned_at is not None and warned_at <= deadline - AHEAD
        is_false = warned_at is not None and not is_missed
        counts.update(
            deadlines=1, missed=is_missed, foreseeable=is_foreseeable, timely=is_foreseeable and is_timely
        )
        counts.update(warned=warned_at is not None, false=is_false, silent=is_missed and warned_at is None)
        leads += [(deadline - warned_at) / MINUTE] if is_missed and warned_at else []
        if is_false or (is_missed and not is_timely):
            times = (deadline, began_at, warned_at, ready.get((table, day)))
            said = "due {}, slow since {}, warned {}, ready {}".format(
                *(time and f"{instant(time):%FT%H:%M}" for time in times)
            )
            mistakes.append(f"{file.name} {table.full_name}: {said}")
    return counts, leads, mistakes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--deployments", type=int, default=8)
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--warehouse", action="store_true", help="Hopwatch polls a PostgreSQL catalog")
    parser.add_argument("--keep", type=Path, help="a new folder for the stores; the mistakes are printed")
    options = parser.parse_args()
    scenarios = [
        Scenario(100 * options.seed + number, 100, HISTORY_DAYS, options.days, 0, 0)
        for number in range(options.deployments)
    ]
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(2) as pool:
        if options.keep:
            options.keep.mkdir(parents=True)
        work = partial(run, options.keep or Path(scratch), has_warehouse=options.warehouse)
        results = list(pool.map(work, scenarios))
    counts = sum((counts for counts, _, _ in results), Counter[str]())
    leads = [lead for _, leads, _ in results for lead in leads]
    for _, _, mistakes in results if options.keep else ():
        print(*mistakes, sep="\n")
    print(
        f"{counts['missed']} of {counts['deadlines']} deadlines were missed, {counts['silent']} in silence.\n"
        f"Warned 15 minutes ahead, if it had begun by then: {counts['timely']} of {counts['foreseeable']}.\n"
        f"False warnings: {counts['false']} of {counts['warned']}.\n"
        f"Median warning time: {median(leads or [0]):.0f} minutes."
    )


if __name__ == "__main__":
    main()
