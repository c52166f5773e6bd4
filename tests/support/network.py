"""A link to a port on loopback that a test can cut."""

import socket
import socketserver
import threading
from contextlib import suppress


class Link(socketserver.ThreadingTCPServer):
    """While it is cut, connections stay open and nothing passes, as when packets are dropped."""

    daemon_threads = True

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", self.server.target)) as far:
                threading.Thread(target=self._copy, args=(far, self.request), daemon=True).start()
                self._copy(self.request, far)

        def _copy(self, source, sink):
            with suppress(OSError):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while (data := source.recv(65536)) and self.server.is_up.wait():
                    sink.sendall(data)
                self.server.is_up.wait()
                sink.shutdown(socket.SHUT_RDWR)

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.target, self.port, self.is_up = target, self.server_address[1], threading.Event()
        self.is_up.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.is_up.set()
        self.shutdown()
        self.server_close()
