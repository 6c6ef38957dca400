"""Turns HTTP requests down before their bodies are read."""

import hmac

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monai_siamgap.loopback import is_loopback_host, is_same_origin
from monai_siamgap.service.settings import Settings

_FORM_BYTES = 2**14  # what a multipart form may add to its file


def too_large(settings: Settings) -> HTTPException:
    """The answer to a file past the limit."""
    return HTTPException(413, f"the file is over {settings.max_upload_mb:g} MB; compress it, or raise --max-upload-mb")


class Gate:
    """ASGI middleware for the token and the size limit.

    Without a token, it keeps web pages in a browser on this machine out: those that post from another site, and
    those whose own name has been pointed at this machine.
    """

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings, self._limit = app, settings, settings.max_bytes + _FORM_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counting() -> Message:
            """A chunked body does not tell its length."""
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._limit:
                raise too_large(self._settings)
            return message

        if refusal := self._refusal(scope["method"], Headers(scope=scope)):
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
        else:
            await self._app(scope, counting, send)

    def _refusal(self, method: str, headers: Headers) -> HTTPException | None:
        only_reads = method in ("GET", "HEAD")  # the health check and the API's description tell of no patient
        if self._settings.token:
            if not (only_reads or self._has_token(headers)):
                advice = "give the service's token in the header Authorization: Bearer TOKEN"
                return HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})
        elif not (is_loopback_host(headers) and (only_reads or is_same_origin(headers))):
            return HTTPException(403, "use the address that siamgap printed, or give the service a token")
        return too_large(self._settings) if int(headers.get("content-length", 0)) > self._limit else None

    def _has_token(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._settings.token.encode())
