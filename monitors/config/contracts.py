"""The config's `contracts` section."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from monitors.validation.fields import Cadence, Section, Text


def _not_an_option(name: str) -> str:
    if name.startswith("-"):
        raise ValueError("must not start with a dash")
    return name


GitName = Annotated[Text, AfterValidator(_not_an_option)]


class GitConfig(Section):
    # What proposals branch from.
    base: GitName | None = None
    # Where they are pushed. Without one they stay in the local repository.
    remote: GitName | None = None


class ContractsConfig(Section):
    folder: Path | None = None
    warehouse: Text | None = None
    every: Cadence = timedelta(minutes=15)
    on_write: bool = True
    git: GitConfig = GitConfig()
