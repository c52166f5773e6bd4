"""Everything that can be said of a contract without a warehouse."""

from dataclasses import dataclass
from functools import lru_cache, partial

from monitors.contracts.contract import Contract, Rule
from monitors.contracts.odcs.validation import key_findings, schema_findings
from monitors.contracts.problems import ContractError, Finding, Problem
from monitors.contracts.rules.planning import Plan, plan_of
from monitors.contracts.yaml_text import decoded, load_tree, plain
from monitors.validation.yaml_files import line_of

NOT_A_CONTRACT = "a contract is a mapping with apiVersion, kind, id, version and schema"


@dataclass(frozen=True)
class Lint:
    source: str
    id: str | None
    ok: bool
    problems: list[Problem]
    rules: list[Rule]


def lint_contract(text: str | bytes, source: str) -> Lint:
    return examined(text, source)[0]


@lru_cache(maxsize=512)
def examined(content: str | bytes, source: str) -> tuple[Lint, Contract | None]:
    """The contract is None if there is any error."""
    try:
        text = decoded(content, source)
        tree = load_tree(text, source)
    except ContractError as error:
        return Lint(source, None, False, error.problems, []), None
    if not isinstance(tree, dict):
        return Lint(source, None, False, [Problem(1, "error", NOT_A_CONTRACT)], []), None
    document = plain(tree)
    invalid, unknown = schema_findings(document), key_findings(document)
    # The rules of a document that has the wrong shape would be guesses.
    plan = Plan() if _has_error(invalid) else plan_of(document, partial(line_of, tree))
    # A misspelt operator is also a missing one, and one message serves.
    misspelt = {location[:-1] for location, level, _ in unknown if level == "error"}
    findings = [
        *invalid,
        *unknown,
        *(each for each in plan.findings if each[0] not in misspelt or each[1] != "error"),
    ]
    problems = sorted({Problem(line_of(tree, place), level, text) for place, level, text in findings})
    is_sound = not _has_error(findings)
    lint = Lint(source, str(document["id"]) if "id" in document else None, is_sound, problems, plan.rules)
    contract = Contract(source, text, document, plan.rules, list(plan.tables.values()), problems)
    return lint, contract if is_sound else None


def _has_error(findings: list[Finding]) -> bool:
    return any(level == "error" for _, level, _ in findings)
