"""Drafts a table from each of dbt's resources."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from monitors.contracts.importing.dbt_schema import Resource, listed, named, read_resources
from monitors.contracts.importing.dbt_tests import NotConvertibleError, read_test, rules_for
from monitors.contracts.importing.draft import Entry, TableDraft, types_of
from sql.errors import InputError

_CALL = re.compile(r"\s*(?:\{\{)?\s*(ref|source)\s*\((.*)\)\s*(?:\}\})?\s*", re.DOTALL)
_VERSION = re.compile(r",\s*v(?:ersion)?\s*=\s*['\"]?([\w.]+)['\"]?")
# The rules that a property can state as a flag.
FLAGS = {"nullValues": "required", "duplicateValues": "unique"}
CONSTRAINTS = {"not_null": ("required",), "unique": ("unique",), "primary_key": ("required", "unique")}
UNITS = {"minute": "m", "hour": "h", "day": "d"}


def draft_from_dbt(files: Mapping[str, bytes], select: Sequence[str], schema: str | None) -> list[TableDraft]:
    known = read_resources(files, schema)
    for wanted in select:
        if not any(wanted in (each.name, each.label, each.source) for each in known):
            names = ", ".join(sorted(each.label for each in known)[:30])
            raise InputError(f"Nothing is named {wanted}. Choose from: {names}.")
    chosen = [each for each in known if not select or {each.name, each.label, each.source} & set(select)]
    uses = Counter(each.name for each in chosen)
    return [
        _draft(each, each.label.replace(".", "_") if uses[each.name] > 1 else each.name, known, schema)
        for each in chosen
    ]


def _draft(resource: Resource, name: str, known: list[Resource], schema: str | None) -> TableDraft:
    entry, meta = resource.entry, resource.setting("meta")
    owner = meta.get("owner") if isinstance(meta, dict) else None
    draft = TableDraft(
        {"name": name, "physicalName": resource.table, "description": _prose(entry.get("description"))},
        owner if isinstance(owner, str) else None,
    )
    if "{{" in resource.table:
        draft.entry["physicalName"] = resource.name
        draft.left_out.append(f"the place of {name}: {resource.table} holds Jinja; set its physicalName")
    is_ephemeral = resource.setting("materialized") == "ephemeral"
    if is_ephemeral or resource.setting("enabled") is False:
        draft.left_out.append(f"{name}: it is {'ephemeral' if is_ephemeral else 'disabled'}, so has no table")
        draft.entry = {}
        return draft
    columns = named(entry, "columns")
    for column in columns:
        data_type = column.get("data_type")
        draft.column(column["name"].strip('"`')).update(
            types_of(data_type and str(data_type)), description=_prose(column.get("description"))
        )
    for holder in (*columns, entry):
        subject = (
            None if holder is entry else f'"{holder["name"]}"' if holder.get("quote") else holder["name"]
        )
        for written in listed(holder, "tests", "data_tests"):
            _add_test(draft, written, subject, partial(_locate, known, schema))
        for constraint in listed(holder, "constraints"):
            _add_constraint(draft, constraint, subject)
    _add_freshness(draft, resource)
    return draft


def _add_test(draft: TableDraft, written: Any, subject: str | None, locate: partial[str]) -> None:
    kind = "a test"
    try:
        test = read_test(written, subject)
        kind, subject = test.kind, test.subject
        rules = rules_for(test, locate)
    except NotConvertibleError as reason:
        draft.left_out.append(f"{kind} on {draft.name}{f'.{subject}' if subject else ''}: {reason}")
        return
    holder = draft.column(test.column) if test.column else draft.entry
    for rule in rules:
        says_more = rule["severity"] != "error" or any(
            map(rule.get, ("name", "description", "customProperties"))
        )
        if rule.get("metric") in FLAGS and not says_more:
            holder[FLAGS[rule["metric"]]] = True
            continue
        if rule["type"] != "library":
            # They would all be named for their type.
            parts = (kind.rpartition(".")[2], draft.name, test.column, len(rules) > 1 and rule["severity"])
            rule["name"] = rule["name"] or "_".join(each for each in parts if each)
        holder.setdefault("quality", []).append(rule)


def _add_constraint(draft: TableDraft, constraint: Any, subject: str | None) -> None:
    written: Entry = constraint if isinstance(constraint, dict) else {}
    kind = str(written.get("type"))
    columns = [subject.strip('"`')] if subject else list(map(str, listed(written, "columns")))
    if kind not in CONSTRAINTS or not columns:
        place = ".".join((draft.name, *columns[:1]))
        draft.left_out.append(f"the {kind} constraint on {place}: write it as a rule of type sql")
        return
    for flag in CONSTRAINTS[kind]:
        if flag == "unique" and columns[1:]:
            rule = {"type": "library", "metric": "duplicateValues", "arguments": {"properties": columns}}
            draft.entry.setdefault("quality", []).append(rule | {"mustBe": 0})
        else:
            for each in columns:
                draft.column(each)[flag] = True


def _add_freshness(draft: TableDraft, resource: Resource) -> None:
    freshness, column = resource.setting("freshness"), str(resource.setting("loaded_at_field") or "")
    if not (resource.source and isinstance(freshness, dict)):
        return
    limits = Resource(resource.name, resource.source, resource.table, {}, resource.inherited).setting(
        "freshness"
    )
    merged = (limits if isinstance(limits, dict) else {}) | freshness
    limit, place = merged.get("error_after"), f"the freshness of {draft.name}"
    if not column.isidentifier() or merged.get("filter"):
        draft.left_out.append(f"{place}: an SLA needs a plain column as `loaded_at_field`, and no `filter`")
        return
    if merged.get("warn_after"):
        draft.left_out.append(f"`warn_after` in {place}: an SLA has one limit, which is `error_after`")
    if isinstance(limit, dict) and limit.get("count") and str(limit.get("period")) in UNITS:
        element = f"{draft.name}.{draft.column(column)['name']}"
        draft.slas.append(
            {
                "property": "latency",
                "value": limit["count"],
                "unit": UNITS[limit["period"]],
                "element": element,
            }
        )


def _locate(known: list[Resource], schema: str | None, reference: str) -> str:
    if not (call := _CALL.fullmatch(reference)):
        raise NotConvertibleError(f"`to` is {reference}, not a ref() or a source()")
    version = _VERSION.search(call[2])
    names = re.findall(r"['\"]([^'\"]+)['\"]", _VERSION.sub("", call[2]))
    if len(names) not in ((2,) if call[1] == "source" else (1, 2)):
        raise NotConvertibleError(f"the names in {reference} are not plain text")
    source = names[0] if call[1] == "source" else None
    found = next((each for each in known if (each.source, each.name) == (source, names[-1])), None)
    if found and "{{" in found.table:
        raise NotConvertibleError(f"the place of {found.label} holds Jinja, which only dbt can render")
    if found and (not version or version[1] == str(found.entry.get("v"))):
        return found.table
    name = names[-1] + (f"_v{version[1]}".replace(".", "_") if version else "")
    return ".".join(each for each in (source or schema, name) if each)


def _prose(description: Any) -> str | None:
    """A doc() block lives in another file."""
    text = str(description or "").strip()
    return None if not text or re.fullmatch(r"\{\{.*\}\}", text) else text
