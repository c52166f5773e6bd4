"""Gathers a contract's rules, names them, and gives each a check or a reason."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from pydantic import TypeAdapter, ValidationError

from monitors.checks.base import Check
from monitors.checks.registry import AnyCheck
from monitors.config.sections import DatasetConfig
from monitors.contracts.contract import Node, Rule, TablePlan, custom_of, entries, is_airflow_dq
from monitors.contracts.problems import Finding
from monitors.contracts.rules.classification import classified_columns
from monitors.contracts.rules.draft import Draft, MistakeError, Settings, UnsupportedError
from monitors.contracts.rules.quality import quality_drafts
from monitors.contracts.rules.relationships import relationship_drafts
from monitors.contracts.rules.scrutiny import remarks, require_sound_sql, schedule_findings
from monitors.contracts.rules.service_levels import sla_drafts, time_column
from monitors.contracts.rules.structure import structure_drafts
from monitors.contracts.rules.tables import Table, physical_name, tables_of
from monitors.contracts.rules.wording import described
from monitors.validation.wording import reason_of
from monitors.validation.yaml_files import Location

# The custom properties that set a dataset's own keys.
SETTINGS = ("timezone", "every", "runbook", "owner")
_CHECK: TypeAdapter[Check] = TypeAdapter(AnyCheck)


@dataclass
class Plan:
    rules: list[Rule] = field(default_factory=list)
    tables: dict[str, TablePlan] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)


def plan_of(document: Node, line_at: Callable[[Location], int]) -> Plan:
    plan, tables = Plan(), tables_of(document)
    drafts = list(_drafts(document, tables))
    for table in tables:
        settings = _table_settings(table, document, drafts, plan.findings)
        # Several objects may describe one table.
        alike = (other for other in tables if other.physical == table.physical)
        settings["masked_columns"] = tuple(name for other in alike for name in classified_columns(other))
        plan.tables.setdefault(table.physical, TablePlan(table.physical, settings))
    for draft, name in zip(drafts, _names(drafts), strict=True):
        check, reason = _compiled(draft, name, document, plan.findings)
        plan.findings += schedule_findings(draft)
        home = draft.table.physical if draft.table else None
        if check and home:
            plan.tables[home].checks.append(check)
        line, kinds = line_at(draft.location), (check.type, check.severity) if check else (None, None)
        plan.rules.append(
            Rule(name, home, draft.column, draft.origin, draft.kind, line, bool(check), reason, *kinds)
        )
    return plan


def _drafts(document: Node, tables: list[Table]) -> Iterator[Draft]:
    is_dq = is_airflow_dq(document)
    found: list[Draft] = []
    for (index, node), table in zip(entries(document, "schema"), tables, strict=False):
        here: Location = ("schema", index)
        found += [*structure_drafts(table, here, is_dq=is_dq), *relationship_drafts(table, here, tables)]
        for number, column in entries(node, "properties"):
            found += quality_drafts(
                column, (*here, "properties", number), table, physical_name(column), is_dq=is_dq
            )
        found += quality_drafts(node, here, table, None, is_dq=is_dq)
    found += quality_drafts(document, (), tables[0] if is_dq or len(tables) == 1 else None, None, is_dq=is_dq)
    found += sla_drafts(document, tables)
    replaced = {(each.table and each.table.physical, each.column, each.replaces) for each in found}
    for each in found:
        implied = (
            each.table and each.table.physical,
            each.column,
            {"required": "notNull"}.get(each.kind, each.kind),
        )
        if each.origin != "schema" or implied not in replaced:
            yield each


def _names(drafts: list[Draft]) -> list[str]:
    """A name that is taken gets a number. The names that the author chose have the first pick."""
    names: dict[int, str] = {}
    taken: set[str] = set()
    counts: dict[str, int] = {}
    for index, draft in sorted(enumerate(drafts), key=lambda each: each[1].name is None):
        steps = (
            draft.table and draft.table.name,
            "sla" if draft.origin == "sla" else draft.column,
            draft.kind,
        )
        name = wanted = draft.name or ".".join(str(each) for each in steps if each)
        while name in taken:
            counts[wanted] = counts.get(wanted, 1) + 1
            name = f"{wanted}_{counts[wanted]}"
        names[index] = name
        taken.add(name)
    return [names[index] for index in range(len(drafts))]


def _compiled(draft: Draft, name: str, document: Node, findings: list[Finding]) -> tuple[Check | None, str]:
    try:
        settings = {key: each for key, each in draft.build().items() if each is not None}
        require_sound_sql(settings)
        if defaults := custom_of(document).get("parameters"):
            settings["parameters"] = defaults
        check = _CHECK.validate_python(settings | {"name": name})
    except UnsupportedError as error:
        findings.append((draft.location, "warning", f"{name} is not enforced: {error}"))
        return None, str(error)
    except (MistakeError, ValidationError) as error:
        reason, key = (str(error), error.key) if isinstance(error, MistakeError) else (_reason(error), None)
        findings.append(((*draft.location, *_path_to(key, draft.entry)), "error", f"{name}: {reason}"))
        return None, reason
    findings += remarks(draft, settings)
    return check, described(settings)


def _path_to(key: str | None, node: Node) -> Location:
    if key is None or key in node:
        return () if key is None else (key,)
    inner = ((step, _path_to(key, each)) for step, each in node.items() if isinstance(each, dict))
    return next(((step, *path) for step, path in inner if path), ())


def _reason(error: ValidationError) -> str:
    first = error.errors()[0]
    key = first["loc"][:2][-1]
    return f"{key}: {reason_of(first)}"


def _sample_settings(table: Table, custom: Node) -> Settings:
    key = [
        physical_name(node) for _, node in entries(table.node, "properties") if node.get("primaryKey") is True
    ]
    asked = custom.get("sampleColumns") or custom.get("sample_columns") or []
    names = asked.split(",") if isinstance(asked, str) else asked if isinstance(asked, list) else [asked]
    more = [table.column(name.strip()) if isinstance(name, str) else name for name in names]
    is_wanted = next((custom[name] for name in ("sample", "samples") if custom.get(name) is not None), True)
    return {"sample": is_wanted, "sample_columns": (*key, *more)}


def _table_settings(table: Table, document: Node, drafts: list[Draft], findings: list[Finding]) -> Settings:
    custom = custom_of(document) | custom_of(table.node)
    settings = {key: custom[key] for key in SETTINGS if custom.get(key) is not None}
    measured = (
        each.column for each in drafts if each.table is table and each.origin == "sla" and each.column
    )
    settings["time_column"] = time_column(table, document) or next(measured, None)
    settings |= _sample_settings(table, custom)
    try:
        DatasetConfig.model_validate({"table": table.physical, **settings})
    except ValidationError as error:
        findings.append((("customProperties",), "error", f"the custom property {_reason(error)}"))
    return settings
