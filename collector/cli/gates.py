"""Commands that check a table before it is published, and handle the rows that were quarantined."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import uuid4

import typer

from collector.cli.options import Exit, Namespace, duration, group, timestamp
from collector.cli.output import CHECK_STYLES, printable, row_text, say
from collector.cli.source import Source, user, with_source
from lineage.text import counted
from lineage.timestamps import format_timestamp
from sql.errors import InputError, StoreUnavailableError

if TYPE_CHECKING:
    from monitors.gates.answers import Gate
    from monitors.gates.quarantine import RowPage
    from monitors.gates.request import GateRequest

POLL_SECONDS = 0.3
# Long enough for a server to restart.
RESTART_SECONDS = 120
FIRST_CONTACT_SECONDS = 3

quarantine_group = group("List and resolve quarantined rows.")

Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID]...")]
Dataset = Annotated[str | None, typer.Option("--dataset", help="The published table, or a suffix.")]
Check = Annotated[str | None, typer.Option("--check", help="The check's name.")]
Contract = Annotated[str | None, typer.Option("--contract", help="The contract's id.")]


def _text(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def _time(flag: str, text: str) -> Any:
    return typer.Option(flag, parser=timestamp, metavar="TIME", help=text)


def _span(flag: str, text: str) -> Any:
    return typer.Option(flag, parser=duration, metavar="DURATION", help=text)


@with_source
def gate(
    source: Source,
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[SUBJECT]", help="A contract (orders, orders@v3 or a file), or else a dataset."
        ),
    ] = None,
    contract: Annotated[str | None, _text("--contract", "NAME", "A contract, in place of SUBJECT.")] = None,
    dataset: Annotated[str | None, _text("--dataset", "NAME", "A dataset, in place of SUBJECT.")] = None,
    check: Annotated[list[str] | None, _text("--check", "NAME", "Run only this one. Repeatable.")] = None,
    mode: Annotated[
        Literal["fail", "warn", "quarantine"], typer.Option("--mode", help="Only fail stops the pipeline.")
    ] = "fail",
    table: Annotated[str | None, _text("--table", "TABLE", "Check this staging table instead.")] = None,
    partition: Annotated[list[str] | None, _text("--partition", "COLUMN=VALUE", "Only these rows.")] = None,
    start: Annotated[datetime | None, _time("--from", "Only rows from this time.")] = None,
    end: Annotated[datetime | None, _time("--to", "Only rows before this time.")] = None,
    column: Annotated[str | None, _text("--time-column", "COLUMN", "For --from and --to.")] = None,
    logical_date: Annotated[datetime | None, _time("--logical-date", "Fills {{ ds }}.")] = None,
    parameter: Annotated[
        list[str] | None,
        typer.Option("--parameter", "--param", metavar="NAME=VALUE", help="Fills {{ NAME }}."),
    ] = None,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Do not fail if there are no rows.")
    ] = False,
    lineage: Annotated[
        bool, typer.Option("--lineage", help="Also require healthy upstream lineage.")
    ] = False,
    lineage_only: Annotated[bool, typer.Option("--lineage-only", help="Require nothing else.")] = False,
    wait: Annotated[
        timedelta | None, _span("--lineage-wait", "For events on their way. Default: 30s.")
    ] = None,
    limit: Annotated[int | None, _text("--quarantine-limit", "N", "Rows per check. Default: 1000.")] = None,
    warehouse: Annotated[str | None, _text("--warehouse", "NAME", "If the contract does not say.")] = None,
    namespace: Namespace = None,
    dag: Annotated[str | None, _text("--dag", "ID", "With --run and --task, makes retries replace.")] = None,
    run: Annotated[str | None, _text("--run", "ID", "The DAG run.")] = None,
    task: Annotated[str | None, _text("--task", "ID", "The task that this is.")] = None,
    try_number: Annotated[int | None, _text("--try", "N", "Which try of the task this is.")] = None,
    job_namespace: Annotated[str | None, _text("--job-namespace", "NAME", "The DAG's, in events.")] = None,
    alert: Annotated[
        bool, typer.Option("--alert/--no-alert", help="Open an incident on a failure or an error.")
    ] = True,
    timeout: Annotated[timedelta | None, _span("--timeout", "With --url. Default: 1h.")] = None,
) -> None:
    """Check a table before it is published. Exits 1 on bad data and 3 if it cannot tell, in fail mode."""
    from monitors.gates.request import GateRequest, validated

    if sum(map(bool, (subject, contract, dataset))) != 1:
        raise InputError("Name one contract or one dataset, as in: hopwatch gate orders")
    if lineage_only and check:
        raise InputError("--lineage-only runs no check. For both, use --lineage.")
    if (dag or run or task or try_number or job_namespace) and not (dag and run and task):
        raise InputError("Give --dag, --run and --task together.")
    identity = {"namespace": job_namespace, "dag_id": dag, "run_id": run, "task_id": task}
    asked = {
        "checks": [] if lineage_only else check or None,
        "mode": mode,
        "table": table,
        "partition": _pairs(partition, "--partition"),
        "data_interval_start": start,
        "data_interval_end": end,
        "scope_to_interval": bool(start or end),
        "interval_column": column,
        "logical_date": logical_date,
        "parameters": _pairs(parameter, "--parameter"),
        "lineage": lineage or lineage_only,
        "lineage_wait": None if wait is None else wait.total_seconds(),
        "quarantine_limit": limit,
        "allow_empty": allow_empty,
        "warehouse": warehouse,
        "dataset_namespace": namespace,
        "alert": alert,
        "run": identity | {"try_number": try_number} if dag else None,
        "request_id": uuid4().hex,
    }
    requests = [validated(GateRequest, **asked, **names) for names in _subjects(subject, contract, dataset)]
    try:
        answer = (
            _await_gate(source, requests, timeout or timedelta(hours=1))
            if source.url
            else _run_gate(source, requests)
        )
    except StoreUnavailableError as error:
        if mode == "fail":
            raise
        typer.echo(f"{printable(str(error))}\nNothing was checked. A {mode} gate lets that pass.", err=True)
        return
    source.show(answer, _print_gate)
    if answer.stop:
        raise typer.Exit(Exit.FAILING if answer.status == "fail" else Exit.CANNOT_TELL)


@quarantine_group.command("list")
@with_source
def list_rows(
    source: Source,
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    state: Annotated[Literal["open", "resolved", "all"], typer.Option("--state")] = "open",
    limit: Annotated[int, typer.Option("--limit", help="At most 1000.")] = 50,
    before: Annotated[int | None, typer.Option("--before", metavar="ID", help="The next page.")] = None,
) -> None:
    """List them, newest first."""
    from collector.operations.gates import Gates
    from monitors.gates.quarantine import RowFilter
    from monitors.gates.request import validated

    wanted = validated(
        RowFilter, dataset=dataset, check=check, contract=contract, state=state, limit=limit, before=before
    )
    page = source.call(Gates.rows, wanted)
    source.show(page, lambda _: _print_rows(page, "row" if state == "all" else f"{state} row"))


@quarantine_group.command()
@with_source
def resolve(
    source: Source,
    ids: Ids = None,
    dataset: Dataset = None,
    check: Check = None,
    contract: Contract = None,
    note: Annotated[str | None, typer.Option("--note", help="What was done about them.")] = None,
) -> None:
    """Mark rows as dealt with: by id, or all that match. The warehouse is not touched."""
    from collector.operations.gates import Gates
    from monitors.gates.quarantine import Resolution
    from monitors.gates.request import validated

    asked = validated(
        Resolution, ids=ids, dataset=dataset, check=check, contract=contract, note=note, by=user()
    )
    answer = source.call(Gates.resolve, asked)
    source.confirm(answer, f"Resolved {counted(answer.resolved, 'row')}.")


@quarantine_group.command()
@with_source
def reopen(
    source: Source, ids: Ids = None, dataset: Dataset = None, check: Check = None, contract: Contract = None
) -> None:
    """Undo `resolve`."""
    from collector.operations.gates import Gates
    from monitors.gates.quarantine import Resolution
    from monitors.gates.request import validated

    asked = validated(Resolution, ids=ids, dataset=dataset, check=check, contract=contract)
    answer = source.call(Gates.reopen, asked)
    source.confirm(answer, f"Reopened {counted(answer.reopened, 'row')}.")


def _run_gate(source: Source, requests: "list[GateRequest]") -> "Gate":
    from collector.operations.gates import Gates

    gates = Gates(source.app)
    answer = _contract_or_dataset(requests, gates.run)
    gates.notify_without_server()
    return answer


def _await_gate(source: Source, requests: "list[GateRequest]", timeout: timedelta) -> "Gate":
    """Queues it at a server, and polls through that server's restarts."""
    from collector.operations.gates import Gates
    from monitors.gates.answers import GateState

    server, deadline = source.remote, time.monotonic() + timeout.total_seconds()
    server.answer_seconds = min(server.answer_seconds, max(timeout.total_seconds(), FIRST_CONTACT_SECONDS))
    answer = _contract_or_dataset(
        requests, lambda request: _retry(partial(server.call, Gates.submit, request), FIRST_CONTACT_SECONDS)
    )
    while answer.state is not GateState.DONE:
        if (left := deadline - time.monotonic()) < 0:
            raise StoreUnavailableError(f"The gate {answer.id} is still {answer.state}. Raise --timeout.")
        time.sleep(POLL_SECONDS)
        answer = _retry(partial(server.call, Gates.gate, answer.id), min(left, RESTART_SECONDS))
    return answer


def _contract_or_dataset(requests: "list[GateRequest]", attempt: "Callable[[GateRequest], Gate]") -> "Gate":
    """A name is a contract if there is one, and else a dataset."""
    from collector.operations.registry import UnknownContractError

    try:
        return attempt(requests[0])
    except UnknownContractError as error:
        if len(requests) == 1:
            raise
        try:
            return attempt(requests[1])
        except InputError as other:
            raise InputError(f"{other}\n{error}") from None


def _retry(request: "Callable[[], Gate]", seconds: float) -> "Gate":
    deadline = time.monotonic() + seconds
    while True:
        try:
            return request()
        except StoreUnavailableError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(1)


def _pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    pairs = dict(pair.partition("=")[::2] for pair in given or () if "=" in pair)
    if len(pairs) != len(given or ()):
        raise InputError(f"{flag} takes NAME=VALUE, and each name once.")
    return pairs


def _subjects(subject: str | None, contract: str | None, dataset: str | None) -> list[dict[str, str]]:
    from monitors.contracts.lint import read_contract_file

    name = subject or contract
    if name is None:
        return [{"dataset": dataset or ""}]
    if name.endswith((".yaml", ".yml", ".json")):
        return [{"contract_text": read_contract_file(Path(name)).text}]
    return [{"contract": name}] + ([{"dataset": name}] if subject and "@" not in name else [])


def _print_gate(answer: "Gate") -> None:
    from monitors.gates.answers import quarantine_of

    for result in answer.results:
        status = (f"{result.status.upper():<9}", CHECK_STYLES[result.status])
        say(status, (answer.table or result.dataset, "bold"), f"  {result.check}  {result.message}")
        notes = [f"Unusual: {result.anomaly}"] if result.anomaly else []
        notes += [f"{quarantine_of([result])}."] if result.quarantined else []
        notes += [row_text(row) for row in result.sample or ()]
        for note in notes:
            say((f"{'':9}{note}", "dim"))
    is_clean = answer.status == "pass" and not answer.passed_on_warnings
    decision = ("Stop. ", "bold red") if answer.stop else ("Go on. ", "green" if is_clean else "yellow")
    say(decision, answer.summary, f" Scope: {answer.scope}." if answer.scope else "")


def _print_rows(page: "RowPage", noun: str) -> None:

    for row in page.rows:
        say(f"{row.id:<7} ", (row.dataset, "bold"), f"  {row.check}  {row_text(row.row)}")
        if row.resolved_at:
            by = f" by {row.resolved_by}" if row.resolved_by else ""
            note = f": {row.note}" if row.note else ""
            say((f"{'':8}Resolved{by} at {format_timestamp(row.resolved_at)}{note}", "dim"))
    more = f" For the next page, add --before {page.next}." if page.next else ""
    say(f"{len(page.rows):,} of {counted(page.total, noun)}.{more}" if page.total else f"No {noun}s.")
