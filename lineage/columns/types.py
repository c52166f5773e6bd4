"""Compares two lists of columns. Synonyms of a type and letter case are no difference."""

import re
from collections.abc import Mapping

SYNONYMS = {
    "smallint": ("int2", "int16", "short"),
    "integer": ("int", "int4", "int32", "serial", "mediumint"),
    "bigint": ("int8", "int64", "long", "bigserial"),
    "real": ("float4", "float32"),
    "double": ("double precision", "float8", "float64", "float"),
    "numeric": ("decimal", "number", "dec"),
    "boolean": ("bool",),
    "text": ("varchar", "character varying", "string", "nvarchar", "varchar2", "clob"),
    "char": ("character", "bpchar", "nchar"),
    "timestamp": ("timestamp without time zone", "datetime", "timestamp_ntz"),
    "timestamptz": ("timestamp with time zone", "timestamp_tz"),
    "time": ("time without time zone",),
    "timetz": ("time with time zone",),
    "binary": ("bytea", "blob", "bytes", "varbinary"),
}
_PLAIN = {synonym: name for name, synonyms in SYNONYMS.items() for synonym in synonyms}
_SIZE = re.compile(r"\s*\(([\d, ]+)\)")


def plain_type(name: str) -> str:
    bare = " ".join(_SIZE.sub("", name.lower()).split())
    return _PLAIN.get(bare, bare)


def same_type(one: str, other: str) -> bool:
    """A size counts only where both sides give one."""
    sizes = [match[1].replace(" ", "") for each in (one, other) if (match := _SIZE.search(each))]
    return plain_type(one) == plain_type(other) and len(set(sizes)) <= 1


def column_differences(before: Mapping[str, str | None], after: Mapping[str, str | None]) -> list[str]:
    old, new = ({name.lower(): (name, kind) for name, kind in each.items()} for each in (before, after))
    found = [f"{old[key][0]} was removed" for key in old if key not in new]
    found += [f"{new[key][0]} was added" for key in new if key not in old]
    for key, (name, kind) in new.items():
        was = old[key][1] if key in old else None
        if was and kind and not same_type(was, kind):
            found.append(f"{name} changed from {was} to {kind}")
    return found
