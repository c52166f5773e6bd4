"""The tables of the conformance suite, and every type of check with its exact answer on them."""

from datetime import UTC, date, datetime, timedelta

NOW = "2026-10-02T12:00:00Z"
ODD_TABLE, ODD_COLUMN = "Order-Lines 100%", 'it\'s "select" %s'


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


ORDERS = [
    (1, 1, "paid", 10, "AB-1", utc("2026-09-24 09:00")),
    (2, 1, "paid", 10, "AB-2", utc("2026-10-01 00:00")),
    (3, 2, "open", 10, "ab-3", utc("2026-10-01 10:00")),
    (3, 2, "open", 10, "xAB-3y", utc("2026-10-01 10:00")),
    (4, 9, "lost", 10.5, None, utc("2026-10-01 23:59:59")),
    (5, None, None, 500, "it's", utc("2026-10-02 11:30")),
]
# Twenty rows a day at 03:30 UTC. On the last day they come six hours late, and half have no kind.
EVENTS = [
    (None if not ago and n % 2 else "a", utc("2026-10-01 03:30") - timedelta(ago, hours=0 if ago else -6))
    for ago in range(30)
    for n in range(20)
]
# Either side of New York's change to summer time.
TIMES = [
    (moment, moment.replace(tzinfo=None), moment.date())
    for moment in map(utc, ["2026-03-08 04:59:59", "2026-03-08 06:30", "2026-03-08 07:30"])
]
TABLES = {
    "t": (
        {"id": "int", "customer": "int", "status": "text", "amount": "money", "code": "text", "ts": "aware"},
        ORDERS,
    ),
    "customers": ({"id": "int", "status": "text"}, [(1, "paid"), (2, "paid"), (None, None)]),
    "events": ({"kind": "text", "ts": "aware"}, EVENTS),
    "times": ({"timestamp": "aware", "wall": "naive", "dt": "date"}, TIMES),
    "stamps": (
        {"stamp": "text"},
        [("2026-10-01T12:00:00+02:00",), ("2026-10-01T10:30:00Z",), ("2026-10-01 11:00:00",)],
    ),
    "offsets": ({"stamp": "text"}, [("2026-10-01T07:00:00-03:30",), ("2026-10-01T15:59:59+05:30",)]),
    "vacant": ({"amount": "money", "ts": "aware"}, []),
    ODD_TABLE: ({ODD_COLUMN: "int", "Group": "date"}, [(1, date(2026, 10, 1)), (None, date(2026, 10, 1))]),
}
IN_PERIOD = "SELECT count(*) FROM t WHERE ts >= :start AND ts < :end AND coalesce(code, '') NOT LIKE '%:end'"


def case(kind, status, value, table="t", **options):
    return table, {"type": kind, **options}, status, value


CASES = [
    case("freshness", "pass", 30, max_age="30m"),
    case("freshness", "fail", None, "vacant", max_age="30m"),
    case("volume", "pass", 20, "events"),
    case("completeness", "fail", 0.2, source="events"),
    case("validity", "fail", 0.2, invalid_when="amount > 100"),
    case("consistency", "fail", 0.2, query=IN_PERIOD, against="SELECT 5"),
    case("not_null", "fail", 2, column="status", sentinels=["lost"]),
    case("not_null", "warn", None, "vacant", column="amount"),
    case("not_null", "pass", 0, "vacant", column="amount", allow_empty=True),
    case("unique", "fail", 1, column="id"),
    case("unique", "fail", 2, columns=["customer", "status"]),
    case("range", "fail", 2, column="amount", min=10, less_than=10.5),
    case("range", "fail", 3, "times", column="dt", max="2026-03-07"),
    case("range", "fail", 1, "times", column="timestamp", max="2026-03-08T01:30:00-05:00"),
    case("range", "fail", 2, "times", column="wall", less_than="2026-03-08T15:30:00+09:00"),
    case("range", "fail", 2, "stamps", column="stamp", less_than="2026-10-01T12:30:00+02:00"),
    case("range", "fail", 1, "offsets", column="stamp", less_than="2026-10-01T10:30:00Z"),
    case(
        "range", "pass", 0, "offsets", column="stamp", min="2026-10-01T10:29:59Z", max="2026-10-01T10:30:00Z"
    ),
    case("accepted_values", "fail", 1, column="status", values=["paid", "open", "it's \\"]),
    case("pattern", "fail", 2, column="code", pattern=r"AB-\d"),
    case("pattern", "fail", 2, column="code", pattern=r"^AB-\d$|'"),
    case("references", "fail", 1, column="customer", parent="customers", parent_column="id"),
    case(
        "references",
        "fail",
        3,
        columns=["customer", "status"],
        parent="customers",
        parent_columns=["id", "status"],
    ),
    case("expression", "fail", 2, valid_when="status <> 'lost' -- a comment"),
    case("zscore", "fail", 1, column="amount", baseline_where="amount < 100"),
    case("timestamps", "pass", 0),
    case("timestamps", "fail", 6, column="id", epoch="s"),
    case("row_count", "pass", 4, window="yesterday", equals=4),
    case("distinct_count", "pass", 3, column="status", equals=3),
    case("distinct_count", "warn", None, "vacant", column="amount", equals=0),
    case("distinct_count", "pass", 0, "vacant", column="amount", equals=0, allow_empty=True),
    case("min", "pass", 10, column="amount", min=10),
    case("max", "fail", 500, column="amount", max={"query": "SELECT 499"}),
    case("max", "fail", None, "vacant", column="ts", max=1),
    case("metric", "pass", 550.5, measure="sum(amount)", equals=550.5),
    case("query", "pass", 4, query=IN_PERIOD, equals=4),
    case("reconciliation", "fail", 1, against="customers"),
    case("days_ago", "fail", 4, max_ratio=2),
    case("schema", "fail", 1, columns={"gone": "text"}),
    case("columns", "fail", 2, columns={"id": "number", "code": "number", "gone": None}),
    case("length", "fail", 1, column="code", max=4),
    case("multiple_of", "fail", 1, column="amount", factor=5),
    case("row_age", "fail", 1, less_than=3, unit="day"),
    case("age", "fail", 8, less_than=3, unit="day", of="oldest"),
    case("null_rate", "fail", 0.5, "events", column="kind"),
    case("categories", "fail", 0.5, "events", column="kind"),
    case("hour_of_day", "fail", 1, "events"),
]
