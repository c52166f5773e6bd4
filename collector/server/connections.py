"""Ends connections that stall or drip. Uvicorn limits only the pause between two requests."""

import asyncio
import json

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

# From a request's first byte to its last. An answer may wait as long for its reader.
REQUEST_SECONDS = 60.0


class TimedProtocol(HttpToolsProtocol):
    """Closing the connection ends the route's wait for the body, which gives its room back."""

    _receiving: asyncio.TimerHandle | None = None
    _sending: asyncio.TimerHandle | None = None
    _is_in_body = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_next_request()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in (self._receiving, self._sending, self.timeout_keep_alive_task):
            if timer:
                timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Blank lines begin no request, and yet they stop Uvicorn's own timer.
        self._start_deadline()
        super().data_received(data)

    def on_message_begin(self) -> None:
        self._start_deadline()
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._is_in_body = True
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self._receiving:
            self._receiving.cancel()
        self._receiving, self._is_in_body = None, False
        super().on_message_complete()
        if self.cycle and self.cycle.response_complete and not self.timeout_keep_alive_task:
            self._await_next_request()

    def pause_writing(self) -> None:
        self._sending = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        if self._sending:
            self._sending.cancel()
        super().resume_writing()

    def _await_next_request(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(
            self.timeout_keep_alive, self.timeout_keep_alive_handler
        )

    def _start_deadline(self) -> None:
        if self._receiving is None:
            self._receiving = self.loop.call_later(REQUEST_SECONDS, self._give_up)

    def _give_up(self) -> None:
        cycle = self.cycle
        is_unanswered = not cycle or (
            not cycle.response_started if self._is_in_body else cycle.response_complete
        )
        if is_unanswered and not self.transport.is_closing():
            # 503 is the one answer that every OpenLineage client retries.
            body = json.dumps({"detail": f"The request did not arrive whole within {REQUEST_SECONDS:g} s."})
            self.transport.write(
                "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\n"
                f"connection: close\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
            )
        self.transport.abort()
