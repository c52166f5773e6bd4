"""Plays one scenario to Hopwatch and to the baselines."""

import json
from contextlib import closing
from pathlib import Path

from benchmarks.blame.airflow_api import SimulatedApi
from benchmarks.blame.baselines import EveryFailure, NearestFailure
from benchmarks.blame.product import POLL_EVERY, Hopwatch, config_for
from benchmarks.blame.scoring import Score, Scorer
from benchmarks.blame.simulator.calendar import DAY, HOUR, MINUTE, instant
from benchmarks.blame.simulator.dbt_events import NAMESPACE
from benchmarks.blame.simulator.world import Scenario, World
from benchmarks.blame.truth import truths
from benchmarks.blame.warehouse import Warehouse

PRODUCT = "Hopwatch"
# When every table is traced: before the repairs, after them, and after the rebuilds. No run is under way.
INSPECTIONS = [hour * HOUR + 55 * MINUTE for hour in (8, 12, 17)]
# With this much history the automatic monitors have learned, and are turned on.
DAYS_TO_WATCH = 15


def play(scenario: Scenario, warehouse_url: str, store_file: Path, tick: int) -> dict[str, Score]:
    """Beside the store it leaves the config, the alerts, the faults and Hopwatch's mistakes."""
    world, watch = World(scenario), scenario.history_days >= DAYS_TO_WATCH
    tables = world.deployment.tables
    polled = [table for table in tables if table.checks or (watch and table.holds_rows)]
    config = config_for(world.deployment, warehouse_url, tick, watch=watch)
    hopwatch = Hopwatch(store_file, config, world.deployment)
    api = SimulatedApi(world, hopwatch) if scenario.has_api else None
    if scenario.has_spool:
        world.wire.is_spooled = lambda event: (
            event["job"]["namespace"] == NAMESPACE or "dbt" in event["producer"]
        )
    contestants = {
        PRODUCT: hopwatch,
        "Every FAIL": EveryFailure(world.deployment),
        "Nearest failed ancestor": NearestFailure(world.deployment),
    }
    scorers = {name: Scorer(world.ledger, scenario.first_fault_day * DAY) for name in contestants}
    live_from = scenario.history_days * DAY
    with closing(hopwatch.store), closing(Warehouse(warehouse_url, world, polled)) as warehouse:
        for now in _ticks(scenario, tick):
            world.run_until(now)
            arrivals = world.wire.arrivals(now)
            if world.writes:
                warehouse.apply(world.writes)
                world.writes.clear()
            hopwatch.watch(now)
            is_inspected = now >= live_from and now % DAY in INSPECTIONS
            asked = truths(world.deployment, world.ledger, is_watched=watch) if is_inspected else {}
            for name, contestant in contestants.items():
                contestant.hear(arrivals)
                if arrivals and contestant is hopwatch:
                    hopwatch.count(now)
                if api and contestant is hopwatch:
                    api.poll(now)
                for alert in contestant.work(now) if now >= live_from else ():
                    scorers[name].judge_alert(alert)
                if asked:
                    scorers[name].judge_answers(asked, contestant.answer(asked, now), now)
        scores = {
            name: scorer.close(world.faults, scenario.calm_days * len(tables))
            for name, scorer in scorers.items()
        }
        left_open = hopwatch.open_titles()
    scores[PRODUCT].mistakes += [f"left open: {title}" for title in left_open]
    scores[PRODUCT].counts.update(world.wire.tally, left_open=len(left_open), jobs=world.deployment.size)
    config_file = store_file.with_suffix(".yaml")
    setup = f"export HOPWATCH_DB=sqlite:///{store_file.resolve()} HOPWATCH_CONFIG={config_file.resolve()}"
    records = {
        ".yaml": [json.dumps(config, indent=1)],
        ".alerts": (
            f"{instant(alert.at):%FT%H:%M} {alert.event} {alert.text}" for alert in scorers[PRODUCT].log
        ),
        ".faults": scorers[PRODUCT].describe_faults(world.faults),
        ".mistakes": [setup, *sorted(scores[PRODUCT].mistakes)],
    }
    for suffix, lines in records.items():
        store_file.with_suffix(suffix).write_text("".join(f"{line}\n" for line in lines))
    return scores


def _ticks(scenario: Scenario, tick: int) -> list[int]:
    """The days of history and those of recovery pass in longer steps."""
    live = range(scenario.history_days * DAY, (scenario.first_fault_day + scenario.fault_days) * DAY, tick)
    recovery = range(live.stop, scenario.days * DAY, POLL_EVERY)
    return [*range(HOUR, live.start, 10 * MINUTE), *live, *recovery]
