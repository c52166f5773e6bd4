"""Tells production's runs from those of developers and CI."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

from sqlalchemy import bindparam, select

from lineage.attempts import Run
from lineage.environments import PRODUCTION
from lineage.facts import Role
from lineage.graph.conventions import environment_of_test, may_be_copy, tables_judged_with
from lineage.graph.edges import datasets_touched, jobs_touching
from lineage.graph.identity import canonical, environment_of
from lineage.names import Name
from lineage.runs.history import runs_before
from lineage.snapshot import Snapshot, cached
from lineage.timestamps import TICK
from sql.schema import nestings

# A selection that died before it named a table is compared with so many runs before it.
RUNS_COMPARED = 20

_NESTED = select(nestings.c.job_id).where(nestings.c.parent_job_id == bindparam("job_id"))


@cached
def environment_of_run(snapshot: Snapshot, run: Run) -> str:
    """By the config's rule for its job, else by where it builds."""
    rules = snapshot.settings.environments
    if rule := rules.rule_for_run(run.job, (), ()):
        return rule.environment
    if run.traits.selects_children:
        return _of_children(snapshot, run) or _of_earlier_runs(snapshot, run)
    if not run.traits.is_selectable:
        return rules.of_shape(run.job, run.outputs, run.inputs)
    if own := _of_tables(snapshot, run):
        return own
    # A test of a shared source belongs to whoever ran it.
    parent = run.parent
    return environment_of_run(snapshot, parent) if parent and parent.traits.selects_children else PRODUCTION


def is_production_run(snapshot: Snapshot, run: Run) -> bool:
    return environment_of_run(snapshot, run) == PRODUCTION


def production_runs(snapshot: Snapshot, job_id: int, at: datetime) -> Iterator[Run]:
    """The job's runs, newest first, without developers' runs of it."""
    return (run for run in runs_before(snapshot, job_id, at) if not is_development_run(snapshot, run))


def is_development_run(snapshot: Snapshot, run: Run) -> bool:
    """Whether it is a developer's run of a job that also runs in production, which it must not displace."""
    return not is_production_run(snapshot, run) and (
        _builds_production(snapshot, run.job_id)
        if run.traits.selects_children
        else _touches_production(snapshot, run.job_id, Role.TESTS if run.traits.is_test else Role.WRITES)
    )


def builds_elsewhere(snapshot: Snapshot, job_id: int) -> bool:
    """Whether the job writes tables, and none of them is production's."""
    written = datasets_touched(snapshot, job_id, Role.WRITES)
    return bool(written) and not _touches_production(snapshot, job_id, Role.WRITES)


def jobs_judged_with(snapshot: Snapshot, job_id: int) -> set[int]:
    """Those whose environment may change when this one first runs."""
    written = datasets_touched(snapshot, job_id, Role.WRITES)
    tables = (table for dataset in written for table in tables_judged_with(snapshot, dataset))
    return {
        other
        for table in tables
        for other in jobs_touching(snapshot, canonical(snapshot, table), Role.WRITES)
    }


def _touches_production(snapshot: Snapshot, job_id: int, role: Role) -> bool:
    return any(
        environment_of(snapshot, dataset) == PRODUCTION
        for dataset in datasets_touched(snapshot, job_id, role)
    )


@cached
def _builds_production(snapshot: Snapshot, job_id: int) -> bool:
    nested = snapshot.connection.scalars(_NESTED, {"job_id": job_id}).all()
    return any(_touches_production(snapshot, child, Role.WRITES) for child in nested)


def _of_tables(snapshot: Snapshot, node: Run) -> str | None:
    """None if it names no table but shared ones."""
    rules, target = snapshot.settings.environments, node.spec.environment
    presumed = node.latest(lambda event: event.spec.presumed_output)
    if written := [ref.dataset for ref in node.outputs] or ([presumed] if presumed else []):
        places = [_of_table(snapshot, table, target) for table in written]
        return PRODUCTION if PRODUCTION in places else places[0]
    read = (_of_table(snapshot, ref.dataset, target) for ref in node.inputs)
    if place := next((place for place in read if place != PRODUCTION), None):
        return place
    if (home := node.spec.home) is None:
        return None
    if rules.has_rule_for(home):
        return rules.of_dataset(home)
    return environment_of_test(snapshot, home, target, [ref.dataset for ref in node.inputs])


def _of_table(snapshot: Snapshot, table: Name, target: str | None) -> str:
    """Spares the store a query for each of production's thousand models."""
    if snapshot.settings.environments.rules or may_be_copy(table, target):
        return environment_of(snapshot, canonical(snapshot, table))
    return PRODUCTION


@cached
def _of_children(snapshot: Snapshot, selection: Run) -> str | None:
    """By the majority, because a snapshot or a package may build into one schema from every target."""
    places = Counter(filter(None, (_of_tables(snapshot, child) for child in selection.children)))
    return max(sorted(places), key=lambda place: (places[place], place != PRODUCTION), default=None)


def _of_earlier_runs(snapshot: Snapshot, selection: Run) -> str:
    """Production, unless those that were started the same way have all been somebody else's."""

    def origin(run: Run) -> tuple[object, ...]:
        link = run.parent_link
        return link and link.detail.parent, run.spec.handle.get("profile"), run.spec.environment

    found = PRODUCTION
    for run in islice(runs_before(snapshot, selection.job_id, selection.started_at - TICK), RUNS_COMPARED):
        if origin(run) == origin(selection) and (place := _of_children(snapshot, run)):
            if place == PRODUCTION:
                return place
            found = place
    return found
