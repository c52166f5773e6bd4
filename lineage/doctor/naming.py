"""Names that split the graph, and names in the config that match nothing."""

from collections.abc import Iterator

from sqlalchemy import select

from lineage.doctor.advice import Advice, as_yaml, quoted, some_of
from lineage.doctor.near_names import near_pairs
from lineage.identity import datasets_declared_by, ending_with, shown, spellings
from lineage.names import Name, name_parts
from lineage.platforms import normal_name
from lineage.view import View
from sql.schema import jobs


def split_names(view: View) -> Iterator[Advice]:
    by_namespaces: dict[tuple[str, str], list[str]] = {}
    for one, two in sorted(near_pairs(view)):
        if one.namespace != two.namespace and normal_name(Name(two.namespace, one.name)) == normal_name(two):
            by_namespaces.setdefault((one.namespace, two.namespace), []).append(two.name)
        else:
            message = f"{one} and {two} look like one dataset, so the graph may be split there."
            yield Advice(
                "near_identical_names",
                message,
                "If they are, add this alias.",
                _alias(as_yaml(one), as_yaml(two)),
            )
    for (source, target), names in by_namespaces.items():
        message = f"{source} and {target} both have {some_of(names)}, so the graph may be split there."
        fix = (
            "If they are one warehouse, add this alias. If one is not production, add it under environments."
        )
        yield Advice("near_identical_names", message, fix, _alias(quoted(source), quoted(target)))


def unmatched_names(view: View) -> Iterator[Advice]:
    for declared in view.settings.datasets:
        if any(spellings(view, each) for each in datasets_declared_by(view, declared)):
            continue
        message = (
            f"The config's table {declared.table} matches no dataset in any event, so no job is tied to it."
        )
        near = [
            shown(view, each)
            for each in sorted(
                ending_with(view, declared.table) or ending_with(view, name_parts(declared.table)[-1])
            )
        ]
        if near and declared.name:
            fix = (
                f"Events name {some_of([str(each) for each in near])}. Correct the table or the warehouse's "
                "namespace, or add this alias."
            )
            yield Advice("unmatched_table", message, fix, _alias(as_yaml(declared.name), as_yaml(near[0])))
        else:
            yield Advice(
                "unmatched_table",
                message,
                "Check its spelling. If no pipeline reports on it, nothing is wrong.",
            )
    known = set(
        view.connection.scalars(
            select(jobs.c.name_key).where(jobs.c.name_key.in_([job.key for job in view.settings.jobs]))
        )
    )
    for job in (job for job in view.settings.jobs if job.key not in known):
        yield Advice(
            "unmatched_job",
            f"The config's job {job} has never sent an event.",
            "Compare its name with `hopwatch jobs`.",
        )


def _alias(source: str, target: str) -> str:
    return f"aliases:\n  - from: {source}\n    to: {target}"
