"""Datasets that go by two names, and names in the config that match nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from sqlalchemy import select

from lineage.doctor.advice import NAMES_LISTED, Advice, alias
from lineage.explore.similar_names import similar_pairs
from lineage.graph.declared_edges import tables_named
from lineage.graph.identity import datasets_declared_by, ending_with, shown, spellings
from lineage.graph.projects import definition_of, deployed_projects
from lineage.names import Name, name_parts, normal_name
from lineage.snapshot import Snapshot
from lineage.status.table import rows_among
from lineage.text import listed
from sql.schema import jobs


def split_names(snapshot: Snapshot) -> Iterator[Advice]:
    by_namespaces: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one, two in similar_pairs(snapshot):
        if one.namespace != two.namespace and normal_name(Name(two.namespace, one.name)) == normal_name(two):
            by_namespaces[one.namespace, two.namespace].append(two.name)
        else:
            message = f"{one} and {two} look like one dataset, so the graph may be split there."
            yield Advice("near_identical_names", message, "If they are, add this alias.", alias(one, two))
    for (source, target), names in by_namespaces.items():
        message = (
            f"{source} and {target} both have {listed(names, NAMES_LISTED)}, so the graph may be split there."
        )
        fix = (
            "If they are one warehouse, add this alias. If one is not production, add it under environments."
        )
        yield Advice("near_identical_names", message, fix, alias(source, target))


def unmatched_tables(snapshot: Snapshot) -> Iterator[Advice]:
    # A project's source is spelt right, though no model may read it.
    sources = {
        Name(deployed.home.namespace, source.table.lower())
        for deployed in deployed_projects(snapshot)
        for source in definition_of(snapshot, deployed).project.sources
    }
    for declared in snapshot.settings.datasets:
        if declared.name and Name(declared.name.namespace, declared.name.name.lower()) in sources:
            continue
        if any(spellings(snapshot, dataset) for dataset in datasets_declared_by(snapshot, declared)):
            continue
        table = declared.table
        message = f"The config's table {table} matches no dataset in any event, so no job is tied to it."
        similar = ending_with(snapshot, table) or ending_with(snapshot, name_parts(table)[-1])
        near = [shown(snapshot, dataset) for dataset in sorted(similar)]
        if near and declared.name:
            names = listed([str(name) for name in near], NAMES_LISTED)
            fix = f"Events name {names}. Correct the table or the warehouse's namespace, or add this alias."
            yield Advice("unmatched_table", message, fix, alias(declared.name, near[0]))
        else:
            fix = "Check its spelling. If no pipeline reports on it, nothing is wrong."
            yield Advice("unmatched_table", message, fix)


def unmatched_jobs(snapshot: Snapshot) -> Iterator[Advice]:
    declared, key = snapshot.settings.jobs, jobs.c.name_key
    known = {row.name_key for row in rows_among(snapshot, select(key), key, (job.key for job in declared))}
    for job in declared:
        if job.key not in known:
            message = f"The config's job {job} has never sent an event."
            yield Advice("unmatched_job", message, "Compare its name with `hopwatch jobs`.")


def unmatched_job_tables(snapshot: Snapshot) -> Iterator[Advice]:
    entries = [entry for entries in snapshot.settings.job_tables.values() for entry in entries]
    mentions = Counter(entry.table.lower() for entry in entries)
    for entry in entries:
        found = [str(shown(snapshot, table)) for table in tables_named(snapshot, entry.table)]
        what = f"The config's table {entry.table}, of the job {entry.job.name},"
        if len(found) > 1:
            message = f"{what} may be {listed(found, NAMES_LISTED)}, so it is tied to none of them."
            fix = "Give more of its name. If they are one table, add an alias."
            yield Advice("unmatched_table", message, fix)
        elif not found and mentions[entry.table.lower()] == 1:
            fix = "Check its spelling. If no other pipeline reports on it, nothing is wrong."
            yield Advice("unmatched_table", f"{what} matches no dataset in any event.", fix)
