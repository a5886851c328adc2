"""A server whose every byte a test writes, and a proxy made of one."""

import select
import socket
import struct
import threading
from contextlib import nullcontext, suppress
from functools import partial

HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


def whole(body, head=HEAD):
    return head + b"Content-Length: %d\r\nConnection: close\r\n\r\n%s" % (len(body), body)


def read_head(sock):
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        if not (byte := sock.recv(1)):
            raise ConnectionError
        head += byte
    return head.decode()


def hang(sock):
    while sock.recv(4096):
        pass


def reset(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def relay(client, port):
    with socket.create_connection(("127.0.0.1", port)) as server:
        other = {client: server, server: client}
        while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
            other[ready].sendall(data)


class RawServer:
    """Calls `serve` with each connection, in a thread, and then closes it."""

    def __init__(self, serve, *, address="127.0.0.1", port=0, tls=None):
        self.connections = 0
        self._serve, self._tls = serve, tls
        self._listener = socket.create_server((address, port), backlog=256)
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while sock := self._listener.accept()[0]:
                self.connections += 1
                threading.Thread(target=self._run, args=(sock,), daemon=True).start()

    def _run(self, sock):
        wrap = partial(self._tls.wrap_socket, server_side=True) if self._tls else nullcontext
        with suppress(OSError), sock, wrap(sock) as ready:
            self._serve(ready)
