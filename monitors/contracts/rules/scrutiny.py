"""Faults in a rule that show without a warehouse: in its SQL, its schedule and its leftovers."""

from collections.abc import Iterator
from itertools import accumulate

from lineage.timetables import Cron
from monitors.checks.parameters import BUILT_IN
from monitors.checks.templates import HOLE, PARAMETER
from monitors.contracts.problems import Finding
from monitors.contracts.rules.draft import SEVERITIES, Draft, MistakeError, Settings
from monitors.validation.wording import misspelling_of
from monitors.warehouses.engine import WarehouseError
from monitors.warehouses.guard import require_query

SQL_KEYS = ("query", "where", "invalid_when", "against_where", "baseline_where")


def require_sound_sql(settings: Settings) -> None:
    for key in (each for each in SQL_KEYS if isinstance(settings.get(each), str)):
        for hole in PARAMETER.finditer(settings[key]):
            if not hole["parameter"].isidentifier():
                raise MistakeError(f"{hole[0]} is more than a name; Jinja's filters and macros are not run")
        sql = HOLE.sub("hole", settings[key]).strip().removesuffix(";")
        # The engine is not known yet, so one that could read the SQL is enough.
        faults = [_fault(sql if key == "query" else f"SELECT {sql}", each) for each in ("postgres", "mysql")]
        if all(faults):
            raise MistakeError(str(faults[0]), "query" if key == "query" else "where")


def _fault(sql: str, dialect: str) -> str | None:
    import sqlglot

    try:
        require_query(sql, dialect)
        kinds = (each.token_type.name for each in sqlglot.tokenize(sql, dialect))
    except WarehouseError as error:
        return str(error)
    except sqlglot.errors.TokenError:
        return "its SQL has a quote or a comment that is not closed"
    depths = list(accumulate((each == "L_PAREN") - (each == "R_PAREN") for each in kinds))
    return "its SQL has parentheses that do not pair up" if min(depths) < 0 or depths[-1] else None


def remarks(draft: Draft, settings: Settings) -> Iterator[Finding]:
    """On a rule that is enforced, but perhaps not as its author expects."""
    entry, here = draft.entry, draft.location
    sql = " ".join(str(settings.get(key)) for key in SQL_KEYS)
    for name in sorted({each["parameter"] for each in PARAMETER.finditer(sql)}):
        if name not in (*BUILT_IN, *settings.get("parameters", ())):
            meant = misspelling_of(name, BUILT_IN)
            fix = (
                f"did you mean {meant!r}?"
                if meant
                else "give it a default in the custom property `parameters`"
            )
            yield (
                here,
                "warning",
                f"{{{{ {name} }}}} has a value only when a gate or --param gives one; {fix}",
            )
    if "severity" in entry and str(entry["severity"]).lower() not in SEVERITIES:
        yield (
            (*here, "severity"),
            "warning",
            f"the severity {entry['severity']!r} is read as error; write error or warning",
        )
    if draft.origin == "quality" and "expect" not in settings and settings["type"] != "query":
        ignored = [key for key in entry if key.startswith("must")]
        if ignored and (entry.get("type") == "custom" or settings["type"] != "row_count"):
            yield (*here, ignored[0]), "warning", f"{ignored[0]} has no effect outside this rule's params"
    if "mustBeBetween" in entry and settings.get("expect", {}).get("greater_than") == 0:
        yield (
            (*here, "mustBeBetween"),
            "warning",
            "mustBeBetween leaves out its ends, so 0 fails; use mustBeLessThan",
        )


def schedule_findings(draft: Draft) -> Iterator[Finding]:
    schedule = draft.entry.get("schedule")
    if schedule and str(draft.entry.get("scheduler", "")).lower() == "cron":
        try:
            Cron((str(schedule),))
        except ValueError as error:
            yield (*draft.location, "schedule"), "error", f"schedule: {error}"
