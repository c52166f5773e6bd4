"""What a sweep costs in a large outage against a green day, and how it grows with an awkward history."""

import argparse
import gc
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import timedelta

from sql.store import open_store
from tests.support.airflow import DagRun
from tests.support.dbt import Invocation
from tests.support.deployment import Deployment
from tests.support.events import MINUTE, run

# Each table with those that it reads, upstream first. All descend from `raw`.
Graph = dict[str, list[str]]
Events = list[dict[str, object]]
Day = Callable[[float, Graph, bool], Events]

STEP = MINUTE / 600
BRIEFLY = timedelta(milliseconds=50)
LAYERS = 10


def wide(tables: int) -> Graph:
    return {f"t{index}": ["raw"] for index in range(tables)}


def deep(tables: int) -> Graph:
    return {f"t{index}": [f"t{index - 1}" if index else "raw"] for index in range(tables)}


def layered(tables: int) -> Graph:
    chance, graph, above = random.Random(0), Graph(), ["raw"]
    for depth in range(LAYERS):
        layer = [f"t{depth}_{index}" for index in range(tables // LAYERS)]
        graph |= {table: chance.sample(above, min(3, len(above))) for table in layer}
        above = layer
    return graph


def separate_jobs(hour: float, graph: Graph, fails: bool) -> Events:
    events: Events = run(hour, "load", [], ["raw"], "FAIL" if fails else "COMPLETE")
    for index, (table, inputs) in enumerate(graph.items()):
        events += run(hour + MINUTE + index * STEP, f"build_{table}", inputs, [table], lasts=BRIEFLY)
    return events


def dbt_project(hour: float, graph: Graph, fails: bool) -> Events:
    invocation = Invocation(hour).model("raw", ["source"], "FAIL" if fails else "COMPLETE")
    for table, inputs in () if fails else graph.items():
        invocation.time += STEP - MINUTE
        invocation.model(table, inputs, lasts=BRIEFLY)
    return list(invocation.end())


def airflow_dag(hour: float, graph: Graph, fails: bool) -> Events:
    order: Graph = {table: [] for table in ("raw", *graph)}
    for table, inputs in graph.items():
        for upstream in inputs:
            order[upstream].append(table)
    dag = DagRun("dag", hour, order).task("raw", hour, [], ["raw"], "FAIL" if fails else "COMPLETE")
    if fails:
        return list(dag.end(hour + MINUTE, raw="failed", **dict.fromkeys(graph, "upstream_failed")))
    for index, (table, inputs) in enumerate(graph.items()):
        dag.task(table, hour + MINUTE + index * STEP, inputs, [table], lasts=BRIEFLY)
    return list(dag.end(hour + 0.5, **dict.fromkeys(order, "success")))


def failure_streak(size: int) -> Events:
    events: Events = run(0, "load", [], ["raw"])
    for index in range(size):
        hour = 1 + index * MINUTE
        events += run(hour, "load", [], ["raw"], "FAIL") + run(hour + MINUTE / 2, "build", ["raw"], ["mart"])
    return events


def many_writers(size: int) -> Events:
    events = Events()
    for index in range(size):
        events += run(index * MINUTE, f"load{index}", [], ["raw"])
        events += run(12 + index * MINUTE, f"load{index}", [], ["raw"], "COMPLETE" if index % 10 else "FAIL")
    return events


def mapped_task(size: int) -> Events:
    dag = DagRun("dag", 1)
    for index in range(size):
        end = "COMPLETE" if index else "FAIL"
        dag.task("copy", 1 + index * MINUTE, [f"source{index}"], [f"t{index}"], end, index=index)
    return list(dag.end(2 + size * MINUTE, copy="failed"))


def new_job_names(size: int) -> Events:
    events = Events()
    for index in range(size):
        events += run(
            index * MINUTE, f"load_{index}", [], ["raw"], "FAIL" if index == size - 1 else "COMPLETE"
        )
        events += run((index + 0.5) * MINUTE, f"build_{index}", ["raw"], ["mart"])
    return events


OUTAGES: dict[str, tuple[Day, Callable[[int], Graph]]] = {
    "Wide": (separate_jobs, wide),
    "Deep": (separate_jobs, deep),
    "Layered": (separate_jobs, layered),
    "One dbt project": (dbt_project, layered),
    "One DAG": (airflow_dag, layered),
}
HISTORIES: dict[str, Callable[[int], Events]] = {
    "A streak of failures": failure_streak,
    "Writers of one table": many_writers,
    "A mapped task with a table per index": mapped_task,
    "A new job name on every run": new_job_names,
}


@contextmanager
def new_deployment() -> Iterator[Deployment]:
    with tempfile.TemporaryDirectory() as folder, closing(open_store(f"sqlite:///{folder}/s.db")) as store:
        deployment = Deployment(store)
        deployment.sweep(-1)
        yield deployment


def sweep_seconds(deployment: Deployment, hour: float, alerts: bool) -> float:
    gc.collect()
    started = time.process_time()
    messages = deployment.sweep(hour)
    seconds = time.process_time() - started
    assert bool(messages) == alerts, "the sweep did not alert as it should"
    return seconds


def day_seconds(day: Day, graph: Graph, fails: bool) -> float:
    with new_deployment() as deployment:
        deployment.send(day(1, graph, False))
        deployment.sweep(2)
        deployment.send(day(3, graph, fails))
        return sweep_seconds(deployment, 4, alerts=fails)


def history_seconds(events: Events) -> float:
    with new_deployment() as deployment:
        deployment.send(events, arrived=24)
        return sweep_seconds(deployment, 24, alerts=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000, help="tables below the failed load")
    parser.add_argument("--size", type=int, default=50, help="the smaller size of each history")
    options = parser.parse_args()
    gc.set_threshold(20_000, 20, 50)  # As in the server.
    day_seconds(separate_jobs, wide(10), True)  # So that no row pays for compiling the queries.
    for name, (day, shape) in OUTAGES.items():
        green, failed = (day_seconds(day, shape(options.tables), fails) for fails in (False, True))
        print(
            f"{name}: {failed:.2f} s against {green:.2f} s on a green day, {failed / green:.1f}x", flush=True
        )
    for name, history in HISTORIES.items():
        small, large = (history_seconds(history(options.size * times)) for times in (1, 10))
        print(f"{name}: {large:.2f} s at 10x against {small:.2f} s, {large / small:.1f}x", flush=True)


if __name__ == "__main__":
    main()
