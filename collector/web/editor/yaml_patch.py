"""Changes single values in YAML text, and leaves its comments, order, layout and unknown fields alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import CommentMark
from ruamel.yaml.scalarstring import LiteralScalarString
from ruamel.yaml.tokens import CommentToken

from monitors.contracts.importers.draft import styled
from monitors.contracts.yaml_text import dump_tree, load_tree
from sql.errors import InputError

SOURCE = "The contract"
# In a path, the place after a list's last item.
END = -1

Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Put:
    path: Path
    value: Any
    # The key beside it whose place it takes.
    instead_of: str | None = None


@dataclass(frozen=True)
class Remove:
    path: Path


Edit = Put | Remove


def edited(text: str, edits: Sequence[Edit]) -> str:
    """Paths are those of the text as given."""
    if puts := [edit for edit in edits if isinstance(edit, Put)]:
        tree = load_tree(text, SOURCE)
        before = dump_tree(tree, like=text)
        for put in puts:
            _put(tree, put)
        after = dump_tree(tree, like=text)
        # Writing the tree also evens out indents and joins wrapped lines, which would drown the change.
        narrow = after if before == text else _transplanted(text, before, after)
        text = narrow if narrow and (narrow == after or _reads_as(narrow, tree)) else after
    # From the last, so that no removal moves the target of another.
    paths = {edit.path for edit in edits if isinstance(edit, Remove)}
    paths = {path for path in paths if not any(path[:length] in paths for length in range(len(path)))}
    for path in sorted(
        paths, key=lambda path: [(isinstance(step, str), step) for step in path], reverse=True
    ):
        text = _without(text, path)
    return text


def value_at(node: Any, path: Path) -> Any:
    for step in path:
        if isinstance(step, int):
            node = node[step] if isinstance(node, list) and 0 <= step < len(node) else None
        else:
            node = node.get(step) if isinstance(node, dict) else None
    return node


def _put(tree: Any, put: Put) -> None:
    path, value = put.path, put.value
    while path[:-1] and value_at(tree, path[:-1]) is None:
        value = [value] if isinstance(path[-1], int) else {path[-1]: value}
        path = path[:-1]
    holder, key, value = value_at(tree, path[:-1]), path[-1], _as_node(value)
    is_fit = isinstance(holder, CommentedSeq if isinstance(key, int) else CommentedMap)
    if not is_fit:
        place = ".".join(map(str, path[:-1]))
        raise InputError(f"The form cannot change `{place}`, which has an unusual shape. Edit it as YAML.")
    if put.instead_of:
        holder.insert(list(holder).index(put.instead_of), key, value)
        del holder[put.instead_of]
        if put.instead_of in holder.ca.items:
            holder.ca.items[key] = holder.ca.items.pop(put.instead_of)
    elif key != END and key in holder:
        below = _take_comments_below(holder[key])
        if (
            isinstance(value, CommentedSeq)
            and isinstance(holder[key], CommentedSeq)
            and holder[key].fa.flow_style()
        ):
            value.fa.set_flow_style()
        holder[key] = value
        _put_comments_below(value, below, (holder, key))
    else:
        below = _take_comments_below(holder)
        if key == END:
            holder.append(value)
        else:
            holder[key] = value
        _put_comments_below(holder, below, None)


def _as_node(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap({key: _as_node(item) for key, item in value.items()})
    if isinstance(value, list):
        return CommentedSeq(map(_as_node, value))
    return styled(value)


def _last_value(node: Any) -> tuple[Any, Any] | None:
    """The holder and key of the last thing written in a block, on which ruamel hangs the comments below."""
    found = None
    while isinstance(node, CommentedMap | CommentedSeq) and node and not node.fa.flow_style():
        found = node, list(node)[-1] if isinstance(node, CommentedMap) else len(node) - 1
        node = node[found[1]]
    return found


def _comment_place(holder: Any, key: Any) -> tuple[list[Any], int]:
    return holder.ca.items.setdefault(key, [None] * 4), 2 if isinstance(holder, CommentedMap) else 0


def _take_comments_below(node: Any) -> str:
    """They introduce whatever comes next, so what is added must go above them."""
    if not (last := _last_value(node)):
        return ""
    comments, index = _comment_place(*last)
    if comments[index] is None:
        return ""
    beside, _, below = str(comments[index].value).partition("\n")
    if isinstance(last[0][last[1]], LiteralScalarString):
        beside, below = "", " " * comments[index].column + comments[index].value
    comments[index] = CommentToken(f"{beside}\n", comments[index].start_mark) if beside else None
    return below


def _put_comments_below(node: Any, below: str, otherwise: tuple[Any, Any] | None) -> None:
    if below and (last := _last_value(node) or otherwise):
        comments, index = _comment_place(*last)
        is_literal = isinstance(last[0][last[1]], LiteralScalarString)
        comments[index] = CommentToken(below if is_literal else f"\n{below}", CommentMark(0))


def _without(text: str, path: Path) -> str:
    tree = load_tree(text, SOURCE)
    # An emptied list would read as null.
    while path[1:] and len(value_at(tree, path[:-1]) or ()) == 1:
        path = path[:-1]
    if value_at(tree, path[:-1]) is None:
        return text
    holder, key = value_at(tree, path[:-1]), path[-1]
    place = (holder.lc.data or {}).get(key)
    with suppress(KeyError):
        del holder[key]
    # ruamel would drop the comments below it too. Cutting lines keeps them, where it means the same.
    if place and _reads_as(shorter := _cut(text, place[0], place[1], key), tree):
        return shorter
    return dump_tree(tree, like=text)


def _reads_as(text: str, tree: Any) -> bool:
    with suppress(InputError):
        return bool(load_tree(text, SOURCE) == tree)
    return False


def _cut(text: str, first: int, column: int, key: str | int) -> str:
    lines = text.split("\n")
    depth = len(lines[first]) - len(lines[first].lstrip()) if isinstance(key, int) else column
    last = first
    for number, line in enumerate(lines[first + 1 :], first + 1):
        content = line.lstrip()
        if not content or content.startswith("#"):
            continue
        indent = len(line) - len(content)
        if indent < depth or (indent == depth and not (isinstance(key, str) and content.startswith("- "))):
            break
        last = number
    return "\n".join(lines[:first] + lines[last + 1 :])


def _transplanted(original: str, before: str, after: str) -> str | None:
    """Carries a change over from `before`, the original as our writer lays it out. The caller checks it."""
    own, old, new = (text.splitlines() for text in (original, before, after))
    blocks = SequenceMatcher(None, [line.strip() for line in old], [line.strip() for line in own])
    places = {a + step: b + step for a, b, size in blocks.get_matching_blocks() for step in range(size)}
    places |= {-1: -1, len(old): len(own)}
    result = own.copy()
    for change, start, end, first, last in reversed(SequenceMatcher(None, old, new).get_opcodes()):
        if change == "equal":
            continue
        lower = places[start - 1] + 1 if start - 1 in places else places.get(start)
        upper = lower if start == end else places[end - 1] + 1 if end - 1 in places else places.get(end)
        if lower is None or upper is None:
            return None
        lines = new[first:last]
        # The nearest line at the same depth shows how far the original indents it.
        siblings = (
            index
            for index in reversed(range(end))
            if lines and index in places and old[index].strip() and _depth(old[index]) <= _depth(lines[0])
        )
        shift = next((_depth(own[places[index]]) - _depth(old[index]) for index in siblings), 0)
        result[lower:upper] = [
            " " * (_depth(line) + shift) + line.lstrip(" ") if line else "" for line in lines
        ]
    return "\n".join(result) + "\n"


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
