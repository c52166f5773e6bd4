"""The queries behind `history`, built once. Those named `OF_*` return whole runs."""

from sqlalchemy import bindparam, select

from lineage.facts import State
from sql.schema import reports, run_events, shapes

FIRST_PAGE = 8

_EVENTS = select(run_events, shapes.c.body).join(shapes, shapes.c.shape_key == run_events.c.shape_key)
_SEEN = _EVENTS.where(run_events.c.event_time <= bindparam("at"))
_keys = run_events.alias("wanted").c
OF_RUN = _SEEN.where(run_events.c.run_key == bindparam("key"))
OF_CHILDREN = _SEEN.where(
    run_events.c.run_key.in_(select(_keys.run_key).where(_keys.parent_key == bindparam("key")))
)
OF_PAGE = _SEEN.where(
    run_events.c.run_key.in_(
        select(_keys.run_key)
        .where(_keys.job_id == bindparam("job_id"), _keys.event_time <= bindparam("top"))
        .order_by(_keys.event_time.desc())
        .limit(bindparam("size"))
    )
)
FAILED_CHILD = (
    select(_keys.job_id, _keys.event_time)
    .where(
        _keys.parent_key == bindparam("key"),
        _keys.state == State.FAIL.value,
        _keys.event_time <= bindparam("at"),
    )
    .limit(1)
)
OF_FAILED = _SEEN.where(
    run_events.c.run_key.in_(
        select(_keys.run_key)
        .where(_keys.job_id == bindparam("job_id"), _keys.state == State.FAIL.value)
        .where(_keys.event_time.between(bindparam("since"), bindparam("top")))
        .order_by(_keys.event_time.desc())
        .limit(bindparam("size"))
    )
)
NEXT_START = (
    select(_keys.event_time)
    .where(_keys.job_id == bindparam("job_id"), _keys.state == State.START.value)
    .where(_keys.event_time > bindparam("after"), _keys.event_time <= bindparam("at"))
    .order_by(_keys.event_time)
    .limit(1)
)
RECENT_STATES = (
    select(_keys.run_key, _keys.state, _keys.event_time)
    .where(_keys.job_id == bindparam("job_id"), _keys.event_time <= bindparam("at"))
    .order_by(_keys.event_time.desc())
    .limit(bindparam("size"))
)
REPORTS = (
    select(reports.c.run_key)
    .where(reports.c.work_key == bindparam("key"), reports.c.secondhand == bindparam("secondhand"))
    .order_by(reports.c.run_key)
)
COMPLETIONS = (
    select(_keys.event_time)
    .where(
        _keys.job_id == bindparam("job_id"), _keys.state.in_([State.COMPLETE.value, State.CHECKPOINT.value])
    )
    .where(_keys.event_time > bindparam("after"), _keys.event_time <= bindparam("at"))
    .order_by(_keys.event_time)
    .limit(FIRST_PAGE)
)
