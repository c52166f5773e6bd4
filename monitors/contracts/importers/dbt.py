"""Drafts a contract's tables from the models, seeds, snapshots and sources in dbt's property files."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from monitors.contracts.contract import Node
from monitors.contracts.importers.dbt_tests import (
    Locate,
    NotConvertibleError,
    config_of,
    read_test,
    rules_for,
)
from monitors.contracts.importers.draft import TableDraft, types_of
from sql.errors import InputError

_CALL = re.compile(r"\s*(?:\{\{)?\s*(ref|source)\s*\((.*)\)\s*(?:\}\})?\s*", re.DOTALL)
_VERSION = re.compile(r",\s*v(?:ersion)?\s*=\s*['\"]?([\w.]+)['\"]?")
# The rules that a property can state as a flag.
FLAGS = {"nullValues": "required", "duplicateValues": "unique"}
CONSTRAINTS = {"not_null": ("required",), "unique": ("unique",), "primary_key": ("required", "unique")}
UNITS = {"minute": "m", "hour": "h", "day": "d"}


@dataclass(frozen=True)
class Resource:
    """A model, seed, snapshot or table of a source."""

    name: str
    source: str | None
    # Its name in the warehouse.
    table: str
    entry: Node
    # What a source says for all its tables.
    inherited: Node

    @property
    def label(self) -> str:
        return f"{self.source}.{self.name}" if self.source else self.name

    def setting(self, key: str) -> Any:
        """The table's own setting outranks its source's, even where it is null."""
        places = (config_of(self.entry), self.entry, config_of(self.inherited), self.inherited)
        return next((place[key] for place in places if key in place), None)


def draft_from_dbt(files: Mapping[str, bytes], select: Sequence[str], schema: str | None) -> list[TableDraft]:
    known = _read_resources(files, schema)
    for wanted in select:
        if not any(wanted in (resource.name, resource.label, resource.source) for resource in known):
            names = ", ".join(sorted(resource.label for resource in known)[:30]) + ", ..." * (len(known) > 30)
            raise InputError(f"Nothing is named {wanted}. Choose from: {names}.")
    chosen = [
        resource
        for resource in known
        if not select or {resource.name, resource.label, resource.source} & set(select)
    ]
    uses = Counter(resource.name for resource in chosen)
    return [
        _draft(
            resource,
            resource.label.replace(".", "_") if uses[resource.name] > 1 else resource.name,
            known,
            schema,
        )
        for resource in chosen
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
    columns = _named(entry, "columns")
    for column in columns:
        data_type = column.get("data_type")
        draft.column(column["name"].strip('"`')).update(
            types_of(data_type and str(data_type)), description=_prose(column.get("description"))
        )
    for holder in (*columns, entry):
        subject = (
            None if holder is entry else f'"{holder["name"]}"' if holder.get("quote") else holder["name"]
        )
        for written in _listed(holder, "tests", "data_tests"):
            _add_test(draft, written, subject, partial(_locate, known, schema))
        for constraint in _listed(holder, "constraints"):
            _add_constraint(draft, constraint, subject)
    _add_freshness(draft, resource)
    return draft


def _add_test(draft: TableDraft, written: Any, subject: str | None, locate: Locate) -> None:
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
            rule["name"] = rule["name"] or "_".join(part for part in parts if part)
        if rule["type"] == "foreignKey":
            holder.setdefault("relationships", []).append(_relationship(rule))
        else:
            holder.setdefault("quality", []).append(rule)


def _relationship(rule: Node) -> Node:
    """ODCS gives a relationship no severity and no description, so they are custom properties."""
    more = {"severity": rule["severity"] != "error" and rule["severity"], "description": rule["description"]}
    custom = [{"property": key, "value": value} for key, value in more.items() if value]
    return {"id": rule["name"], "to": rule["to"], "customProperties": rule["customProperties"] + custom}


def _add_constraint(draft: TableDraft, constraint: Any, subject: str | None) -> None:
    written: Node = constraint if isinstance(constraint, dict) else {}
    kind = str(written.get("type"))
    columns = [subject.strip('"`')] if subject else list(map(str, _listed(written, "columns")))
    if kind not in CONSTRAINTS or not columns:
        place = ".".join((draft.name, *columns[:1]))
        draft.left_out.append(f"the {kind} constraint on {place}: write it as a rule of type sql")
        return
    for flag in CONSTRAINTS[kind]:
        if flag == "unique" and columns[1:]:
            rule = {"type": "library", "metric": "duplicateValues", "arguments": {"properties": columns}}
            draft.entry.setdefault("quality", []).append(rule | {"mustBe": 0})
        else:
            for column in columns:
                draft.column(column)[flag] = True


def _add_freshness(draft: TableDraft, resource: Resource) -> None:
    freshness, column = resource.setting("freshness"), str(resource.setting("loaded_at_field") or "")
    if not (resource.source and isinstance(freshness, dict)):
        return
    limits = replace(resource, entry={}).setting("freshness")
    merged = (limits if isinstance(limits, dict) else {}) | freshness
    limit, place = merged.get("error_after"), f"the freshness of {draft.name}"
    if not column.isidentifier() or merged.get("filter"):
        draft.left_out.append(f"{place}: an SLA needs a plain column as `loaded_at_field`, and no `filter`")
        return
    if merged.get("warn_after"):
        draft.left_out.append(f"`warn_after` in {place}: an SLA has one limit, which is `error_after`")
    if isinstance(limit, dict) and limit.get("count") and str(limit.get("period")) in UNITS:
        draft.add_latency(limit["count"], UNITS[limit["period"]], draft.column(column)["name"])


def _locate(known: list[Resource], schema: str | None, reference: str) -> tuple[str, bool]:
    table = _table_of(known, schema, reference)
    names = {
        name.lower()
        for other in known
        if other.table != table
        for name in (other.name, other.table.rpartition(".")[2])
    }
    return table, table.lower().partition(".")[0] in names


def _table_of(known: list[Resource], schema: str | None, reference: str) -> str:
    if not (call := _CALL.fullmatch(reference)):
        raise NotConvertibleError(f"`to` is {reference}, not a ref() or a source()")
    version = _VERSION.search(call[2])
    names = re.findall(r"['\"]([^'\"]+)['\"]", _VERSION.sub("", call[2]))
    if len(names) not in ((2,) if call[1] == "source" else (1, 2)):
        raise NotConvertibleError(f"the names in {reference} are not plain text")
    source = names[0] if call[1] == "source" else None
    found = next(
        (resource for resource in known if (resource.source, resource.name) == (source, names[-1])), None
    )
    if found and "{{" in found.table:
        raise NotConvertibleError(f"the place of {found.label} holds Jinja, which only dbt can render")
    if found and (not version or version[1] == str(found.entry.get("v"))):
        return found.table
    name = names[-1] + (f"_v{version[1]}".replace(".", "_") if version else "")
    return ".".join(part for part in (source or schema, name) if part)


def _prose(description: Any) -> str | None:
    """A doc() block lives in another file."""
    text = str(description or "").strip()
    return None if not text or re.fullmatch(r"\{\{.*\}\}", text) else text


def _read_resources(files: Mapping[str, bytes], schema: str | None) -> list[Resource]:
    """`schema` is where dbt builds, which only its profile knows."""
    found: list[Resource] = []
    for path, content in files.items():
        try:
            document = _load(content)
            found += _resources(document, schema) if isinstance(document, dict) else []
        except (YAMLError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(f"{path} is not a dbt property file: {' '.join(str(error).split())}") from None
    if not found:
        raise InputError(
            f"No models, sources, seeds or snapshots are described in {', '.join(files) or 'that folder'}. "
            "Give dbt's schema.yml, or a folder that holds it."
        )
    return found


class _DbtConstructor(SafeConstructor):
    """dbt reads YAML 1.1, except that `Y`, `n` and `1e3` are text, and the last of a repeated key counts."""

    def check_mapping_key(self, *_: Any) -> bool:
        return True

    def construct_yaml_bool(self, node: Any) -> Any:
        return super().construct_yaml_bool(node) if len(node.value) > 1 else node.value

    def construct_yaml_float(self, node: Any) -> Any:
        is_text = re.fullmatch(r"[^.]*|.*[eE]\d+", node.value)
        return node.value if is_text else super().construct_yaml_float(node)


_DbtConstructor.add_constructor("tag:yaml.org,2002:bool", _DbtConstructor.construct_yaml_bool)
_DbtConstructor.add_constructor("tag:yaml.org,2002:float", _DbtConstructor.construct_yaml_float)


def _load(content: bytes) -> Any:
    reader = YAML(typ="safe", pure=True)
    reader.version, reader.Constructor = (1, 1), _DbtConstructor
    return reader.load(content)


def _listed(entry: Node, *keys: str) -> list[Any]:
    for key in keys:
        if not isinstance(entry.get(key) or [], list):
            raise InputError(f"`{key}` of {entry.get('name', 'the file')} must be a list.")
    return [item for key in keys for item in entry.get(key) or []]


def _named(entry: Node, *keys: str) -> list[Node]:
    items = _listed(entry, *keys)
    if not all(isinstance(item, dict) and item.get("name") is not None for item in items):
        raise InputError(f"Each item under `{keys[0]}` of {entry.get('name', 'the file')} needs a `name`.")
    return [item | {"name": str(item["name"])} for item in items]


def _resources(document: Node, schema: str | None) -> Iterator[Resource]:
    # dbt_project.yml has these keys too, but holds settings under them.
    if "profile" in document or "config-version" in document:
        return
    for source in _named(document, "sources"):
        for table in _named(source, "tables"):
            place = f"{source.get('schema') or source['name']}.{table.get('identifier') or table['name']}"
            yield Resource(table["name"], source["name"], place, table, source)
    for entry in map(_latest_version, _named(document, "models", "seeds", "snapshots")):
        config = config_of(entry)
        suffix = f"_v{entry['v']}".replace(".", "_") if "v" in entry else ""
        # By default dbt adds a custom schema to the target's.
        built_in = config.get("target_schema") or (
            schema and "_".join(str(part) for part in (schema, config.get("schema")) if part)
        )
        name = config.get("alias") or entry["name"] + suffix
        yield Resource(entry["name"], None, f"{built_in}.{name}" if built_in else str(name), entry, {})


def _latest_version(model: Node) -> Node:
    versions = [
        version for version in _listed(model, "versions") if isinstance(version, dict) and "v" in version
    ]
    if not versions:
        return model
    newest = max(versions, key=lambda version: str(version["v"]).zfill(20))
    latest = next(
        (version for version in versions if str(version["v"]) == str(model.get("latest_version"))), newest
    )
    own = [column for column in _listed(latest, "columns") if isinstance(column, dict)]
    choice: Node = next((column for column in own if "include" in column), {"include": "all"})
    added = [column for column in own if "name" in column]
    dropped = [*_listed(choice, "exclude"), *(column["name"] for column in added)]
    kept = [
        column
        for column in _named(model, "columns")
        if column["name"] not in dropped
        and (choice["include"] in ("all", "*") or column["name"] in _listed(choice, "include"))
    ]
    has_own_tests = "tests" in latest or "data_tests" in latest
    base = model | ({"tests": None, "data_tests": None} if has_own_tests else {})
    return base | latest | {"columns": kept + added, "config": config_of(model) | config_of(latest)}
