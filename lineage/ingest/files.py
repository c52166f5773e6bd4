"""Reads the events of a file: JSON Lines, pretty-printed objects, arrays or Marquez's export.

A line that is one object is one event. Anything else starts a document, in which ijson finds the events.
"""

import re
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TextIO

import ijson
import msgspec

from lineage.ingest.parse import MAX_BYTES, TOO_LARGE
from lineage.streams import GZIP_ERRORS, RawStream, text_stream, unpacked
from lineage.text import first_line

SUFFIXES = (".json", ".jsonl", ".ndjson", ".gz")
CUT_SHORT = "not valid JSON: the text ends inside an event or an array; it may have been cut short"
NOT_AN_OBJECT = "an event must be a JSON object"

# Files that were joined have byte order marks inside, and JSON sequences have record separators.
_PADDING = " \t\n,\ufeff\x1e"
_EXPORT_START = re.compile(r'\{\s*(?:"totalCount"\s*:\s*\d+\s*,\s*)?"events"\s*:\s*\[')
# Strings are fed whole, since the parser starts an unfinished one again with every part.
_UP_TO_BRACE = re.compile(r'(?:[^{}"]++|"(?:[^"\\]++|\\.)*+")*+(?:[{}]|(?P<unfinished>"(?s:.*)))?')
_NOT_A_NUMBER = re.compile(r"NaN|Infinity")
_SYNTAX = msgspec.json.Decoder(msgspec.Raw)


@dataclass(frozen=True)
class Piece:
    """One event's bytes, or why there are none."""

    line: int
    body: bytes = b""
    problem: str | None = None


def read_pieces(stream: RawStream) -> Iterator[Piece]:
    reader = _Reader()
    try:
        # Held until the last piece, since dropping it closes the caller's stream.
        file = text_stream(unpacked(stream))
        for number, text, starts_line in _lines(file):
            reader.line = number
            yield from reader.read(text, starts_line=starts_line)
    except GZIP_ERRORS as error:
        yield Piece(reader.line + 1, problem=f"the gzip data is damaged from here on: {error}")
    else:
        yield from reader.end_document()


class _Reader:
    def __init__(self) -> None:
        self.line = 0
        self._document: _Document | None = None
        # What is left of a damaged document is passed over, up to a line that can start another.
        self._is_skipping = False

    def read(self, text: str, *, starts_line: bool) -> Iterator[Piece]:
        body = _as_bytes(text.strip(_PADDING))
        is_event = starts_line and _is_one_object(text, body)
        if self._document and self._document.is_in_event and is_event and b'"eventTime"' in body:
            yield from self.end_document()
        if self._document is None and body and starts_line:
            if is_event or not (self._is_skipping or body.startswith((b"{", b"["))):
                # What is no JSON is passed on too, and refused with its cause.
                yield Piece(self.line, body)
            elif not self._is_skipping or text.startswith(("{", "[")):
                self._document, self._is_skipping = _Document(self.line), False
        if document := self._document:
            if problem := (yield from document.read(self.line, text)):
                self._is_skipping = self.line > document.first_line
                yield Piece(self.line, problem=problem)
            if problem or not document.is_open:
                self._document = None

    def end_document(self) -> Iterator[Piece]:
        if document := self._document:
            yield Piece(document.event_line if document.is_in_event else self.line, problem=CUT_SHORT)
        self._document = None


def _lines(file: TextIO) -> Iterator[tuple[int, str, bool]]:
    """With its number, and whether it starts its line: one longer than any event comes in parts."""
    number, starts_line = 0, True
    while text := file.readline(MAX_BYTES + 2):
        number += starts_line
        yield number, text, starts_line
        starts_line = text.endswith("\n")


def _as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_one_object(text: str, body: bytes) -> bool:
    if not body.startswith(b"{") or _EXPORT_START.match(text.lstrip(_PADDING)):
        return False
    try:
        _SYNTAX.decode(body)
    except (ValueError, RecursionError):
        return False
    return True


class _Document:
    """The parser is fed up to one brace at a time, so each event is cut out as written, with its line."""

    def __init__(self, first_line: int) -> None:
        self.first_line = self.event_line = first_line
        self._tokens: list[tuple[str, object]] = ijson.sendable_list()
        self._parser = ijson.basic_parse_coro(self._tokens, multiple_values=True)
        self._event = bytearray()
        self._depth = self._arrays = 0
        self._in_export = False
        self._unread = ""

    @property
    def is_in_event(self) -> bool:
        return self._depth > 0

    @property
    def is_open(self) -> bool:
        return bool(self._depth or self._arrays or self._in_export)

    def read(self, number: int, text: str) -> Generator[Piece, None, str | None]:
        """Returns the problem that ends the document, if there is one."""
        text, self._unread = self._unread + text, ""
        for match in _UP_TO_BRACE.finditer(text):
            part = match[0] if self.is_open else match[0].lstrip(_PADDING)
            if match["unfinished"] and self.is_open and len(part) <= MAX_BYTES and not part.endswith("\n"):
                self._unread = part
                break
            if self.is_in_event:
                self._event += _as_bytes(part)
                if len(self._event) > MAX_BYTES:
                    return self._with_loss(TOO_LARGE)
            try:
                # Python's clients write NaN, which ijson refuses. An empty part would end the parser.
                self._parser.send(_NOT_A_NUMBER.sub("0", part).encode("ascii", "replace") or b" ")
            except ijson.JSONError as error:
                cause = first_line(str(error)).partition(": ")[2].rstrip(".")
                return self._with_loss(f"not valid JSON: {cause}")
            for token, _ in self._tokens:
                if piece := self._follow(token, number):
                    yield piece
            self._tokens.clear()
            if self._arrays > 1:
                return self._with_loss(NOT_AN_OBJECT)
        return None

    def _with_loss(self, problem: str) -> str:
        return f"{problem}; the rest of this array may not have been read" if self._arrays else problem

    def _follow(self, token: str, number: int) -> Piece | None:
        if self.is_in_event:
            if token == "start_array" and self._starts_export():
                self._depth, self._arrays, self._in_export = 0, 1, True
            self._depth += (token == "start_map") - (token == "end_map")
            is_whole = token == "end_map" and not self._depth
            return Piece(self.event_line, bytes(self._event)) if is_whole else None
        if token == "start_map":
            self._depth, self.event_line, self._event = 1, number, bytearray(b"{")
        elif token == "end_map":
            self._in_export = False
        elif token in ("start_array", "end_array"):
            self._arrays += 1 if token == "start_array" else -1
        elif self._arrays or not self._in_export:
            return Piece(number, problem=NOT_AN_OBJECT)
        return None

    def _starts_export(self) -> bool:
        if self._depth > 1 or self._arrays or len(self._event) > 1000:
            return False
        return _EXPORT_START.match(self._event.decode(errors="replace")) is not None
