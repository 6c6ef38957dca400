"""TLS 1.2 or later, for both ports and for sending."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from monai_siamgap.errors import UserError
from monai_siamgap.service.settings import Settings


class _LateHandshake(ssl.SSLContext):
    """pynetdicom shakes hands in the one thread that accepts, where a silent caller would keep all others out."""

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
    with _loading("--send-tls-ca"):
        context = ssl.create_default_context(cafile=settings.send_tls_ca)
    _identify(context, settings)
    return context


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
