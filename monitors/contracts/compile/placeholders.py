"""Rewrites datacontract-cli's placeholders as those that a check's SQL has."""

import re

SPELLINGS = {
    **dict.fromkeys(("table", "object", "model"), "table"),
    **dict.fromkeys(("column", "property", "field"), "column"),
    **dict.fromkeys(("schema", "dataset"), "schema"),
    **dict.fromkeys(("database", "catalog", "project"), "database"),
}
# Inside quotes these give the bare name, as they do in the config.
QUOTABLE = ("table", "object", "column", "property")

_QUOTES = "\"'`"
_HOLE = re.compile(rf"\$?(?<!\{{)\{{({'|'.join(SPELLINGS)})\}}")
# Placeholders that are joined by dots, perhaps with a plain name last, and the quotes among them.
_NAME = re.compile(
    rf"[{_QUOTES}]?{_HOLE.pattern}(?:[{_QUOTES}]?\.[{_QUOTES}]?{_HOLE.pattern})*(?P<plain>\.\w+)?[{_QUOTES}]?"
)
_COMPARED = re.compile(r"(=|<>|\blike|\bin\s*\()\s*\Z", re.I)


def with_own_placeholders(sql: str) -> str:
    return _NAME.sub(_rewritten, sql)


def _rewritten(found: re.Match[str]) -> str:
    text, written = found[0], _HOLE.findall(found[0])
    holes = [SPELLINGS[name] for name in written]
    # The table comes with its own schema, which in a gate is the staging table's.
    holes = holes[holes.index("table") :] if "table" in holes else holes
    name = ".".join(f"{{{hole}}}" for hole in holes) + (found["plain"] or "")
    is_paired = all(text.count(quote) % 2 == 0 for quote in _QUOTES)
    is_compared = text[0] == "'" and _COMPARED.search(found.string, max(0, found.start() - 40), found.start())
    is_text = is_compared or (len(written) == 1 and written[0] in QUOTABLE and text[0] != "`")
    if is_paired and not is_text:
        return name
    return f"{text[0] * (text[0] in _QUOTES)}{name}{text[-1] * (text[-1] in _QUOTES)}"
