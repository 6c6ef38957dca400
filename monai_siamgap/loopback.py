"""Telling a server's own page, and programs on this machine, from other web pages in a browser here."""

import re
import socket
from collections.abc import Mapping

_LOOPBACK = re.compile(r"(localhost|127(\.\d+){3}|\[::1])(:\d+)?")  # any port, since an SSH tunnel can change it


def is_loopback_host(headers: Mapping[str, str]) -> bool:
    """False for a page whose own name has been pointed at this machine."""
    return bool(_LOOPBACK.fullmatch(headers.get("host", "")))


def is_same_origin(headers: Mapping[str, str]) -> bool:
    """False for a request from another site's page. Programs send neither header."""
    own = (None, f"http://{headers.get('host')}", f"https://{headers.get('host')}")
    return headers.get("origin") in own and headers.get("sec-fetch-site", "none") in ("none", "same-origin")


def open_port(host: str, port: int) -> socket.socket:
    """A listening socket for an HTTP server."""
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each answer waits 40 ms for an acknowledgement
    return listener
