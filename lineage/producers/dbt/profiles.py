"""What a dbt command will do, as far as its arguments and its project's files tell before it runs."""

import argparse
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import SandboxedEnvironment
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lineage.producers.dbt.artifacts import COMMANDS_THAT_RUN, Arguments

FRESHNESS = "source freshness"
# As dbt-ol writes them, so that both name a table alike.
NAMESPACES = {
    "athena": "awsathena://athena.{region_name}.amazonaws.com",
    "bigquery": "bigquery",
    "databricks": "databricks://{host}",
    "duckdb": "duckdb://{path}",
    "fabric": "fabric-warehouse://{server}",
    "snowflake": "snowflake://{account}",
    "sqlserver": "mssql://{server}:{port}",
} | {kind: f"{kind}://{{host}}:{{port}}" for kind in ("clickhouse", "postgres", "redshift", "spark", "trino")}
_FIELD = re.compile(r"\{(\w+)\}")
_OPTIONS = (
    *(("--target", "-t"), ("--profile",), ("--project-dir",), ("--profiles-dir",), ("--target-path",)),
    *(("--vars",), ("--selector",), ("--log-format",), ("--log-level",), ("--log-path",)),
    *(("--log-format-file",), ("--log-level-file",), ("--warn-error-options",), ("--printer-width",)),
)


@dataclass(frozen=True)
class DbtCommand:
    # `which` is None for a command that builds and tests nothing.
    arguments: Arguments
    project: str
    target_folder: Path
    # Where its tables are. None if the profile does not say.
    dataset_namespace: str | None


def read_command(words: Sequence[str], environment: Mapping[str, str], folder: Path) -> DbtCommand:
    """Whatever cannot be read is left for dbt to complain of."""
    options, rest = _parsed(words)

    def setting(name: str) -> str | None:
        variable = name.upper()
        given: str | None = getattr(options, name, None)
        return given or environment.get(f"DBT_ENGINE_{variable}") or environment.get(f"DBT_{variable}")

    def text(value: object) -> str:
        return _rendered(value, environment)

    above = (place for place in (folder, *folder.parents) if (place / "dbt_project.yml").exists())
    root = folder / (setting("project_dir") or next(above, folder))
    project = _document(root / "dbt_project.yml")
    places = (
        [folder / given]
        if (given := setting("profiles_dir"))
        else [folder, root, Path("~/.dbt").expanduser()]
    )
    profiles = next(filter(None, (_document(place / "profiles.yml") for place in places)), {})
    profile = _mapping(profiles.get(setting("profile") or text(project.get("profile"))))
    target = setting("target") or text(profile.get("target")) or None
    output = _mapping(_mapping(profile.get("outputs")).get(target or "default"))
    form = NAMESPACES.get(text(output.get("type")), "")
    fields = {name: text(output.get(name)) for name in _FIELD.findall(form)}
    arguments = Arguments(
        which=_command_in(rest),
        target=target,
        profile=setting("profile"),
        vars=options.vars,
        select=options.select,
        exclude=options.exclude,
        selector=options.selector,
        full_refresh=options.full_refresh,
    )
    return DbtCommand(
        arguments,
        text(project.get("name")) or root.resolve().name,
        root / (setting("target_path") or text(project.get("target-path")) or "target"),
        form.format(**fields) if form and all(fields.values()) else None,
    )


def _parsed(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for names in _OPTIONS:
        parser.add_argument(*names, nargs="?")
    parser.add_argument("--select", "-s", "--models", "--model", "-m", nargs="*", action="extend")
    parser.add_argument("--exclude", nargs="*", action="extend")
    parser.add_argument("--full-refresh", "-f", action="store_true")
    with suppress(argparse.ArgumentError):
        return parser.parse_known_args(words)
    return parser.parse_known_args([])[0], list(words)


def _command_in(words: Sequence[str]) -> str | None:
    plain = [word for word in words if not word.startswith("-")]
    if {"--help", "-h", "--version", "-V"} & set(words):
        return None
    if plain[:2] == FRESHNESS.split():
        return FRESHNESS
    return plain[0] if plain and plain[0] in COMMANDS_THAT_RUN else None


def _document(path: Path) -> dict[Any, Any]:
    with suppress(OSError, ValueError, YAMLError, RecursionError):
        yaml = YAML(typ="safe")
        yaml.allow_duplicate_keys = True
        return _mapping(yaml.load(path))
    return {}


def _mapping(value: object) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}


def _rendered(value: object, environment: Mapping[str, str]) -> str:
    def env_var(name: str, default: object = "") -> object:
        # dbt keeps these out of all that it writes.
        return "" if name.startswith("DBT_ENV_SECRET") else environment.get(name, default)

    jinja = SandboxedEnvironment()
    jinja.filters |= dict.fromkeys(("as_number", "as_text", "as_bool", "as_native"), str)
    with suppress(TemplateError, TypeError, ValueError):
        return jinja.from_string("" if value is None else str(value)).render(env_var=env_var)
    return ""
