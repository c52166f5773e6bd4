"""A contract's YAML. Comments and order survive, and dates stay the text that was written."""

import io
import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, ScalarNode
from ruamel.yaml.representer import RoundTripRepresenter
from ruamel.yaml.scalarbool import ScalarBoolean

from lineage.streams import as_text
from lineage.text import first_line
from monitors.contracts.contract import ContractError, LintProblem
from monitors.validation import MISFIT_TAG, no_break_space, syntax_fault, whole_characters

MAX_BYTES = 1024 * 1024
MAX_VALUES = 100_000
MAX_DEPTH = 40
TIMESTAMP = "tag:yaml.org,2002:timestamp"
_FIRST_LIST = re.compile(r"^\w+: *(?:#.*)?\n(?: *(?:#.*)?\n)*( *)- ", re.M)
_OPENING = re.compile(r"(?: *(?:#.*)?\n)*--- *\n")


class _DateText(str):
    """Written back without quotes."""


class _TooLargeError(Exception):
    pass


class _Constructor(RoundTripConstructor):
    def construct_document(self, node: Any) -> Any:
        """Measures what the aliases expand to, before anything follows them."""
        waiting, values, characters = [(node, 0)], 0, 0
        while waiting:
            current, depth = waiting.pop()
            if isinstance(current, ScalarNode):
                characters += len(current.value)
            else:
                is_mapping = isinstance(current, MappingNode)
                inner = [half for pair in current.value for half in pair] if is_mapping else current.value
                waiting += [(child, depth + 1) for child in inner]
                values += len(inner)
            if values > 2 * MAX_VALUES or characters > 4 * MAX_BYTES or depth > MAX_DEPTH:
                raise _TooLargeError
        return super().construct_document(node)


class _Representer(RoundTripRepresenter):
    pass


_Constructor.add_constructor(TIMESTAMP, lambda _, node: _DateText(node.value))
_Representer.add_representer(_DateText, lambda writer, text: writer.represent_scalar(TIMESTAMP, str(text)))


def _yaml() -> YAML:
    yaml = YAML()
    yaml.Constructor, yaml.Representer = _Constructor, _Representer
    yaml.preserve_quotes, yaml.width, yaml.max_depth = True, 4096, MAX_DEPTH
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def file_content(path: Path) -> bytes:
    """Of a file that is too large, only enough to show it."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ContractError(
            str(path), [LintProblem(1, "error", f"cannot be read: {error.strerror}")]
        ) from None


def read_file(path: Path) -> str:
    return decoded(file_content(path), str(path))


def decoded(content: str | bytes, source: str) -> str:
    """Without a byte order mark, and with plain line ends."""
    if len(content) > MAX_BYTES:
        raise _refusal(source, 1, "it is larger than 1 MiB; check that it is the right file, or split it")
    try:
        text = content if isinstance(content, str) else as_text(content)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise _refusal(source, line, "this is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def load_tree(content: str | bytes, source: str) -> Any:
    text = decoded(content, source)
    # Counted before parsing, which is slow.
    if text.count(",") + text.count("\n") > MAX_VALUES // 2:
        raise _refusal(source, 1, f"it has over {MAX_VALUES // 2:,} lines and commas; split it")
    try:
        return _yaml().load(text)
    except _TooLargeError:
        raise _refusal(source, 1, "its YAML aliases expand too far; write the repeated parts out") from None
    except MarkedYAMLError as error:
        raise _refusal(source, *(no_break_space(text) or syntax_fault(error, MAX_DEPTH))) from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        reason = first_line(str(error))[:200]
        raise _refusal(source, 1, f"it cannot be read as YAML ({reason})") from None
    except (AttributeError, LookupError, AssertionError):
        raise _refusal(source, 1, f"not valid YAML: {MISFIT_TAG}") from None


def dump_tree(tree: Any, like: str = "") -> str:
    """With the indentation of the text `like`, and its opening `---`."""
    written, yaml = io.StringIO(), _yaml()
    if listed := _FIRST_LIST.search(like):
        yaml.indent(sequence=len(listed[1]) + 2, offset=len(listed[1]))
    if opening := _OPENING.match(like):
        # ruamel drops the comments before it.
        written.write(opening[0])
    yaml.dump(tree, written)
    return written.getvalue()


def plain(node: Any) -> Any:
    """As JSON would hold it. A key that is left empty is absent, except for those that may be null."""
    if isinstance(node, dict):
        return {
            plain(str(key)): plain(value)
            for key, value in node.items()
            if value is not None or key == "value" or str(key).startswith("must")
        }
    if isinstance(node, list | tuple):
        return [plain(item) for item in node]
    if isinstance(node, bool | ScalarBoolean):
        return bool(node)
    if node is None or isinstance(node, int | float):
        return None if node is None else int(node) if isinstance(node, int) else float(node)
    return whole_characters(str(node))


def _refusal(source: str, line: int, message: str) -> ContractError:
    return ContractError(source, [LintProblem(line, "error", message)])
