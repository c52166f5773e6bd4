"""Reads dbt's property files: which tables they describe, and what is known of each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import yaml

from monitors.contracts.importing.draft import Entry
from sql.errors import InputError


@dataclass(frozen=True)
class Resource:
    """A model, seed, snapshot or table of a source."""

    name: str
    source: str | None
    # Its name in the warehouse.
    table: str
    entry: Entry
    # What a source says for all its tables.
    inherited: Entry

    @property
    def label(self) -> str:
        return f"{self.source}.{self.name}" if self.source else self.name

    def setting(self, key: str) -> Any:
        """The table's own setting outranks its source's, even where it is null."""
        places = (config_of(self.entry), self.entry, config_of(self.inherited), self.inherited)
        return next((each[key] for each in places if key in each), None)


def read_resources(files: Mapping[str, bytes], schema: str | None) -> list[Resource]:
    """`schema` is where dbt builds, which only its profile knows."""
    found: list[Resource] = []
    for path, content in files.items():
        try:
            # With dbt's own reader, since readers differ on a bare `yes` or `Y`.
            document = yaml.safe_load(content)
            found += _resources(document, schema) if isinstance(document, dict) else []
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(f"{path} is not a dbt property file: {' '.join(str(error).split())}") from None
    if not found:
        raise InputError(
            f"No models, sources, seeds or snapshots are described in {', '.join(files) or 'that folder'}. "
            "Give dbt's schema.yml, or a folder that holds it."
        )
    return found


def config_of(entry: Entry) -> Entry:
    config = entry.get("config")
    return config if isinstance(config, dict) else {}


def listed(entry: Entry, *keys: str) -> list[Any]:
    for key in keys:
        if not isinstance(entry.get(key) or [], list):
            raise InputError(f"`{key}` of {entry.get('name', 'the file')} must be a list.")
    return [each for key in keys for each in entry.get(key) or []]


def named(entry: Entry, *keys: str) -> list[Entry]:
    items = listed(entry, *keys)
    if not all(isinstance(each, dict) and each.get("name") is not None for each in items):
        raise InputError(f"Each item under `{keys[0]}` of {entry.get('name', 'the file')} needs a `name`.")
    return [each | {"name": str(each["name"])} for each in items]


def _resources(document: Entry, schema: str | None) -> Iterator[Resource]:
    # dbt_project.yml has these keys too, but holds settings under them.
    if "profile" in document or "config-version" in document:
        return
    for source in named(document, "sources"):
        for table in named(source, "tables"):
            place = f"{source.get('schema') or source['name']}.{table.get('identifier') or table['name']}"
            yield Resource(table["name"], source["name"], place, table, source)
    for entry in map(_latest_version, named(document, "models", "seeds", "snapshots")):
        config = config_of(entry)
        suffix = f"_v{entry['v']}".replace(".", "_") if "v" in entry else ""
        # By default dbt adds a custom schema to the target's.
        built_in = config.get("target_schema") or (
            schema and "_".join(str(each) for each in (schema, config.get("schema")) if each)
        )
        name = config.get("alias") or entry["name"] + suffix
        yield Resource(entry["name"], None, f"{built_in}.{name}" if built_in else str(name), entry, {})


def _latest_version(model: Entry) -> Entry:
    versions = [each for each in listed(model, "versions") if isinstance(each, dict) and "v" in each]
    if not versions:
        return model
    newest = max(versions, key=lambda each: str(each["v"]).zfill(20))
    latest = next((each for each in versions if str(each["v"]) == str(model.get("latest_version"))), newest)
    own = [each for each in listed(latest, "columns") if isinstance(each, dict)]
    choice: Entry = next((each for each in own if "include" in each), {"include": "all"})
    added = [each for each in own if "name" in each]
    dropped = [*listed(choice, "exclude"), *(each["name"] for each in added)]
    kept = [
        each
        for each in named(model, "columns")
        if each["name"] not in dropped
        and (choice["include"] in ("all", "*") or each["name"] in listed(choice, "include"))
    ]
    has_own_tests = "tests" in latest or "data_tests" in latest
    base = model | ({"tests": None, "data_tests": None} if has_own_tests else {})
    return base | latest | {"columns": kept + added, "config": config_of(model) | config_of(latest)}
