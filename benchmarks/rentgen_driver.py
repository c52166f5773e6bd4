"""Runs in Data.Rentgen's environment. Saves each file named on standard input, and prints its event count."""

import asyncio
import logging
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from data_rentgen.consumer.extractors import BatchExtractor
from data_rentgen.consumer.saver import DatabaseSaver
from data_rentgen.db.factory import create_session_factory
from data_rentgen.db.settings import DatabaseSettings
from data_rentgen.openlineage.run_event import OpenLineageRunEvent
from pydantic import TypeAdapter

# It partitions by event time, and runs by the time in their ids, which in the benchmark count up from 1970.
YEARS = (1970, datetime.now(UTC).year - 1)


def create_tables(url: str) -> None:
    environment = os.environ | {"DATA_RENTGEN__DATABASE__URL": url}
    spans = [
        ("--start", f"{year}-01-01", "--end", f"{year + 2}-01-01", "--granularity", "year") for year in YEARS
    ]
    for step in (
        ("migrations", "upgrade", "head"),
        *(("scripts.create_partitions", *span) for span in spans),
    ):
        command = [sys.executable, "-m", f"data_rentgen.db.{step[0]}", *step[1:]]
        subprocess.run(command, env=environment, check=True, capture_output=True)


async def save_files(url: str, batch: int) -> None:
    sessions, reader = create_session_factory(DatabaseSettings(url=url)), TypeAdapter(OpenLineageRunEvent)
    for path in sys.stdin:
        lines = Path(path.strip()).read_bytes().splitlines()
        for start in range(0, len(lines), batch):
            extractor = BatchExtractor()
            extractor.add_events([reader.validate_json(line) for line in lines[start : start + batch]])
            async with sessions() as session:
                await DatabaseSaver(session, logging.getLogger(__name__)).save(extractor.result)
        print(len(lines), flush=True)


if __name__ == "__main__":
    database = sys.argv[1].replace("postgresql://postgres@", "postgresql+asyncpg://postgres:unused@")
    create_tables(database)
    asyncio.run(save_files(database, int(sys.argv[2])))
