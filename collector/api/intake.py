"""Bounds the memory that request bodies hold, from their first byte until their events are stored."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lineage.ingest.parse import MAX_BYTES
from sql.errors import StoreUnavailableError

MOST_BYTES = 4 * MAX_BYTES
# Large bodies leave a share free, so that a bulk import cannot shut out the events of live pipelines.
SMALL_BODY, MOST_BYTES_WITH_LARGE = 256 * 1024, 3 * MAX_BYTES

Claim = Callable[[int], None]


class Intake:
    """Used from the event loop alone."""

    def __init__(self) -> None:
        self.held_bytes = 0

    @contextmanager
    def request(self) -> Iterator[Claim]:
        """Gives a function that claims room for so many more bytes, or raises."""
        own = 0

        def claim(size: int) -> None:
            nonlocal own
            if self.held_bytes + size > (MOST_BYTES if own + size <= SMALL_BODY else MOST_BYTES_WITH_LARGE):
                # Given back at once, or several half-read bodies would all turn each other away.
                self.held_bytes, own = self.held_bytes - own, 0
                raise StoreUnavailableError("Too many events are waiting to be read.")
            self.held_bytes, own = self.held_bytes + size, own + size

        try:
            yield claim
        finally:
            self.held_bytes -= own
