"""The API server's only way into the cluster: a proxy that maps Services to loopback ports, and refuses the rest."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

from tpustack.sandbox.processes import LOOPBACK

Route = Callable[[str, int], int | None]
"""From the address that was asked for to a loopback port."""


class EgressProxy(ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, path: str, route: Route) -> None:
        super().__init__(path, _Tunnel)
        self.route = route


class _Tunnel(StreamRequestHandler):
    server: EgressProxy

    def handle(self) -> None:
        _, target, *_ = self.rfile.readline().decode().split()
        while self.rfile.readline().strip():
            pass
        host, _, port = target.rpartition(":")
        local_port = self.server.route(host, int(port))
        with socket.socket() as upstream:
            if local_port is None or upstream.connect_ex((LOOPBACK, local_port)):
                self.wfile.write(b"HTTP/1.1 502 Nothing serves this address\r\n\r\n")
                return
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            with suppress(OSError):
                splice(self.connection, upstream)


def splice(one: socket.socket, other: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, (one, other))
        selector.register(other, selectors.EVENT_READ, (other, one))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                if not (data := source.recv(1 << 16)):
                    return
                sink.sendall(data)
