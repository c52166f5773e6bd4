"""`hopwatch gate`: checks a table before it is published."""

from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from uuid import uuid4

import typer

from collector.cli.checking import STYLES
from collector.cli.options import Exit, Namespace, duration, instant
from collector.cli.sources import Source, with_source
from lineage.text import counted
from sql.errors import InputError, StoreUnavailableError

if TYPE_CHECKING:
    from monitors.gates.answers import Gate


def _text(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text)


def _time(flag: str, text: str) -> Any:
    return typer.Option(flag, parser=instant, metavar="TIME", help=text)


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
    allow_empty: Annotated[bool, typer.Option("--allow-empty", help="Do not fail for want of rows.")] = False,
    lineage: Annotated[bool, typer.Option("--lineage", help="Also require sound lineage.")] = False,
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
    alert: Annotated[bool, typer.Option("--alert/--no-alert", help="Open an incident on trouble.")] = True,
    timeout: Annotated[timedelta | None, _span("--timeout", "With --url. Default: 1h.")] = None,
) -> None:
    """Check a table before it is published. Exits 1 on bad data and 3 if it cannot tell, in fail mode."""
    from collector.cli.gate_client import answer_to
    from collector.cli.output import printable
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
    meanings = [validated(GateRequest, **asked, **each) for each in _meanings(subject, contract, dataset)]
    try:
        answer = answer_to(source, meanings, timeout or timedelta(hours=1))
    except StoreUnavailableError as error:
        if mode == "fail":
            raise
        typer.echo(f"{printable(str(error))}\nNothing was checked. A {mode} gate lets that pass.", err=True)
        return
    source.show(answer, _print)
    if answer.stop:
        raise typer.Exit(Exit.FAILING if answer.status == "fail" else Exit.CANNOT_TELL)


def _pairs(given: list[str] | None, flag: str) -> dict[str, str]:
    pairs = dict(each.partition("=")[::2] for each in given or () if "=" in each)
    if len(pairs) != len(given or ()):
        raise InputError(f"{flag} takes NAME=VALUE, and each name once.")
    return pairs


def _meanings(subject: str | None, contract: str | None, dataset: str | None) -> list[dict[str, str]]:
    from monitors.contracts.reading import read_contract_file

    name = subject or contract
    if name is None:
        return [{"dataset": dataset or ""}]
    if name.endswith((".yaml", ".yml", ".json")):
        return [{"contract_text": read_contract_file(Path(name)).text}]
    return [{"contract": name}] + ([{"dataset": name}] if subject and "@" not in name else [])


def _print(answer: "Gate") -> None:
    from collector.cli.output import row_text, say

    for each in answer.results:
        status = (f"{each.status.upper():<9}", STYLES[each.status])
        say(status, (answer.table or each.dataset, "bold"), f"  {each.check}  {each.message}")
        notes = [f"Unusual: {each.anomaly}"] if each.anomaly else []
        notes += [f"{counted(each.quarantined, 'row')} quarantined."] if each.quarantined else []
        notes += [row_text(row) for row in each.sample or ()]
        for note in notes:
            say((f"{'':9}{note}", "dim"))
    verdict = (
        ("Stop. ", "bold red")
        if answer.stop
        else ("Go on. ", "yellow" if answer.passed_on_warnings else "green")
    )
    say(verdict, answer.summary, f" Scope: {answer.scope}." if answer.scope else "")
