"""Keeps other sites out, before any route is looked for."""

from collections.abc import Iterable
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1 << 16
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"  # so that no text can ever be parsed as markup
)
HEADERS = {
    "content-security-policy": POLICY,
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
}


class Guard:
    def __init__(self, app: ASGIApp, names: Iterable[str]) -> None:
        self._app, self._names = app, {"localhost", *(name.lower() for name in names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                static = scope["path"].startswith("/static/")
                headers["cache-control"] = "no-cache" if static else "no-store"
            await send(message)

        if scope["type"] == "lifespan" or not (refusal := self._refusal(scope)):
            await self._app(scope, receive, marked)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            ending = {"connection": "close"}  # or a body of any length would still be read
            await JSONResponse({"error": refusal[1]}, refusal[0], ending)(scope, receive, marked)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            return 403, "this is not one of the screen's names; see screen.names"
        schemes = ["https"] + ["http"] * (scope["scheme"] in ("http", "ws"))
        foreign = any(
            origin.lower() not in [f"{scheme}://{host}" for scheme in schemes]
            for origin in headers.getlist("origin")
        )
        linked_to = scope["path"] == "/" and headers.get("sec-fetch-dest") == "document"
        if foreign or (headers.get("sec-fetch-site", "").endswith("-site") and not linked_to):
            return 403, "requests from other sites are refused"
        if "transfer-encoding" in headers:
            return 411, "a request must state its length"
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return 413, f"a request is limited to {MAX_BODY_BYTES} bytes"
        return None

    def _is_ours(self, host: str) -> bool:
        """Another site can point a name of its own at this PC, but not an address."""
        try:
            parts = urlsplit(f"//{host}")
            name = parts.hostname or ""
            plain = parts.netloc == host and "@" not in host and parts.port != 0
            return plain and (name in self._names or bool(ip_address(name)))
        except ValueError:
            return False
