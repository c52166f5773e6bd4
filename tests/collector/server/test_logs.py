import subprocess
import sys

BROKEN_READ = """
import logging, sqlalchemy
from collector.server.logs import configure_logging
configure_logging()
sqlalchemy.create_engine("sqlite://").connect()._safe_close_cursor(None)
logging.getLogger("sqlalchemy.pool").error("Another error")
"""


def test_a_cursor_that_cannot_be_closed_adds_no_traceback():
    log = subprocess.run(
        [sys.executable, "-c", BROKEN_READ], capture_output=True, text=True, check=True
    ).stderr
    assert ("Traceback" in log, "Another error" in log) == (False, True)
