"""Keeps other web pages from reading or writing through a server on this machine."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monai_siamgap.loopback import is_loopback_host, is_same_origin

_POLICIES = {
    "Content-Security-Policy": "frame-ancestors 'none'; connect-src 'self'; img-src 'self' data:; base-uri 'none'",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # no film stays in the browser's cache
}
EMBEDDED = {
    "Content-Security-Policy": "frame-ancestors 'self'; default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "X-Frame-Options": "SAMEORIGIN",
}
"""The headers of a document that the server's own page shows in a frame. It runs no script."""
_BODIES = ("application/json", "application/octet-stream")  # which no form can send


class OwnPageOnly:
    """ASGI middleware that answers only the server's own page, and programs on this machine."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policies(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, policy in _POLICIES.items():
                    headers.setdefault(name, policy)
            await send(message)

        is_allowed = scope["type"] == "lifespan" or (scope["type"] == "http" and _is_own(scope))
        app = self._app if is_allowed else PlainTextResponse("Open the address that siamgap printed.", 403)
        await app(scope, receive, with_policies)


def _is_own(scope: Scope) -> bool:
    headers = Headers(scope=scope)
    if not is_loopback_host(headers):
        return False
    is_own = is_same_origin(headers)
    if scope["method"] == "GET":  # a link may open the page in a window of its own, which its source cannot read
        return is_own or (scope["path"] == "/" and headers.get("sec-fetch-dest") == "document")
    return is_own and headers.get("content-type", "").partition(";")[0] in _BODIES
