"""Sets up the log of the server and of its children: text for people, or a JSON object per line."""

import json
import logging
import os
import sys
import threading
from datetime import UTC, datetime
from enum import StrEnum

from lineage.redaction import redact

FORMAT_VARIABLE = "HOPWATCH_LOG_FORMAT"
# Libraries say nothing below a warning: they log addresses and headers, and a webhook's address is a secret.
OURS = ("collector", "monitors", "lineage", "sql")
# Its warnings quote addresses too, and what went wrong reaches us as an error anyway.
MUTED = "urllib3"

_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"

    @property
    def number(self) -> int:
        return logging.getLevelNamesMapping()[self.name]


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that no line of somebody's text can pass for an entry.
        lines = "\n    ".join(redact(super().format(record)).splitlines())
        return f"{_time(record)} {record.levelname} {lines}"


class JsonFormatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes a field."""

    def format(self, record: logging.LogRecord) -> str:
        entry: dict[str, object] = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "message": redact(record.getMessage()),
            "logger": record.name,
            "pid": record.process,
        }
        for key, value in vars(record).items():
            if key not in _STANDARD_FIELDS and value is not None:
                entry.setdefault(key, value if isinstance(value, int | float) else redact(str(value)))
        if record.exc_info:
            entry["exception"] = redact(self.formatException(record.exc_info))
        return json.dumps(entry)


def configure_logging(level: int = logging.INFO, log_format: LogFormat | None = None) -> None:
    """A child process leaves the format out, and gets its parent's."""
    if log_format:
        os.environ[FORMAT_VARIABLE] = log_format
    handler = logging.StreamHandler()
    handler.setFormatter(
        JsonFormatter() if os.environ.get(FORMAT_VARIABLE) == LogFormat.JSON else TextFormatter()
    )
    # When a connection breaks under a read, SQLAlchemy adds a traceback to the error that we report.
    handler.addFilter(lambda record: record.msg != "Error closing cursor")
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    for name in OURS:
        logging.getLogger(name).setLevel(level)
    logging.getLogger(MUTED).setLevel(logging.CRITICAL)
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: _log_crash(error)
    threading.excepthook = lambda crash: _log_crash(crash.exc_value)


def is_logging_json() -> bool:
    return any(isinstance(handler.formatter, JsonFormatter) for handler in logging.getLogger().handlers)


def _log_crash(error: BaseException | None) -> None:
    if not isinstance(error, KeyboardInterrupt | SystemExit):
        logging.getLogger(__name__).critical("Stopped by an unexpected error", exc_info=error)


def _time(record: logging.LogRecord) -> str:
    return (
        datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    )
