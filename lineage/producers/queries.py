"""Query engines, such as Trino, that report each query as a job of its own, named by the query's id."""

import re

from lineage.attempts import Run
from lineage.facts import Effect, Facts
from lineage.names import key_of
from lineage.producers.event import Event
from lineage.producers.openlineage import job_type_of
from lineage.producers.reconcile import Reconciler

# The key, in a job's handle, of its statement's first word.
VERB = "statement"
MAINTENANCE = {"alter", "analyze", "call", "comment", "grant", "msck", "optimize", "revoke", "vacuum"}

# Trino's and Presto's, a UUID, or a time to the second.
_QUERY_ID = re.compile(r"\d{8}_\d{6}_\d{5}_\w{5}|[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}|\d{14}")
_COMMENT = r"--[^\n]*+|/\*(?:[^*]++|\*(?!/))*+(?:\*/)?"
_STRING = r"'(?:[^']++|'')*+'?"
_TOKEN = re.compile(
    rf"{_COMMENT}|(?P<value>{_STRING}|-?\d[\w.]*+|(?:true|false|null)\b)|(?P<word>\w++|[^\s;\"`])"
)
_DATE_IN_NAME = re.compile(r"\d{4}(?:_?\d\d)++")
_VALUES = re.compile(r"\?(?: , \?)++")
_ROWS = re.compile(r"\( \? \)(?: , \( \? \))++")
# How drivers send a statement that has parameters.
_IMMEDIATE = re.compile(rf"\s*+execute\s++immediate\s*+({_STRING})")


def refine(event: Event, facts: Facts) -> None:
    if facts.query is None or job_type_of(event) != "QUERY":
        return
    spec, statement = facts.spec, without_literals(facts.query.text)
    verb = statement.partition(" ")[0]
    if verb in MAINTENANCE:
        for output in spec.outputs:
            output.effect = Effect.ALTERS
    # The text of a prepared statement is not sent, and its name tells nothing.
    if _QUERY_ID.search(spec.job.name) and verb not in ("", "execute"):
        facts.job_id, spec.handle = key_of(spec.job.namespace, statement), {VERB: verb[:60]}


def without_literals(sql: str) -> str:
    """The same for every run of a statement. No parser runs while a sender waits."""
    sql = sql.lower()
    if quoted := _IMMEDIATE.match(sql):
        sql = quoted[1][1:-1].replace("''", "'")
    tokens = ("?" if token["value"] else token["word"] for token in _TOKEN.finditer(sql))
    text = _DATE_IN_NAME.sub("?", " ".join(filter(None, tokens)))
    return _ROWS.sub("( ? )", _VALUES.sub("?", text))


class QueryRuns(Reconciler):
    def is_same_work(self, run: Run, other: Run) -> bool:
        """A corrected statement is a new job, which does the same with the same tables."""
        read, other_read = ({ref.dataset for ref in one.inputs} for one in (run, other))
        return run.spec.handle == other.spec.handle and read == other_read

    def is_ad_hoc(self, run: Run) -> bool:
        return True

    def takes_over(self, failed: Run, other: Run) -> bool:
        return VERB not in other.spec.handle or self.is_same_work(failed, other)


RECONCILER = QueryRuns()
