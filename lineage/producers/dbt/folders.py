"""Finds dbt's artifacts among the files to import, and reads them."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from lineage.names import GUESSED_SCHEME, Name, name_parts, normal_namespace, scheme_of
from lineage.producers.dbt.artifacts import Manifest, Results
from lineage.producers.dbt.converter import Converter, Wrapping
from lineage.producers.dbt.log import unfinished_invocation
from lineage.producers.event import BadEventError
from lineage.streams import GZIP_ERRORS, as_text, unpacked

Artifact = TypeVar("Artifact")

MAX_BYTES = 1024 * 1024 * 1024
HEAD_BYTES = 1000
TABLES_COMPARED = 5
# Left by `hopwatch dbt`, so that an import of the folder makes the very same events.
WRAPPING_FILE = "hopwatch_invocation.json"

_SCHEMA_VERSION = re.compile(r'"dbt_schema_version"\s*:\s*"[^"]*/dbt/([\w-]+)/')
_PLAIN: dict[type, type] = {inspect.StrType: str, inspect.IntType: int, inspect.BoolType: bool}
_BY_NAME = re.compile(r"(manifest|run_results|sources|catalog)\.json(\.gz)?")


@dataclass(frozen=True)
class Placement:
    """Artifacts say neither where the warehouse is nor which namespace dbt-ol reports under."""

    dataset_namespace: str | None
    job_namespace: str | None
    find_datasets: Callable[[str], list[Name]]
    find_jobs: Callable[[str], list[Name]]


def artifact_kind(path: Path) -> str | None:
    """`manifest`, `run-results`, `sources` and so on, by the file's content or else by its name."""
    with suppress(OSError, *GZIP_ERRORS), path.open("rb") as file:
        if match := _SCHEMA_VERSION.search(as_text(unpacked(file).read(HEAD_BYTES), "ignore")):
            return match[1]
    return match[1].replace("_", "-") if (match := _BY_NAME.fullmatch(path.name)) else None


def read_artifacts(
    files: Sequence[tuple[Path, str]], placement: Placement, report: Callable[[str], None]
) -> tuple[str, Iterator[bytes]]:
    """The files of one folder, as the namespace given to their tables and their events."""

    def load(kind: str, model: type[Artifact]) -> list[Artifact]:
        loaded = []
        for path in (path for path, file_kind in files if file_kind == kind):
            try:
                loaded.append(load_artifact(path, model))
            except BadEventError as error:
                report(f"{path}: {error}")
        return loaded

    manifests = load("manifest", Manifest)
    if not manifests:
        raise BadEventError(
            "dbt's results cannot be read without a manifest.json beside them; name the target folder"
        )
    manifest = max(manifests, key=lambda candidate: candidate.metadata.generated_at)
    results = load("run-results", Results)
    if wrapping := _wrapping_of(files[0][0].parent, results):
        converter = Converter(manifest, wrapping.job_namespace, wrapping.dataset_namespace, wrapping)
    else:
        home = placement.dataset_namespace or _dataset_namespace(manifest, placement)
        converter = Converter(manifest, placement.job_namespace or _job_namespace(manifest, placement), home)
    pairs = list(zip_longest(results, load("sources", Results))) or [(None, None)]
    died = unfinished_invocation(files[0][0].parent, results)
    unwrapped = replace(converter, wrapping=None)
    events = chain(*(converter.events(*pair) for pair in pairs), unwrapped.invocation(died) if died else ())
    return converter.dataset_namespace, (json.dumps(event).encode() for event in events)


def _wrapping_of(folder: Path, results: list[Results]) -> Wrapping | None:
    with suppress(OSError, ValueError):
        wrapping = msgspec.json.decode((folder / WRAPPING_FILE).read_bytes(), type=Wrapping)
        return (
            wrapping
            if [result.metadata.invocation_id for result in results] == [wrapping.invocation_id]
            else None
        )
    return None


def _dataset_namespace(manifest: Manifest, placement: Placement) -> str:
    """Where the store already has these tables, on this kind of warehouse."""
    adapter = manifest.metadata.adapter_type or "warehouse"
    nodes = [*manifest.sources.values()][:TABLES_COMPARED] + manifest.built[:TABLES_COMPARED]
    homes = {
        normal_namespace(dataset.namespace): dataset.namespace
        for node in nodes
        for dataset in placement.find_datasets(node.table)
        if name_parts(dataset.name) == name_parts(node.table)
        and scheme_of(dataset.namespace) == scheme_of(adapter)
    }
    if len(homes) > 1:
        raise BadEventError(
            f"these tables are known in {' and in '.join(sorted(homes.values()))}; choose with --namespace"
        )
    presumed = "bigquery" if adapter == "bigquery" else f"{GUESSED_SCHEME}{manifest.metadata.project_name}"
    return next(iter(homes.values()), presumed)


def _job_namespace(manifest: Manifest, placement: Placement) -> str:
    jobs = (
        job
        for node in manifest.built[:TABLES_COMPARED]
        for job in placement.find_jobs(node.unique_id.partition(".")[2])
    )
    counts = Counter(job.namespace for job in jobs)
    return max(sorted(counts), key=counts.__getitem__, default="dbt")


def load_artifact(path: Path, model: type[Artifact]) -> Artifact:
    content = _content(path)
    with suppress(ValueError, RecursionError):
        # Straight into the models, which skips the macros that make up most of a manifest.
        return msgspec.json.decode(content, type=model, strict=False)
    try:
        return _without_odd_fields(json.loads(as_text(content)), model)
    except msgspec.ValidationError as error:
        raise BadEventError(f"is not an artifact of dbt 1.x: {error}") from None
    except (ValueError, RecursionError) as error:
        raise BadEventError(f"not valid JSON: {error}") from None


def _without_odd_fields(value: Any, model: type[Artifact]) -> Artifact:
    """A field of an unexpected type counts as absent, and an entry without a required one is left out."""
    # Where nothing is left, the error is about the whole file.
    return msgspec.convert(_pruned(value, inspect.type_info(model)) or value, model, strict=False)


def _pruned(value: Any, expected: inspect.Type) -> Any:
    """None if nothing of the value can be used."""
    if isinstance(expected, inspect.UnionType):
        return next((kept for member in expected.types if (kept := _pruned(value, member)) is not None), None)
    if isinstance(expected, inspect.StructType) and isinstance(value, dict):
        fields = {
            field.encode_name: _pruned(value.get(field.encode_name), field.type) for field in expected.fields
        }
        is_whole = all(fields[field.encode_name] is not None for field in expected.fields if field.required)
        return {name: kept for name, kept in fields.items() if kept is not None} if is_whole else None
    if isinstance(expected, inspect.DictType) and isinstance(value, dict):
        entries = ((key, _pruned(entry, expected.value_type)) for key, entry in value.items())
        return {key: kept for key, kept in entries if kept is not None}
    if isinstance(expected, inspect.ListType) and isinstance(value, list):
        return [kept for entry in value if (kept := _pruned(entry, expected.item_type)) is not None]
    if isinstance(expected, inspect.TupleType) and isinstance(value, list):
        return value if [type(entry) for entry in value] == [str] * len(expected.item_types) else None
    return (
        value if isinstance(expected, inspect.AnyType) or type(value) is _PLAIN.get(type(expected)) else None
    )


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            source = unpacked(file)
            # Seeking unpacks gzip a piece at a time, so the refusal takes little memory.
            source.seek(MAX_BYTES)
            if source.read(1):
                raise BadEventError("is larger than 1 GiB")
            source.seek(0)
            return source.read()
    except (OSError, *GZIP_ERRORS) as error:
        raise BadEventError(f"cannot be read: {error}") from None
