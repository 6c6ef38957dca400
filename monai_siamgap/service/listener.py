"""Accepts TCP connections, and gives pynetdicom only those on which something arrives."""

import socket
import ssl
import threading
from socketserver import BaseServer
from typing import Any

from pynetdicom.transport import ThreadedAssociationServer

from monai_siamgap.service.calls import log_failure
from monai_siamgap.service.connections import hang_up
from monai_siamgap.service.tls import shake_hands

_MOST_SILENT = 256  # pynetdicom cannot use a socket whose descriptor is over 1023


class Listener(ThreadedAssociationServer):
    """A connection that stays silent or is just closed, as by a port scanner or a load balancer, is no call.

    It takes no association and gets no line in the log. Of too many silent ones, the oldest is closed.
    """

    request_queue_size, daemon_threads = socket.SOMAXCONN, True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._silent: list[socket.socket] = []
        self._lock = threading.Lock()
        super().__init__(*args, **kwargs)

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._lock:
            self._silent.append(request)
            if len(self._silent) > _MOST_SILENT:
                hang_up(self._silent.pop(0))
        super().process_request(request, client_address)

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(self.ae.network_timeout)
        is_call = _speaks(request)
        if is_call and isinstance(request, ssl.SSLSocket):
            if failure := shake_hands(request):
                log_failure(client_address[0], failure)
            is_call = not failure and _speaks(request)
        with self._lock:
            if is_waiting := request in self._silent:
                self._silent.remove(request)
            if is_call and is_waiting:
                super().finish_request(request, client_address)
            else:
                self.close_request(request)

    def shutdown(self) -> None:
        """Once this returns, no further association starts."""
        BaseServer.shutdown(self)
        self.server_close()
        with self._lock:
            while self._silent:
                hang_up(self._silent.pop())


def _speaks(connection: socket.socket) -> bool:
    """Wait for a byte, beneath any TLS, and leave it unread."""
    try:
        return bool(socket.socket.recv(connection, 1, socket.MSG_PEEK))
    except OSError:
        return False
