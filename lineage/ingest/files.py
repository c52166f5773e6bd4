"""Splits a file into events: JSON Lines, arrays, pretty-printed objects, or any of them gzipped.

A fault is reported with its line, and reading goes on at the next event.
"""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from lineage.ingest.parse import MAX_BYTES, TOO_DEEP, TOO_LARGE

CHUNK = 1 << 20
# An error this close to the end of what has been read may only mean that more is to come.
TAIL = 16

_SKIPPED = re.compile(r"[\s,\ufeff\x1e]*")
_ARRAY_START = re.compile(r'\[|\{\s*(?:"totalCount"\s*:\s*\d+\s*,\s*)?"events"\s*:\s*\[')
_ARRAY_END = re.compile(r'\](?:\s*(?:,\s*"totalCount"\s*:\s*\d+\s*)?\})?')
_PRETTY_START = re.compile(r"\{[ \t]*\n")
# Only the end of each value is wanted. Keeping the objects of an oversize event would take a gigabyte.
_DECODER = json.JSONDecoder(object_pairs_hook=len, parse_float=len)


@dataclass(frozen=True)
class Piece:
    """One event's bytes, or why there are none."""

    line: int
    body: bytes = b""
    problem: str | None = None


def read_pieces(stream: "io.BufferedReader[io.RawIOBase]") -> Iterator[Piece]:
    source: io.BufferedReader[io.RawIOBase] | gzip.GzipFile = stream
    if stream.peek(2).startswith(b"\x1f\x8b"):
        source = gzip.GzipFile(fileobj=stream)
    yield from _Splitter(source).pieces()


class _Splitter:
    def __init__(self, source: "io.BufferedReader[io.RawIOBase] | gzip.GzipFile") -> None:
        self.source = source
        self.decoder: io.IncrementalNewlineDecoder | None = None
        self.text, self.position, self.line = "", 0, 1
        self.finished = False
        self.damage: str | None = None

    def pieces(self) -> Iterator[Piece]:
        in_array = array_is_sound = False
        while self._find_value():
            if match := (_ARRAY_END if in_array else _ARRAY_START).match(self.text, self.position):
                in_array = array_is_sound = not in_array
                self._advance(match.end())
                continue
            piece = self._take_value()
            yield piece
            array_is_sound = array_is_sound and not piece.problem
            if piece.problem and not self._skip_to_next_event(in_array=in_array):
                in_array = False
        if self.damage or array_is_sound:
            yield Piece(
                self.line, problem=self.damage or "the file ends inside an array; it may have been cut short"
            )

    def _take_value(self) -> Piece:
        while True:
            try:
                end = _DECODER.raw_decode(self.text, self.position)[1]
            except json.JSONDecodeError as error:
                wants_more = error.pos >= len(self.text) - TAIL or error.msg.startswith("Unterminated")
                size = len(self.text) - self.position
                if wants_more and size > MAX_BYTES:
                    return Piece(self.line, problem=TOO_LARGE)
                if not (wants_more and self._read(min(size, MAX_BYTES + 1 - size))):
                    return self._syntax_problem(error)
            except RecursionError:
                return Piece(self.line, problem=TOO_DEEP)
            except ValueError as error:
                return Piece(self.line, problem=f"not valid JSON: {error}")
            else:
                piece = Piece(self.line, self.text[self.position : end].encode(errors="surrogateescape"))
                self._advance(end)
                return piece

    def _syntax_problem(self, error: json.JSONDecodeError) -> Piece:
        first_break = self.text.find("\n", self.position, error.pos + 1)
        is_pretty = _PRETTY_START.match(self.text, self.position) and error.colno > 1
        if first_break >= 0 and not is_pretty:
            return Piece(self.line, problem="not valid JSON: the line ends before its event does")
        line = self.line + self.text.count("\n", self.position, error.pos)
        return Piece(line, problem=f"not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}")

    def _skip_to_next_event(self, *, in_array: bool) -> bool:
        """The next event opens a line, indented no further than the bad one."""
        line_start = self.text.rfind("\n", 0, self.position) + 1
        indent = min(self.position - line_start, 8)
        opening = re.compile(rf"\n[ \t]{{0,{indent}}}" + ("[{]" if in_array else r"[{\[]"))
        if not in_array and not _PRETTY_START.match(self.text, self.position):
            opening = re.compile("\n")
        while (match := opening.search(self.text, self.position)) is None:
            self._advance(max(self.position, len(self.text) - TAIL))
            if not self._read():
                self._advance(len(self.text))
                return False
        self._advance(match.start() + 1)
        return True

    def _find_value(self) -> bool:
        while True:
            skipped = _SKIPPED.match(self.text, self.position)
            self._advance(skipped.end() if skipped else self.position)
            if len(self.text) - self.position > 100 or not self._read():
                return self.position < len(self.text)

    def _advance(self, position: int) -> None:
        self.line += self.text.count("\n", self.position, position)
        self.position = position

    def _read(self, at_least: int = 0) -> bool:
        if self.finished:
            return False
        data = self._read_bytes(min(max(CHUNK, at_least), MAX_BYTES // 2))
        if self.decoder is None:
            errors = (
                "surrogateescape"
                if (encoding := json.detect_encoding(data)).startswith("utf-8")
                else "replace"
            )
            self.decoder = io.IncrementalNewlineDecoder(
                codecs.getincrementaldecoder(encoding)(errors), translate=True
            )
        # A little is kept from before the position, to tell how far its line is indented.
        kept_from = max(0, self.position - TAIL)
        self.text = self.text[kept_from:] + self.decoder.decode(data, final=self.finished)
        self.position -= kept_from
        return True

    def _read_bytes(self, size: int) -> bytes:
        """In small steps, so that all before the damage in a gzip file is kept."""
        parts, count = [], 0
        try:
            while count < size and (part := self.source.read1(size - count)):
                parts.append(part)
                count += len(part)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.damage = f"the gzip data is damaged from here on: {error}"
        self.finished = count < size
        return b"".join(parts)
