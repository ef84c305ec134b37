"""Who may talk to the server: a page of its own, reached through loopback, that holds this start's token."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_JSON_BYTES = 2_000_000
MAX_UPLOAD_BYTES = 500_000_000
UPLOAD_SUFFIX = "/load"
# Any port, since an SSH tunnel may have another at its near end.
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?")
_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._authorization = f"Bearer {token}".encode()

    def _refusal(self, path: str, headers: Headers) -> tuple[int, str] | None:
        host = headers.get("host", "")
        if not _LOOPBACK_HOST.fullmatch(host):
            return 403, "The editor answers only as localhost. From another machine, use an SSH tunnel."
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return 403, "The editor answers only its own page."
        has_token = secrets.compare_digest(headers.get("authorization", "").encode(), self._authorization)
        if path.startswith("/api/") and not has_token:  # the page's own files hold nothing of the user's
            return 401, "Open the link that `muraldata edit` printed. Each start has its own."
        if "transfer-encoding" in headers:
            return 411, "A request must state its length."
        limit = MAX_UPLOAD_BYTES if has_token and path.endswith(UPLOAD_SUFFIX) else MAX_JSON_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return 413, f"That is larger than the limit of {limit // 10**6} MB."
        return None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_RESPONSE_HEADERS)
            await send(message)

        app = self._app
        if refusal := self._refusal(scope["path"], Headers(scope=scope)):
            status, cause = refusal
            app = JSONResponse({"detail": cause}, status)
        await app(scope, receive, send_with_headers)
