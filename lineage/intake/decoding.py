"""Turns the bytes of one event into a JSON object, or says why they are not one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from sql.errors import InputError

MAX_BYTES = 32 * 1024 * 1024
MAX_DEPTH = 200
TOO_LARGE = "the event is larger than 32 MiB; turn off the facet that makes it so big"
TOO_DEEP = f"the JSON is nested more than {MAX_DEPTH} levels deep; turn off the facet that nests so far"

_ENCODER = msgspec.json.Encoder(order="sorted")
_BATCH = msgspec.json.Decoder(list[msgspec.Raw])
_BRACKETS = bytes.maketrans(b"[]", b"{}")
_OTHER_BYTES = bytes(set(range(256)) - set(b"[]{}"))


class BadEventError(InputError):
    pass


def decode(body: bytes, *, keep_stray_bytes: bool = False) -> tuple[Any, bool]:
    """The JSON value, and whether it was strict JSON. A batch keeps bytes that are not UTF-8, as escapes."""
    try:
        try:
            return msgspec.json.decode(body), True
        except ValueError:
            # Python clients send NaN and lone surrogates, and files come with a BOM or in UTF-16.
            is_utf8 = keep_stray_bytes and json.detect_encoding(body) == "utf-8"
            return json.loads(body.decode(errors="surrogateescape") if is_utf8 else body), False
    except RecursionError:
        raise BadEventError(TOO_DEEP) from None
    except json.JSONDecodeError as error:
        if not error.doc.strip():
            raise BadEventError("the body is empty; send one OpenLineage event as JSON") from None
        raise BadEventError(f"not valid JSON: {error.msg} at character {error.pos + 1}") from None
    except UnicodeDecodeError as error:
        hint = "; gzip needs the header Content-Encoding: gzip" if body.startswith(b"\x1f\x8b") else ""
        raise BadEventError(f"not UTF-8 text at byte {error.start + 1}{hint}") from None
    except ValueError as error:
        raise BadEventError(f"not valid JSON: {error}") from None


def split_batch(body: bytes) -> Sequence[msgspec.Raw | bytes]:
    """Each event's own JSON, undecoded where the batch is strict JSON."""
    with suppress(ValueError, RecursionError):
        if body.isascii() or body.decode():
            return _BATCH.decode(body)
    values, _ = decode(body, keep_stray_bytes=True)
    if not isinstance(values, list):
        raise BadEventError("a batch must be a JSON array; send a single event to /api/v1/lineage")
    try:
        return [json.dumps(each).encode() for each in values]
    except RecursionError:
        raise BadEventError(TOO_DEEP) from None


def canonical_json(value: Any, strict: bool) -> bytes:
    """The same bytes for the same value, however it was spaced, ordered or encoded."""
    try:
        if not strict:
            lenient = json.dumps(value, sort_keys=True, separators=(",", ":")).encode()
            if not decode(lenient)[1]:
                return _within_limits(lenient, value)
        return _within_limits(_ENCODER.encode(value), value)
    except RecursionError:
        raise BadEventError(TOO_DEEP) from None


def _within_limits(encoded: bytes, value: Any) -> bytes:
    if len(encoded) <= 100_000 and encoded.translate(_BRACKETS, _OTHER_BYTES).count(b"{") <= MAX_DEPTH:
        return encoded
    level = [value]
    for _ in range(MAX_DEPTH):
        members = (each.values() if type(each) is dict else each for each in level)
        level = [member for group in members for member in group if type(member) in (dict, list)]
        if not level:
            return encoded
    raise BadEventError(TOO_DEEP)
