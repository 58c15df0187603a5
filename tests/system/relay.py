"""Carries connections from one loopback port to another: between network namespaces, or out of TLS."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import ThreadingTCPServer


class Relay(ThreadingTCPServer):
    """It listens in the namespace where it is made, and connects in the one where it is entered."""

    daemon_threads = True

    def __init__(self, target_port, tls=None):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._target_port, self._tls = self.server_address[1], target_port, tls

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, _):
        with (
            suppress(OSError),
            self._tls.wrap_socket(request, server_side=True) if self._tls else request as near,
            socket.create_connection(("127.0.0.1", self._target_port)) as far,
        ):
            while content := (source := select.select([near, far], [], [])[0][0]).recv(2**16):
                (far if source is near else near).sendall(content)
