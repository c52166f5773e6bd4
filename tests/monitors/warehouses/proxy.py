"""A TCP proxy that can fail as a network does: it keeps its connections open, and passes nothing on."""

import select
import socket
import threading
import time
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from sqlalchemy import make_url


class Proxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url, rewrite):
        super().__init__(("127.0.0.1", 0), Relay)
        given, port = make_url(url), self.server_address[1]
        if "port" in given.query:
            self.target, near = int(given.query["port"]), given.update_query_dict({"port": str(port)})
        else:
            self.target, near = given.port, given.set(port=port)
        self.url = near.render_as_string(hide_password=False)
        self.rewrite = rewrite
        self.clients = set()
        self.thaw()

    def thaw(self):
        self.is_frozen = self.drips = False
        # It freezes for good when a client sends these bytes, or the server does.
        self.freeze_at = None
        # Only the connection that carries these bytes freezes.
        self.lose_at = None


class Relay(BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        proxy.clients.add(client)
        with suppress(OSError), socket.create_connection(("127.0.0.1", proxy.target)) as server:
            self.relay(proxy, client, server)
        proxy.clients.discard(client)

    def relay(self, proxy, client, server):
        is_lost = False
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(1 if proxy.drips and source is server else 65536)):
                return
            proxy.is_frozen |= bool(proxy.freeze_at and proxy.freeze_at in data)
            is_lost |= proxy.is_frozen or bool(proxy.lose_at and proxy.lose_at in data)
            if proxy.drips:
                time.sleep(0.2)
            if not is_lost:
                (server if source is client else client).sendall(proxy.rewrite(data))


@contextmanager
def proxy_to(url, rewrite=bytes):
    with Proxy(url, rewrite) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
            for client in list(proxy.clients):
                with suppress(OSError):
                    client.shutdown(socket.SHUT_RDWR)
