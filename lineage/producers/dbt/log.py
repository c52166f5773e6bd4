"""Finds, in dbt's own log, an invocation that died before it could write results.

A refused login or a parse error leaves the last run_results.json in place, which looks like a success.
"""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lineage.producers.dbt.artifacts import COMMANDS_THAT_RUN, Arguments, Metadata, NodeResult, Results

# An invocation that ran no node logs far less.
TAIL_BYTES = 1024 * 1024

_HEADER = re.compile(r"^={10,} [\d:. -]+ \| ([0-9a-f-]{36}) ={10,}$", re.MULTILINE)
_FAILURE = re.compile(r"Command `\S+ (\w+)` failed at [\d:.]+ after ([\d.]+) seconds")
_ERROR = re.compile(r"Encountered an error:\n(.*?)(?=\n(?:\x1b\[0m)?\d\d:\d\d:\d\d|\Z)", re.DOTALL)
_COMMAND_LINE = re.compile(r"""'invocation_command': (['"])(.*?)\1[,}]""")
_OPTION = re.compile(r"(?:^| )(--?[a-z][a-z-]*)[ =]?")


def unfinished_invocation(target: Path, known: list[Results]) -> Results | None:
    """The log's last invocation, if it failed and is later than all the results in the target folder."""
    try:
        with (path := target.resolve().parent / "logs" / "dbt.log").open("rb") as file:
            status = path.stat()
            file.seek(max(0, status.st_size - TAIL_BYTES))
            text = file.read(TAIL_BYTES).decode(errors="replace").replace("\r\n", "\n")
    except OSError:
        return None
    *before, last = _HEADER.split(text)
    failure, error = _FAILURE.search(last), _ERROR.search(last)
    if not (before and failure and error) or failure[1] not in COMMANDS_THAT_RUN:
        return None
    # The log's own times have neither date nor zone.
    ended_at = datetime.fromtimestamp(status.st_mtime, UTC)
    if any(results.metadata.invocation_id == before[-1] or results.ended_at > ended_at for results in known):
        return None
    started_at = ended_at - timedelta(seconds=float(failure[2]))
    metadata = Metadata(ended_at.isoformat(), before[-1], started_at.isoformat())
    return Results(
        metadata, [NodeResult("", "error", message=error[1].strip())], _arguments(failure[1], last)
    )


def _arguments(command: str, log: str) -> Arguments:
    """The log has the command line without its quotes, which is enough for names but not for --vars."""
    _, *parts = _OPTION.split(match[2] if (match := _COMMAND_LINE.search(log)) else "")
    options = dict(zip(parts[::2], parts[1::2], strict=True))

    def given(*names: str) -> str | None:
        return next((options[name].strip() for name in names if name in options), None)

    return Arguments(
        which=command,
        target=given("--target", "-t"),
        profile=given("--profile"),
        select=given("--select", "-s", "--models", "-m"),
        exclude=given("--exclude"),
        selector=given("--selector"),
    )
