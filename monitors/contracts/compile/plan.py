"""Gathers a contract's rules, names them, and gives each a check or the reason why it has none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import accumulate

from pydantic import TypeAdapter, ValidationError

from lineage.text import shorten
from lineage.timestamps import format_duration
from lineage.timetables import Cron
from monitors.checks.base import Check, InvalidRule
from monitors.checks.periods import BUILT_IN
from monitors.checks.templates import HOLE, PARAMETER
from monitors.config.check_types import AnyCheck
from monitors.config.sections import DatasetConfig
from monitors.contracts.compile.airflow_dq import Converted
from monitors.contracts.compile.classification import classified_columns
from monitors.contracts.compile.draft import (
    SEVERITIES,
    ContractTable,
    MistakeError,
    RuleDraft,
    Settings,
    UnsupportedError,
    mistaken,
    only_table,
    physical_name,
    tables_of,
)
from monitors.contracts.compile.quality import quality_drafts
from monitors.contracts.compile.schema import RULE_KEYS, relationship_drafts, structure_drafts
from monitors.contracts.compile.service_levels import sla_drafts, time_column
from monitors.contracts.contract import (
    ContractRule,
    Diagnostic,
    Node,
    TablePlan,
    custom_of,
    entries,
    has_error,
    nodes,
)
from monitors.validation import Location, misspelling_of, reason_of
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.standard import require_query

# The custom properties that set a dataset's own keys.
SETTINGS = ("timezone", "every", "runbook", "owner")
_CHECK: TypeAdapter[Check] = TypeAdapter(AnyCheck)

SQL_KEYS = ("query", "where", "invalid_when", "against_where", "baseline_where")

UNLISTED = ("type", "name", "severity", "allow_empty", "one_value", "min_baseline", "parameters", "optional")

_AROUND_RULES = ("schema", "properties", "items", "map", "key", "value")
_LISTS_OF_RULES = ("quality", "relationships", "slaProperties", "logicalTypeOptions")


@dataclass
class Plan:
    rules: list[ContractRule] = field(default_factory=list)
    tables: dict[str, TablePlan] = field(default_factory=dict)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    # False if it has an error that no check stands for.
    is_usable: bool = True


def rule_at(location: Location) -> Location | None:
    """The place of the rule that a location is in. An error there concerns no other rule."""
    for index, step in enumerate(location):
        if isinstance(step, str) and step not in _AROUND_RULES:
            holders = (*RULE_KEYS, "logicalType") if index else ("quality", "slaProperties")
            is_rule = misspelling_of(step, holders, 0.82) is not None
            return location[: index + 1 + (step in _LISTS_OF_RULES)] if is_rule else None
    return None


def plan_of(converted: Converted, line_at: Callable[[Location], int], errors: Sequence[Diagnostic]) -> Plan:
    """`errors` are those of the document's shape."""
    document = converted.document
    plan, tables = Plan(), tables_of(document)
    drafts = _without_replaced([converted.adapt(draft) for draft in _drafts(document, tables)])
    drafts = _with_errors(drafts, errors, tables)
    for table in tables:
        settings = _table_settings(table, document, drafts, plan.diagnostics)
        # Several objects may describe one table.
        alike = (other for other in tables if other.physical == table.physical)
        settings["masked_columns"] = tuple(name for other in alike for name in classified_columns(other))
        plan.tables.setdefault(table.physical, TablePlan(table.physical, settings))
    plan.is_usable = not has_error(plan.diagnostics) and all(rule_at(place) for place, _, _ in errors)
    for draft, name in zip(drafts, _names(drafts), strict=True):
        found: list[Diagnostic] = []
        check, reason = _compiled(draft, name, document, found)
        # Those of its shape have been reported.
        plan.diagnostics += [] if draft.is_malformed else [*found, *_schedule_errors(draft)]
        is_invalid = isinstance(check, InvalidRule)
        shown_on = draft.table or (tables[0] if is_invalid and tables else None)
        home = shown_on.physical if shown_on else None
        if check and home:
            plan.tables[home].checks.append(check)
        plan.is_usable &= bool(home) or not is_invalid
        line, is_enforced = line_at(draft.location), check is not None and not is_invalid
        kinds = (check.type, check.severity) if check and is_enforced else (None, None)
        plan.rules.append(
            ContractRule(
                name, home, draft.column, draft.origin, draft.kind, line, is_enforced, reason, *kinds
            )
        )
    return plan


def _with_errors(
    drafts: list[RuleDraft], errors: Sequence[Diagnostic], tables: list[ContractTable]
) -> list[RuleDraft]:
    """A rule whose shape is wrong is not built. One that is too wrong to be found gets a draft here."""
    reasons = {place: message for location, _, message in reversed(errors) if (place := rule_at(location))}
    drafts = [
        replace(draft, build=mistaken(reasons[draft.location]), is_malformed=True)
        if draft.location in reasons
        else draft
        for draft in drafts
    ]
    for place in sorted(reasons.keys() - {draft.location for draft in drafts}, key=str):
        table = tables[int(place[1])] if place[0] == "schema" else None
        holder = dict(entries(table.node, "properties")) if table and place[2] == "properties" else {}
        column = physical_name(holder[int(place[3])]) if holder else None
        kind = next(step for step in reversed(place) if isinstance(step, str))
        drafts.append(
            RuleDraft(place, "schema", kind, table, column, mistaken(reasons[place]), is_malformed=True)
        )
    return drafts


def _drafts(document: Node, tables: list[ContractTable]) -> Iterator[RuleDraft]:
    for (index, node), table in zip(entries(document, "schema"), tables, strict=False):
        here: Location = ("schema", index)
        yield from structure_drafts(table, here)
        yield from relationship_drafts(table, here, tables)
        for number, column in entries(node, "properties"):
            yield from quality_drafts(column, (*here, "properties", number), table, physical_name(column))
        yield from quality_drafts(node, here, table, None)
    yield from quality_drafts(document, (), only_table(tables), None)
    yield from sla_drafts(document, tables)


def _without_replaced(drafts: list[RuleDraft]) -> list[RuleDraft]:
    def place(draft: RuleDraft) -> tuple[str | None, str | None]:
        return draft.table.physical if draft.table else None, draft.column

    replaced = {(place(draft), draft.replaces) for draft in drafts}
    return [
        draft
        for draft in drafts
        if draft.origin != "schema"
        or (place(draft), {"required": "notNull"}.get(draft.kind, draft.kind)) not in replaced
    ]


def _names(drafts: list[RuleDraft]) -> list[str]:
    """A name that is taken gets a number. The names that the author chose have the first pick."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    counts: dict[str, int] = {}
    for index, draft in sorted(enumerate(drafts), key=lambda pair: pair[1].name is None):
        steps = (
            draft.table and draft.table.name,
            "sla" if draft.origin == "sla" else draft.column,
            draft.kind,
        )
        name = wanted = draft.name or ".".join(str(step) for step in steps if step)
        while name in taken:
            counts[wanted] = counts.get(wanted, 1) + 1
            name = f"{wanted}_{counts[wanted]}"
        names[index] = name
        taken.add(name)
    return [names[index] for index in range(len(drafts))]


def _compiled(
    draft: RuleDraft, name: str, document: Node, diagnostics: list[Diagnostic]
) -> tuple[Check | None, str]:
    try:
        settings = {key: value for key, value in draft.build().items() if value is not None}
        _require_valid_sql(settings)
        if defaults := custom_of(document).get("parameters"):
            settings["parameters"] = defaults
        check = _CHECK.validate_python(settings | {"name": name})
    except UnsupportedError as error:
        diagnostics.append((draft.location, "warning", f"{name} is not enforced: {error}"))
        return None, str(error)
    except (MistakeError, ValidationError) as error:
        reason, key = (str(error), error.key) if isinstance(error, MistakeError) else (_reason(error), None)
        diagnostics.append(((*draft.location, *_path_to(key, draft.entry)), "error", f"{name}: {reason}"))
        return InvalidRule(name=name, reason=reason), reason
    diagnostics += [((*draft.location, *keys), "warning", text) for keys, text in _surprises(draft, settings)]
    return check, _described(settings)


def _path_to(key: str | None, node: Node) -> Location:
    if key is None or key in node:
        return () if key is None else (key,)
    inner = ((step, _path_to(key, value)) for step, value in node.items() if isinstance(value, dict))
    return next(((step, *path) for step, path in inner if path), ())


def _reason(error: ValidationError) -> str:
    first = error.errors()[0]
    key = first["loc"][:2][-1]
    return f"{key}: {reason_of(first)}"


def _sample_settings(table: ContractTable, custom: Node) -> Settings:
    key = [physical_name(node) for node in nodes(table.node, "properties") if node.get("primaryKey") is True]
    asked = custom.get("sampleColumns") or custom.get("sample_columns") or []
    names = asked.split(",") if isinstance(asked, str) else asked if isinstance(asked, list) else [asked]
    more = [table.column(name.strip()) if isinstance(name, str) else name for name in names]
    is_wanted = next((custom[name] for name in ("sample", "samples") if custom.get(name) is not None), True)
    return {"sample": is_wanted, "sample_columns": (*key, *more)}


def _table_settings(
    table: ContractTable, document: Node, drafts: list[RuleDraft], diagnostics: list[Diagnostic]
) -> Settings:
    custom = custom_of(document) | custom_of(table.node)
    settings = {key: custom[key] for key in SETTINGS if custom.get(key) is not None}
    measured = (
        draft.column for draft in drafts if draft.table is table and draft.origin == "sla" and draft.column
    )
    settings["time_column"] = time_column(table, document) or next(measured, None)
    settings |= _sample_settings(table, custom)
    try:
        DatasetConfig.model_validate({"table": table.physical, **settings})
    except ValidationError as error:
        diagnostics.append((("customProperties",), "error", f"the custom property {_reason(error)}"))
    return settings


def _require_valid_sql(settings: Settings) -> None:
    for key in (name for name in SQL_KEYS if isinstance(settings.get(name), str)):
        for hole in PARAMETER.finditer(settings[key]):
            if not hole["parameter"].isidentifier():
                raise MistakeError(f"{hole[0]} is more than a name; Jinja's filters and macros are not run")
        sql = HOLE.sub("hole", settings[key]).strip().removesuffix(";")
        # The engine is not known yet, so one that could read the SQL is enough.
        faults = [
            _sql_fault(sql if key == "query" else f"SELECT {sql}", dialect)
            for dialect in ("postgres", "mysql")
        ]
        if all(faults):
            raise MistakeError(str(faults[0]), "query" if key == "query" else "where")


def _sql_fault(sql: str, dialect: str) -> str | None:
    import sqlglot

    try:
        require_query(sql, dialect)
        kinds = (token.token_type.name for token in sqlglot.tokenize(sql, dialect))
    except WarehouseError as error:
        return str(error)
    except sqlglot.errors.TokenError:
        return "its SQL has a quote or a comment that is not closed"
    depths = list(accumulate((kind == "L_PAREN") - (kind == "R_PAREN") for kind in kinds))
    return "its SQL has parentheses that do not pair up" if min(depths) < 0 or depths[-1] else None


def _surprises(draft: RuleDraft, settings: Settings) -> Iterator[tuple[Location, str]]:
    """Where within a rule it is enforced, but perhaps not as its author expects."""
    entry, sql = draft.entry, " ".join(str(settings.get(key)) for key in SQL_KEYS)
    for name in sorted({hole["parameter"] for hole in PARAMETER.finditer(sql)}):
        if name not in (*BUILT_IN, *settings.get("parameters", ())):
            meant = misspelling_of(name, BUILT_IN)
            fix = (
                f"did you mean {meant!r}?"
                if meant
                else "give it a default in the custom property `parameters`"
            )
            yield (), f"{{{{ {name} }}}} has a value only when a gate or --param gives one; {fix}"
    table, column = draft.table, draft.column
    if (
        draft.origin == "sla"
        and table
        and column
        and nodes(table.node, "properties")
        and not table.find_column(column)
    ):
        yield (), f"it measures {column}, which {table.name} does not list; add the column, or remove the SLA"
    if "severity" in entry and str(entry["severity"]).lower() not in SEVERITIES:
        yield ("severity",), f"the severity {entry['severity']!r} is read as error; write error or warning"
    if draft.origin == "quality" and "expect" not in settings and settings["type"] != "query":
        ignored = [key for key in entry if key.startswith("must")]
        if ignored and (entry.get("type") == "custom" or settings["type"] != "row_count"):
            yield (ignored[0],), f"{ignored[0]} has no effect outside this rule's params"
    if "mustBeBetween" in entry and settings.get("expect", {}).get("greater_than") == 0:
        yield ("mustBeBetween",), "mustBeBetween leaves out its ends, so 0 fails; use mustBeLessThan"


def _schedule_errors(draft: RuleDraft) -> Iterator[Diagnostic]:
    schedule = draft.entry.get("schedule")
    if schedule and str(draft.entry.get("scheduler", "")).lower() == "cron":
        try:
            Cron((str(schedule),))
        except ValueError as error:
            yield (*draft.location, "schedule"), "error", f"schedule: {error}"


def _described(settings: Settings) -> str:
    """In the config's own words, which docs/config.md explains."""
    listed = {
        key: setting for key, setting in settings.items() if key not in UNLISTED and setting not in (None, [])
    }
    if listed.get("value_in") == "rows":
        del listed["value_in"]
    if settings["type"] == "columns":
        listed = {"columns": list(settings["columns"])}
    return f"{settings['type']} check: {_text(listed)}"


def _text(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(
            key if setting is True else f"{key} {_text(setting)}"
            for key, setting in value.items()
            if setting is not False
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value[:6]))}{', ...' * (len(value) > 6)}]"
    if isinstance(value, timedelta):
        return format_duration(value)
    return shorten(" ".join(str(value).split()), 120) or "''"
