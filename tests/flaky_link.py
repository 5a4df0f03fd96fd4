"""A TCP relay on loopback that can lose replies and cut its connections."""

import socket
import threading
from contextlib import suppress


class FlakyLink:
    def __init__(self, server_port):
        self.server_port, self.deaf, self._sockets = server_port, False, set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        for each in list(self._sockets):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._relay, args=(client,), daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self.server_port)) as server:
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._sockets.add(client)
            replies = threading.Thread(target=self._pump, args=(server, client, True), daemon=True)
            replies.start()
            self._pump(client, server, False)
            replies.join()
        self._sockets.discard(client)

    def _pump(self, source, sink, is_reply):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if not (is_reply and self.deaf):
                    sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
