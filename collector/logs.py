"""Sets up the server's log."""

import logging

# httpx logs each request's address, and a webhook's address is a secret.
CHATTY = ("httpx", "httpcore", "apscheduler", "alembic", "uvicorn", "filelock")


def configure_logging(level: int = logging.INFO) -> None:
    logging.basicConfig(level=level, format="%(asctime)s %(levelname)s %(message)s")
    for name in CHATTY:
        logging.getLogger(name).setLevel(max(level, logging.WARNING))
