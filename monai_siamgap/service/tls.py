"""TLS 1.2 or later, for both ports and for sending."""

import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from monai_siamgap.errors import UserError
from monai_siamgap.service.settings import Settings


class _LateHandshake(ssl.SSLContext):
    """Leaves the handshake to the service.

    pynetdicom would hide why it failed, and shake hands in the one thread that accepts, where a silent caller would
    keep all others out.
    """

    def wrap_socket(self, *args: Any, **kwargs: Any) -> ssl.SSLSocket:
        kwargs["do_handshake_on_connect"] = False
        return super().wrap_socket(*args, **kwargs)


def receiving_context(settings: Settings) -> ssl.SSLContext | None:
    """For the DICOM port, if it uses TLS."""
    if not settings.tls_cert:
        return None
    context = _LateHandshake(ssl.PROTOCOL_TLS_SERVER)
    _identify(context, settings)
    if settings.tls_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        with _loading("--tls-ca"):
            context.load_verify_locations(settings.tls_ca)
    return context


def sending_context(settings: Settings) -> ssl.SSLContext | None:
    """For the PACS, if it uses TLS. Its certificate must name its host, and it is shown the service's own."""
    if not settings.send_tls_ca:
        return None
    context = _LateHandshake(ssl.PROTOCOL_TLS_CLIENT)
    with _loading("--send-tls-ca"):
        context.load_verify_locations(settings.send_tls_ca)
    _identify(context, settings)
    return context


def shake_hands(connection: ssl.SSLSocket) -> str:
    """Gives why the handshake failed, if it did."""
    try:
        connection.do_handshake()
    except OSError as error:
        return tls_failure(error)
    return ""


def tls_failure(error: OSError) -> str:
    """OpenSSL's reason, such as "certificate verify failed: certificate has expired"."""
    reason = re.sub(r"^\[.*?] |^_ssl\.c:\d+: | \(_ssl\.c:\d+\)$", "", error.strerror or str(error))
    is_doubtful = not isinstance(error, ssl.SSLError) or re.search("wrong version number|record layer|EOF", reason)
    return f"TLS failed ({reason.rstrip('.')})" + "; check that both ends use TLS" * bool(is_doubtful)


def _identify(context: ssl.SSLContext, settings: Settings) -> None:
    if settings.tls_cert:
        with _loading("--tls-cert and --tls-key"):
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")  # nobody is there to be asked


@contextmanager
def _loading(options: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"cannot load {options} ({error.strerror}); give PEM files without a password") from error
