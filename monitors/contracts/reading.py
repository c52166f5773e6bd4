"""Reads a contract, or refuses it with every error and its line."""

from pathlib import Path

from monitors.contracts.contract import Contract
from monitors.contracts.linting import examined
from monitors.contracts.problems import ContractError, Problem
from monitors.contracts.yaml_text import MAX_BYTES

__all__ = ["ContractError", "file_content", "read_contract", "read_contract_file"]


def read_contract(text: str | bytes, source: str) -> Contract:
    lint, contract = examined(text, source)
    if contract is None:
        raise ContractError(source, lint.problems)
    return contract


def read_contract_file(path: Path) -> Contract:
    return read_contract(file_content(path), str(path))


def file_content(path: Path) -> bytes:
    """Of a file that is too large, only enough to show it."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ContractError(str(path), [Problem(1, "error", f"cannot be read: {error.strerror}")]) from None
