"""The blame benchmark is only worth its figures if its simulator is independent, and true to life."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.blame.simulator.calendar import DAY
from benchmarks.blame.simulator.deployment import DATABASE
from benchmarks.blame.simulator.faults import Kind
from benchmarks.blame.simulator.world import Scenario, World
from benchmarks.blame.trial import PRODUCT, play
from tests.support.recordings import SCENARIOS, recording

ROOT = Path(__file__).parents[2]
SMALL = Scenario(seed=1, jobs=50, history_days=3, calm_days=0, fault_days=1, faults_per_day=4)
BUSY = Scenario(seed=1, jobs=200, history_days=1, calm_days=0, fault_days=6, faults_per_day=20)


def lived(scenario):
    world = World(scenario)
    world.run_until(scenario.days * DAY)
    return world, [event for _, event in world.wire.arrivals(float("inf"))]


def facet_names(events):
    return {
        (kind["integration"], kind["jobType"], part, name)
        for event in events
        if (kind := event["job"].get("facets", {}).get("jobType"))
        for part in ("job", "run")
        for name in event[part].get("facets", {})
    }


@pytest.fixture(scope="module")
def busy():
    return lived(BUSY)


def test_the_simulator_imports_nothing_of_the_product():
    script = "import sys, benchmarks.blame.simulator.world; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "simpy" in loaded
    assert {"collector", "monitors", "lineage", "sql"}.isdisjoint(loaded)


def test_a_seed_always_gives_the_same_events():
    assert lived(SMALL)[1] == lived(SMALL)[1]


def test_every_kind_of_fault_strikes_and_every_table_recovers(busy):
    world, _ = busy
    assert {each.kind for each in world.faults if each.struck_at} == set(Kind)
    assert [each for each in world.deployment.tables if world.ledger.blames(each)] == []


def test_it_sends_no_facet_that_real_producers_do_not(busy):
    real = [event for name in SCENARIOS for event in recording(name)]
    assert facet_names(busy[1]) <= facet_names(real)


def test_hopwatch_names_the_roots_of_a_day_of_faults_where_the_baselines_do_not(postgres, tmp_path):
    scores = play(SMALL, postgres.new_database(DATABASE), tmp_path / "store.db", tick=300)
    product = scores.pop(PRODUCT)
    assert product.mistakes == []
    assert product.counts["exact"] > max(each.counts["exact"] for each in scores.values())
