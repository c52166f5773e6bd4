"""Reads a contract, or refuses it with every error and its line."""

from pathlib import Path

from monitors.contracts.contract import Contract
from monitors.contracts.linting import examined
from monitors.contracts.problems import ContractError
from monitors.contracts.yaml_text import file_content


def read_contract(text: str | bytes, source: str) -> Contract:
    lint, contract = examined(text, source)
    if contract is None:
        raise ContractError(source, lint.problems)
    return contract


def read_contract_file(path: Path) -> Contract:
    return read_contract(file_content(path), str(path))
