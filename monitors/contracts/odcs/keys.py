"""Keys that ODCS does not have. One is an error only if it looks like a slip that would drop a rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from monitors.contracts.odcs.schema import published
from monitors.contracts.problems import Finding
from monitors.validation.wording import misspelling_of, nearest
from monitors.validation.yaml_files import Location

# What version 3.0 or airflow-dq has besides, by the list that the entry is in.
ALSO_READ = {
    "": ("dataset", "owner", "quality"),
    "quality": ("params", "property", "column", "validValues"),
    "slaProperties": ("severity",),
}
# Losing one of these changes what is checked.
ENFORCING = {
    *("schema", "properties", "quality", "slaProperties", "relationships", "customProperties"),
    *("required", "unique", "primaryKey", "enum", "logicalType", "logicalTypeOptions", "physicalName"),
    *("metric", "rule", "arguments", "params", "query", "unit", "severity", "element", "validValues"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "pattern"),
}


@dataclass
class _Shape:
    """All that the schema allows at one place, under any condition."""

    schemas: list[dict[str, Any]]
    _inner: dict[str | None, "_Shape"] = field(default_factory=dict)

    @cached_property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for each in self.schemas for key in each.get("properties", ())))

    def inner(self, key: str | None) -> "_Shape":
        """Under a key, or for None in a list."""
        if key not in self._inner:
            found = (
                each.get("properties", {}).get(key) if key else each.get("items") for each in self.schemas
            )
            self._inner[key] = _Shape([part for each in found if each for part in _parts(each)])
        return self._inner[key]


def _parts(schema: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield schema
    if "$ref" in schema:
        named = published()
        for step in schema["$ref"].split("/")[1:]:
            named = named[step]
        yield from _parts(named)
    for each in (*schema.get("allOf", ()), *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from _parts(each)
    if "then" in schema:
        yield from _parts(schema["then"])


@cache
def _top() -> _Shape:
    return _Shape([published()])


def unknown_keys(node: Any, location: Location = (), shape: _Shape | None = None) -> Iterator[Finding]:
    shape = shape or _top()
    if isinstance(node, list):
        for index, each in enumerate(node):
            yield from unknown_keys(each, (*location, index), shape.inner(None))
    elif isinstance(node, dict) and shape.keys:
        within = str(location[-2]) if len(location) > 1 else "/".join(map(str, location))
        known = [*shape.keys, *ALSO_READ.get(within, ())]
        for key, each in node.items():
            if key not in known:
                yield _unknown(key, [name for name in known if name not in node], (*location, key))
            elif not location and key == "quality":
                yield from unknown_keys(each, (key,), shape.inner("schema").inner(None).inner(key))
            else:
                yield from unknown_keys(each, (*location, key), shape.inner(key))


def _unknown(key: str, unused: list[str], location: Location) -> Finding:
    operators = [each for each in unused if each.startswith("must")]
    meant = misspelling_of(key, unused, 0.82)
    if operators and (key.lower().startswith("must") or meant in operators):
        return location, "error", f"unknown operator {key[:100]!r}; {nearest(key, operators)}"
    # `requiredBy` is somebody's own key, and `requried` is not.
    if meant in ENFORCING and abs(len(key.replace("_", "")) - len(meant)) <= 1:
        return location, "error", f"unknown key {key!r}; did you mean {meant!r}?"
    hint = f"did you mean {meant!r}?" if meant else "customProperties is the place for it"
    return location, "warning", f"ODCS has no key {key[:100]!r} here, so it is kept but not read; {hint}"
