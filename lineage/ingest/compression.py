"""Compresses raw events. A dictionary trained on the store's own events makes them several times smaller."""

import logging
from collections.abc import Callable, Sequence
from hashlib import sha256
from typing import Any
from weakref import WeakKeyDictionary

import zstandard
from sqlalchemy import Connection, bindparam, delete, func, select

from sql.schema import dictionaries, events
from sql.store import Store
from sql.upserts import insert_new

# The codec of an event that was compressed without a dictionary. Any other names its row in `dictionaries`.
PLAIN = "zstd"
LEVEL = 3
DICTIONARY_BYTES = 256 * 1024
SAMPLES, MOST_SAMPLE_BYTES = 1000, 32 * 1024
# Producers change, so a dictionary is replaced when the log has grown by this factor, or this many events.
GROWTH, MOST_EVENTS_PER_DICTIONARY = 8, 500_000

_NEWEST = select(dictionaries).order_by(dictionaries.c.trained_after.desc()).limit(1)
_KNOWN = select(dictionaries.c.codec).where(dictionaries.c.codec == bindparam("codec"))
_RECENT = (
    select(events)
    .where(func.length(events.c.body) < MOST_SAMPLE_BYTES)
    .order_by(events.c.id.desc())
    .limit(SAMPLES)
)

logger = logging.getLogger(__name__)


class Packer:
    def __init__(self, codec: str, dictionary: bytes | None, events_left: int) -> None:
        self.codec = codec
        self.events_left = events_left
        self.dictionary = zstandard.ZstdCompressionDict(dictionary) if dictionary else None
        if self.dictionary:
            self.dictionary.precompute_compress(level=LEVEL)

    def pack(self, bodies: list[bytes]) -> list[bytes]:
        """In one call, which leaves the interpreter to the requests for its whole length."""
        if not bodies:
            return []
        compressor = zstandard.ZstdCompressor(level=LEVEL, dict_data=self.dictionary)
        frames = compressor.multi_compress_to_buffer(bodies)  # type: ignore[arg-type]
        return [frames[index].tobytes() for index in range(len(bodies))]

    def is_usable(self, connection: Connection) -> bool:
        """False once a scrub has deleted its dictionary."""
        return self.codec == PLAIN or connection.scalar(_KNOWN, {"codec": self.codec}) is not None


# Dictionaries are never changed, so one that another server has replaced still does no harm.
_packers: WeakKeyDictionary[Store, Packer] = WeakKeyDictionary()


def packer_for_more(store: Store, count: int) -> Packer:
    packer = _packers.get(store)
    if packer is None or packer.events_left <= 0:
        packer = _packers[store] = _current_packer(store)
    packer.events_left -= count
    return packer


def _current_packer(store: Store) -> Packer:
    with store.read() as connection:
        last_id = connection.scalar(select(func.max(events.c.id))) or 0
        newest = connection.execute(_NEWEST).first()
        codec, body, trained_after = newest or (PLAIN, None, 0)
        if last_id < (due := _replaced_after(trained_after)):
            return Packer(codec, body, due - last_id)
        samples = _samples(connection, bytes)
    if (trained := _train(samples)) is None:
        return Packer(codec, body, SAMPLES)
    with store.write() as connection:
        return _adopt(connection, trained, last_id)


def retrained_packer(connection: Connection, clean: Callable[[bytes], bytes]) -> Packer:
    """A dictionary is made of pieces of events. This one has seen only what `clean` leaves of them."""
    last_id = connection.scalar(select(func.max(events.c.id))) or 0
    trained = _train(_samples(connection, clean)) if last_id >= SAMPLES else None
    return _adopt(connection, trained, last_id) if trained else Packer(PLAIN, None, 0)


def delete_other_dictionaries(connection: Connection, packer: Packer) -> None:
    connection.execute(delete(dictionaries).where(dictionaries.c.codec != packer.codec))


def _samples(connection: Connection, clean: Callable[[bytes], bytes]) -> list[bytes]:
    pages = connection.execute(_RECENT).partitions(50)
    return [clean(body)[:MOST_SAMPLE_BYTES] for page in pages for body in unpack(connection, page)]


def _train(samples: list[bytes]) -> bytes | None:
    try:
        return zstandard.train_dictionary(DICTIONARY_BYTES, samples, k=1024, d=8).as_bytes()  # type: ignore[arg-type]
    except zstandard.ZstdError as error:
        logger.debug("No dictionary could be trained: %s", error)
        return None


def _adopt(connection: Connection, dictionary: bytes, last_id: int) -> Packer:
    codec = f"{PLAIN}:{sha256(dictionary).hexdigest()[:12]}"
    insert_new(connection, dictionaries, [{"codec": codec, "body": dictionary, "trained_after": last_id}])
    return Packer(codec, dictionary, _replaced_after(last_id) - last_id)


def _replaced_after(trained_after: int) -> int:
    return max(SAMPLES, min(trained_after * GROWTH, trained_after + MOST_EVENTS_PER_DICTIONARY))


def unpack(connection: Connection, rows: Sequence[Any]) -> list[bytes]:
    """The events, from rows that have a `codec` and a `body`."""
    readers = {
        codec: zstandard.ZstdDecompressor(dict_data=_dictionary(connection, codec))
        for codec in {row.codec for row in rows}
    }
    return [readers[row.codec].decompress(row.body) for row in rows]


def _dictionary(connection: Connection, codec: str) -> zstandard.ZstdCompressionDict | None:
    if codec == PLAIN:
        return None
    body = connection.execute(select(dictionaries.c.body).where(dictionaries.c.codec == codec)).scalar_one()
    return zstandard.ZstdCompressionDict(body)
