"""The service's options, checked before anything is loaded or listens."""

import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import NamedTuple, Self

from monai_siamgap.errors import UserError

TOKEN_VARIABLE = "SIAMGAP_TOKEN"
_SHORTEST_TOKEN = 16
_AE_TITLE = re.compile(r"(?! *$)[ -\[\]-~]{1,16}")
_PORTS = range(65536)


class Peer(NamedTuple):
    """A DICOM node to send to."""

    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        """From ``AET@HOST:PORT``. An IPv6 address stands in brackets."""
        match = re.fullmatch(r"(.+)@\[?([^\s@\[\]]+)]?:(\d+)", text)
        if not match or int(match[3]) not in _PORTS[1:]:
            raise UserError(f"write --send-to as AET@HOST:PORT, such as ORTHANC@127.0.0.1:4242, not {text!r}")
        return cls(_ae_title(match[1]), match[2], int(match[3]))


class Caller(NamedTuple):
    """A DICOM node that may call: from some ``networks``, or without any from anywhere."""

    ae_title: str
    networks: tuple[IPv4Network | IPv6Network, ...] = ()

    @classmethod
    def parse(cls, text: str) -> Self:
        """From ``AET``, or ``AET@`` and an address, a network or a host's name."""
        if "@" not in text:
            return cls(_ae_title(text))
        title, _, place = text.rpartition("@")
        try:
            return cls(_ae_title(title), (ip_network(place, strict=False),))
        except ValueError:
            return cls(_ae_title(title), tuple(map(ip_network, _addresses(place, "--allow"))))

    def fits(self, ae_title: str, address: str) -> bool:
        """Whether a call is this caller's."""
        source = ip_address(address)
        source = getattr(source, "ipv4_mapped", None) or source
        return ae_title.strip() == self.ae_title and (not self.networks or any(source in it for it in self.networks))


@dataclass
class Settings:
    """The options of ``siamgap serve``, and the ``pacs``, ``callers`` and ``token`` that they give.

    Raises:
        UserError: if one is malformed, or they would open the service to a network without its guards.
    """

    store: Path
    dicom_port: int = 11112
    http_port: int = 8000
    send_to: str | None = None
    ae_title: str = "SIAMGAP"
    keep_days: float = 30
    max_upload_mb: float = 256
    film_timeout: float = 120
    host: str = "127.0.0.1"
    allow: Sequence[str] = ()
    token_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_ca: Path | None = None
    send_tls_ca: Path | None = None

    pacs: Peer | None = field(init=False)
    callers: list[Caller] = field(init=False)
    token: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self.store, self.ae_title = self.store.expanduser().absolute(), _ae_title(self.ae_title)
        self.host = _addresses(self.host, "--host")[0]
        self.pacs = None if self.send_to is None else Peer.parse(self.send_to)
        self.callers = list(map(Caller.parse, self.allow))
        self.token = _token(self.token_file)
        if not (ip_address(self.host).is_loopback or (self.callers and self.token)):
            raise UserError(
                f"other machines can reach {self.host}, so name the DICOM callers with --allow, and give an HTTP "
                f"token with --token-file or {TOKEN_VARIABLE}"
            )
        for is_right, rule in (
            (self.dicom_port in _PORTS and self.http_port in _PORTS, "a port is a number up to 65535"),
            (self.dicom_port != self.http_port or not self.http_port, "--dicom-port and --http-port must differ"),
            (self.keep_days >= 0, "--keep-days is 0 or more, or inf"),
            (0 < self.max_upload_mb <= 4096, "--max-upload-mb is over 0 and at most 4096"),
            (0 < self.film_timeout <= 86400, "--film-timeout is over 0 and at most 86400 seconds"),
            (self.tls_cert or not (self.tls_key or self.tls_ca), "--tls-key and --tls-ca need --tls-cert"),
            (self.pacs or not self.send_tls_ca, "--send-tls-ca needs --send-to"),
        ):
            if not is_right:
                raise UserError(rule)

    @property
    def max_bytes(self) -> int:
        """The size of the largest file that is taken."""
        return round(self.max_upload_mb * 2**20)


def _ae_title(text: str) -> str:
    if not _AE_TITLE.fullmatch(text):
        raise UserError(f"an AE title has 1 to 16 ASCII characters and no backslash, unlike {text!r}")
    return text.strip()


def _addresses(host: str, option: str) -> list[str]:
    """IPv4 first."""
    try:
        return [str(it[4][0]) for it in sorted(socket.getaddrinfo(host, None, type=socket.SOCK_STREAM))]
    except (OSError, UnicodeError) as error:
        raise UserError(f"{option} needs an IP address or a known host's name, not {host!r}") from error


def _token(file: Path | None) -> str:
    token = (file.read_text(errors="replace") if file else os.environ.get(TOKEN_VARIABLE, "")).strip()
    if (file or token) and not re.fullmatch(f"[!-~]{{{_SHORTEST_TOKEN},}}", token):
        raise UserError(
            f"the HTTP token needs {_SHORTEST_TOKEN} or more ASCII characters and no spaces; "
            "make one with: openssl rand -hex 32"
        )
    return token
