"""Tells a developer's or CI's tables without any config, by where the same definitions are built.

A name such as `dbt_alex` or `dev` proves nothing alone: some productions are called that. It counts once the
same node is also built in a place without such a name, unless only the place so named is built on a schedule.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, pairwise

import msgspec
from sqlalchemy import bindparam, func, select

from lineage.attempts import Run
from lineage.environments import CI, PRODUCTION, conventional_names, is_pull_request
from lineage.facts import JobSpec, Role
from lineage.names import Name, leaf_key, normal_name
from lineage.runs.history import latest_run, runs_before
from lineage.snapshot import Snapshot, cached
from sql.schema import datasets, edges, shapes

# Production may itself have moved, so a place that has been left behind for this long is no evidence.
ABANDONED_AFTER = timedelta(days=35)
# A node's target is read from so many of its latest specs.
SPECS_READ = 10
# With this share of its tables built elsewhere too, a schema's new tables are a developer's as well.
COPIED_SHARE = 0.25
# Whether a build is scheduled is read from so many of its first nodes, and so many runs of each.
NODES_READ, RUNS_READ = 3, 16
# A schedule shows in this many gaps between starts that equal two others, to within the jitter.
LEAST_REGULAR_GAPS, MOST_JITTER = 4, timedelta(minutes=5)

_IS_WRITTEN = (edges.c.role == Role.WRITES.value) & (edges.c.first_seen <= bindparam("at"))
_SPECS = (
    select(shapes.c.body, shapes.c.job_id, edges.c.last_seen)
    .join(edges, edges.c.job_id == shapes.c.job_id)
    .where(edges.c.dataset_key == bindparam("key"), _IS_WRITTEN, shapes.c.first_seen <= bindparam("at"))
    .where(shapes.c.body.contains('"node_id":'))
    .order_by(shapes.c.last_seen.desc(), shapes.c.shape_key)
    .limit(SPECS_READ)
)
_WRITTEN = (
    select(datasets.c.namespace, datasets.c.name)
    .join(edges, edges.c.dataset_key == datasets.c.dataset_key)
    .where(_IS_WRITTEN)
    .distinct()
)
_NAMESAKES = _WRITTEN.where(datasets.c.leaf_key == bindparam("key"))
_mate = datasets.alias("mate").c
# With the tables of the same name elsewhere, so that a schema without copies costs one query.
_SCHEMA_AND_NAMESAKES = _WRITTEN.where(
    datasets.c.leaf_key.in_(
        select(_mate.leaf_key).where(func.lower(_mate.name).like(bindparam("pattern"), escape="/"))
    )
)
_SPEC = msgspec.json.Decoder(JobSpec)


@dataclass(frozen=True)
class Built:
    """The node that builds a table."""

    node_id: str | None
    # What the name of its target suggests.
    target: str | None
    last_seen: datetime
    job_ids: frozenset[int]


def conventional_environment(snapshot: Snapshot, dataset: Name) -> str:
    built = _built(snapshot, dataset)
    if built is None:
        return PRODUCTION
    marks = _marks(dataset, built.target)
    if marks and any(_is_copy_of(snapshot, dataset, other) for other in namesakes(snapshot, dataset)):
        return _named(marks)
    return _of_schema(snapshot, dataset, built.target)


def environment_of_test(snapshot: Snapshot, home: Name, target: str | None, tested: list[Name]) -> str | None:
    """By the schema that its run builds into. None if only that schema's name suggests anything."""
    marks = _marks(home, target)
    if (found := _of_schema(snapshot, home, target)) != PRODUCTION or not marks:
        return found
    # The model may never have been built there: this very run may have passed it over.
    names = conventional_names(home).keys()
    is_copy = any(
        conventional_names(other).keys() < names and _built(snapshot, other)
        for table in tested
        if _schema_of(table) == _schema_of(home) and _built(snapshot, table) is None
        for other in namesakes(snapshot, table)
    )
    return _named(marks) if is_copy else None


def _of_schema(snapshot: Snapshot, table: Name, target: str | None) -> str:
    """Of the schema that holds the table, which need not exist."""
    marks = _marks(table, target)
    if marks and is_pull_request(table):
        return CI
    return _named(marks) if marks and _holds_copies(snapshot, _schema_of(table)) else PRODUCTION


def may_be_copy(dataset: Name, target: str | None) -> bool:
    """Asks the store nothing."""
    return bool(_marks(dataset, target))


def tables_judged_with(snapshot: Snapshot, dataset: Name) -> list[Name]:
    """Those whose environment may change when this one is first built."""
    if _built(snapshot, dataset) is None:
        return []
    copies = (
        other
        for other in namesakes(snapshot, dataset)
        if (built := _built(snapshot, other)) and _marks(other, built.target)
    )
    own = _schema_of(dataset)
    # One more copy says nothing of the schemas that hold the others.
    schemas = {
        _schema_of(copy) for copy in copies if _schema_of(copy) == own or _is_copy_of(snapshot, copy, dataset)
    }
    return [table for schema in sorted(schemas) for table in _tables_in(snapshot, schema)]


@cached
def namesakes(snapshot: Snapshot, dataset: Name) -> list[Name]:
    rows = snapshot.connection.execute(_NAMESAKES, {"key": leaf_key(dataset.name), "at": snapshot.at})
    return sorted({normal_name(Name(*row)) for row in rows})


def _marks(dataset: Name, target: str | None) -> dict[int, str]:
    """What suggests another environment than production: its schema, its database, and its target at -1."""
    if target == PRODUCTION:
        return {}
    return conventional_names(dataset) | ({-1: target} if target else {})


def _named(marks: dict[int, str]) -> str:
    return CI if CI in marks.values() else marks[max(marks)]


def _is_copy_of(snapshot: Snapshot, dataset: Name, other: Name) -> bool:
    own, theirs = _built(snapshot, dataset), _built(snapshot, other)
    if own is None or theirs is None or own.node_id != theirs.node_id:
        return False
    if theirs.last_seen < own.last_seen - ABANDONED_AFTER:
        return False
    # A target that is not reported may be called anything.
    own_marks = _marks(dataset, own.target if theirs.target else None)
    if not _marks(other, theirs.target if own.target else None).keys() < own_marks.keys():
        return False
    # Production may be `dbt_acme` while a developer builds in `alex`.
    return (
        theirs.target == PRODUCTION or not _is_scheduled(snapshot, dataset) or _is_scheduled(snapshot, other)
    )


def _is_scheduled(snapshot: Snapshot, table: Name) -> bool:
    """By all that its last build made in its schema, since the table itself may be new."""
    built = _built(snapshot, table)
    runs = (latest_run(snapshot, job_id, snapshot.at) for job_id in sorted(built.job_ids if built else ()))
    return any(
        _builds_on_schedule(snapshot, run.parent, _schema_of(table))
        if run.parent
        else _runs_on_schedule(snapshot, run.job_id)
        for run in filter(None, runs)
    )


@cached
def _builds_on_schedule(snapshot: Snapshot, selection: Run, schema: Name) -> bool:
    def builds_there(node: Run) -> bool:
        tables = (
            node.latest(lambda event: event.spec.presumed_output),
            *(ref.dataset for ref in node.outputs),
        )
        return schema in map(_schema_of, filter(None, tables))

    nodes = islice(filter(builds_there, selection.children), NODES_READ)
    return any(_runs_on_schedule(snapshot, node.job_id) for node in nodes)


def _runs_on_schedule(snapshot: Snapshot, job_id: int) -> bool:
    """Whether another job has lately started it, or most of its runs have begun at regular times."""
    known: dict[int, bool] = snapshot.lasting.setdefault(_runs_on_schedule, {})
    if job_id not in known:
        parents = (run.parent for run in islice(runs_before(snapshot, job_id, snapshot.at), RUNS_READ))
        selections = list(filter(None, parents))
        starts = sorted({selection.started_at for selection in selections})
        gaps = [later - earlier for earlier, later in pairwise(starts)]
        regular = sum(
            sum(abs(gap - other) <= min(gap / 50, MOST_JITTER) for other in gaps) > 2 for gap in gaps
        )
        is_nested = any(selection.parent_link for selection in selections)
        known[job_id] = is_nested or regular >= max(LEAST_REGULAR_GAPS, len(gaps) / 2)
    return known[job_id]


@cached
def _holds_copies(snapshot: Snapshot, schema: Name) -> bool:
    tables, by_leaf = _tables_in(snapshot, schema), _by_leaf(snapshot, schema)
    wanted = COPIED_SHARE * len(tables)
    for table in tables:
        marks = conventional_names(table).keys()
        # Copies in other developers' schemas are many, and are ruled out by their names.
        others = (
            other
            for other in by_leaf[leaf_key(table.name)]
            if other != table and (not marks or conventional_names(other).keys() < marks)
        )
        wanted -= any(_is_copy_of(snapshot, table, other) for other in others)
        if wanted <= 0:
            return True
    return False


def _tables_in(snapshot: Snapshot, schema: Name) -> list[Name]:
    return [
        table
        for tables in _by_leaf(snapshot, schema).values()
        for table in tables
        if _schema_of(table) == schema
    ]


@cached
def _by_leaf(snapshot: Snapshot, schema: Name) -> dict[int, list[Name]]:
    pattern = "".join(f"/{letter}" if letter in "/%_" else letter for letter in schema.name) + ".%"
    rows = snapshot.connection.execute(_SCHEMA_AND_NAMESAKES, {"pattern": pattern, "at": snapshot.at})
    found: dict[int, list[Name]] = {}
    for table in sorted({normal_name(Name(*row)) for row in rows}):
        found.setdefault(leaf_key(table.name), []).append(table)
    return found


def _schema_of(table: Name) -> Name:
    normal = normal_name(table)
    return Name(normal.namespace, normal.name.rpartition(".")[0].lower())


def _built(snapshot: Snapshot, dataset: Name) -> Built | None:
    known: dict[Name, Built | None] = snapshot.lasting.setdefault(Built, {})
    if dataset not in known:
        asked = {"key": normal_name(dataset).key, "at": snapshot.at}
        rows = snapshot.connection.execute(_SPECS, asked).all()
        specs = [_SPEC.decode(row.body) for row in rows]
        targets = [spec.environment for spec in specs if spec.environment]
        # One build of a table under production's target outweighs those under any other name.
        target = PRODUCTION if PRODUCTION in targets else next(iter(targets), None)
        last_seen = min(snapshot.at, max((row.last_seen for row in rows), default=snapshot.at))
        job_ids = frozenset(row.job_id for row in rows)
        known[dataset] = Built(specs[0].node_id, target, last_seen, job_ids) if specs else None
    return known[dataset]
