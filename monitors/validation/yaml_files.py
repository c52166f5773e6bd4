"""What reading the config and reading a contract share."""

import re
from typing import Any

from ruamel.yaml.error import MarkedYAMLError

# The keys and list positions that lead to a value.
Location = tuple[str | int, ...]

# ruamel has no error of its own for these.
MISFIT_TAG = "a value does not fit its tag, such as !!int, or the %YAML version is unknown; take that out"
HINTS = {
    "duplicate": "keep one",
    "\\t": "indent with spaces, not tabs",
    "another document": "remove this `---`, or put what follows in a file of its own",
}
USUAL_HINT = "check the indentation, and quote a value that starts with * or holds { or a colon"
# A secret that starts with * or ! is read as an alias or a tag, and the parser's message quotes it.
_QUOTED = re.compile(r"""(?:(?<=alias)|(?<=handle)|(?<=tag)|:) ['"].*""")


def syntax_fault(error: MarkedYAMLError, max_depth: int) -> tuple[int, str]:
    """Its line, and what to do. No value is quoted, since it may be a secret."""
    mark = error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    if "depth" in type(error).__name__.lower():
        return line, f"not valid YAML: nested more than {max_depth} levels deep"
    problem = str(error.problem or error.context).partition(" with value ")[0].strip()[:200]
    hint = next((hint for sign, hint in HINTS.items() if sign in problem), USUAL_HINT)
    return line, f"not valid YAML: {problem if 'duplicate' in problem else unquoted(problem)}; {hint}"


def unquoted(message: str) -> str:
    return _QUOTED.sub("", message)


def whole_characters(text: str) -> str:
    """JSON writes an emoji as two escapes, which YAML leaves apart."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def line_of(document: Any, location: Location) -> int:
    line, node = 0, document
    for step in location:
        try:
            line = node.lc.data[step][0]
            node = node[step]
        except (AttributeError, KeyError, IndexError, TypeError):
            break
    return line + 1
