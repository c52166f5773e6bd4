"""Finds and reads the config file."""

import os
from pathlib import Path

from monitors.config.loading import load_config
from monitors.config.sections import Config
from sql.errors import InputError

DEFAULT_CONFIG = Path("hopwatch.yaml")


def config_path(given: Path | None) -> Path | None:
    return given or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)


def read_config(given: Path | None) -> Config:
    path = config_path(given)
    return load_config(path, os.environ) if path else Config()


def reread_config(path: Path | None) -> Config:
    """`path` is the file read at the start. One that has since gone or been emptied would end all alerts."""
    config = read_config(path)
    if path and not config.model_fields_set and _is_blank(path):
        raise InputError(f"The config {path} is empty. Write {{}} in it if you mean to have no settings.")
    return config


def _is_blank(path: Path) -> bool:
    try:
        return not path.read_bytes().strip()
    except OSError:
        return True
