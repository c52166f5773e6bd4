"""Names of jobs and datasets: their normal form on each platform, and the keys that index them."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

# Of datasets imported from a tool's artifacts, which do not say where the warehouse is.
GUESSED_SCHEME = "dbt://"

_IDENTIFIER = re.compile(r'"([^"]*)"|`([^`]*)`|\[([^\]]*)\]|([^.]+)')
_REDSHIFT_HOST = re.compile(r"([^.]+)\.[^.]+\.([^.]+)\.redshift(?:-serverless)?\.amazonaws\.com(?:\.cn)?")

# Normal namespaces that are two spellings of one server. Stored keys are hashes of normal names, so these
# cannot be folded into `normal_namespace`.
_TWINS = [
    (re.compile(pattern), twin)
    for pattern, twin in (
        (r"(trino://[^:/]+):443", r"\1"),
        (r"(trino://[^:/]+)", r"\1:443"),
        (r"(clickhouse://[^:/]+):8443", r"\1"),
        (r"(clickhouse://[^:/]+)", r"\1:8443"),
        # One producer takes a cloud's name in an account's name for part of a locator.
        (r"(snowflake://\w+)-(aws|gcp|azure)-([\w-]+)", r"\1.\3.\2"),
        (r"(snowflake://\w+)\.([\w-]+)\.(aws|gcp|azure)", r"\1-\3-\2"),
    )
]


@dataclass(frozen=True, order=True, slots=True)
class Name:
    namespace: str
    name: str

    @property
    def key(self) -> int:
        return _name_key(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.name} ({self.namespace})"


def key_of(*parts: str) -> int:
    """A 64-bit hash. Names can be longer than a PostgreSQL index entry, so hashes are indexed instead."""
    joined = "\x00".join(parts).encode(errors="surrogatepass")
    return int.from_bytes(blake2b(joined, digest_size=8).digest(), signed=True)


_name_key = lru_cache(maxsize=16384)(key_of)


def name_parts(name: str) -> list[str]:
    """The steps of a table name or path, for loose matching of what people type."""
    return re.split(r"[./]", re.sub(r'["`\[\]]', "", name).lower().strip("/"))


def ends_with(name: str, suffix: str) -> bool:
    """By whole steps, in any letter case and however they are quoted."""
    steps = name_parts(suffix)
    return name_parts(name)[-len(steps) :] == steps


def leaf_key(name: str) -> int:
    return key_of(name_parts(name)[-1])


def _table(fold: Callable[[str], str] = str, *, quotes_keep_case: bool = False) -> Callable[[str], str]:
    def part(match: re.Match[str]) -> str:
        bare = match[match.lastindex or 0]
        if quotes_keep_case and match[1] and fold(bare) != bare:
            return match[0]
        return fold(bare)

    return lambda name: _IDENTIFIER.sub(part, name)


def _object_key(name: str) -> str:
    return name.strip("/") or "/"


def _file_path(name: str) -> str:
    return name.rstrip("/") or "/"


def _snowflake_account(host: str) -> str:
    account, *place = host.removesuffix(".snowflakecomputing.com").removesuffix(".privatelink").split(".")
    if "-" in account:
        return account.replace("_", "-")
    # The region and cloud that OpenLineage's clients add to a bare locator.
    return ".".join([account, *place, *["us-west-1", "aws"][len(place) :]])


def _redshift_cluster(host: str) -> str:
    match = _REDSHIFT_HOST.fullmatch(host)
    return f"{match[1]}.{match[2]}" if match else host


@dataclass(frozen=True)
class Platform:
    name: Callable[[str], str] = str
    port: int | None = None
    host: Callable[[str], str] = str
    located_by_path: bool = False


_ANY_CASE = _table(str.lower)
PLATFORMS = {
    "postgres": Platform(_table(str.lower, quotes_keep_case=True), 5432),
    "redshift": Platform(_ANY_CASE, 5439, _redshift_cluster),
    "snowflake": Platform(_table(str.upper, quotes_keep_case=True), 443, _snowflake_account),
    "oracle": Platform(_table(str.upper, quotes_keep_case=True), 1521),
    "mysql": Platform(_table(), 3306),
    "clickhouse": Platform(_table(), 8123),
    "bigquery": Platform(_table()),
    "sqlserver": Platform(_ANY_CASE, 1433),
    "unitycatalog": Platform(_ANY_CASE, 443),
    "trino": Platform(_ANY_CASE),
    "hive": Platform(_ANY_CASE),
    "dbt": Platform(_ANY_CASE),
    "awsathena": Platform(_ANY_CASE),
    "duckdb": Platform(_ANY_CASE, located_by_path=True),
    "sqlite": Platform(_ANY_CASE, located_by_path=True),
    "kafka": Platform(port=9092),
    "s3": Platform(_object_key),
    "gs": Platform(_object_key),
    "abfss": Platform(_object_key),
    "wasbs": Platform(_object_key),
    "hdfs": Platform(_file_path),
    "file": Platform(_file_path, host=lambda host: "" if host == "localhost" else host),
}
SCHEME_SYNONYMS = {
    "postgresql": "postgres",
    "mariadb": "mysql",
    "mssql": "sqlserver",
    "databricks": "unitycatalog",
    "s3a": "s3",
    "s3n": "s3",
    "gcs": "gs",
    "abfs": "abfss",
    "wasb": "wasbs",
}


def scheme_of(namespace: str) -> str:
    scheme = namespace.partition("://")[0].lower().removeprefix("jdbc:").partition("+")[0].rstrip(":")
    return SCHEME_SYNONYMS.get(scheme, scheme)


@lru_cache(maxsize=4096)
def normal_namespace(namespace: str) -> str:
    scheme = scheme_of(namespace)
    platform = PLATFORMS.get(scheme)
    if platform is None:
        return namespace
    location = re.split(r"[?;]", namespace.partition("://")[2])[0]
    if location and platform.located_by_path:
        return f"{scheme}://{posixpath.normpath(location)}"
    address, _, path = location.partition("/")
    host, port = address.lower(), ""
    if match := re.fullmatch(r"(.*):(\d+)", host):
        host, port = match[1], match[2]
    address = platform.host(host.rstrip(".")) if host else ""
    if port and port != str(platform.port):
        address += f":{port}"
    location = f"{address}/{path}".rstrip("/")
    return f"{scheme}://{location}" if location else scheme


@lru_cache(maxsize=4096)
def twin_namespace(normal: str) -> str | None:
    """The other normal namespace under which producers know the same server."""
    return next(
        (match.expand(twin) for pattern, twin in _TWINS if (match := pattern.fullmatch(normal))), None
    )


@lru_cache(maxsize=16384)
def normal_name(spelling: Name) -> Name:
    platform = PLATFORMS.get(scheme_of(spelling.namespace))
    if platform is None:
        return spelling
    return Name(normal_namespace(spelling.namespace), platform.name(spelling.name))
