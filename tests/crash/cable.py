"""A TCP relay between one node and Redis, which a test can cut."""

import socket
import threading
from contextlib import suppress


class Cable:
    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}"
        self._sockets = set()
        self._lost = set()  # Directions in which bytes vanish.
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, *directions):
        """Silently, as a pulled plug does: "requests", "replies" or both."""
        self._lost = set(directions)

    def mend(self):
        """Bytes were lost, so the old connections cannot go on."""
        self._lost = set()
        for end in list(self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.mend()

    def _accept(self):
        with suppress(OSError):
            while True:
                node, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(node,), daemon=True).start()

    def _relay(self, node):
        with node, suppress(OSError), socket.create_connection(self._target) as server:
            for end in (node, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets |= {node, server}
            replies = threading.Thread(target=self._copy, args=(server, node, "replies"))
            replies.start()
            self._copy(node, server, "requests")
            replies.join()
            self._sockets -= {node, server}

    def _copy(self, source, sink, direction):
        broken = False  # A stream with a hole in it must never go on.
        with suppress(OSError):
            while data := source.recv(1 << 16):
                broken |= direction in self._lost
                if not broken:
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
