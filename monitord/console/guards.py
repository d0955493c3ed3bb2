"""Who may ask. Every request passes here first, /metrics and /healthz included."""

import hashlib
import hmac
import re

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from monitord.console.settings import is_loopback
from monitord.errors import MonitordError, UsageError

MAX_REQUEST_BYTES = 64 * 1024
SESSION_S = 90 * 86400

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class RefusedError(Exception):
    """Any handler may raise it, and the guard answers with its reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def whole_number(request: web.Request, name: str, least: int, most: int) -> int:
    text = request.query.get(name, str(least))
    if not re.fullmatch("[0-9]{1,9}", text) or not least <= int(text) <= most:
        raise RefusedError(400, f"{name} is a whole number from {least} to {most}")
    return int(text)


async def read_body(request: web.Request) -> bytes:
    """One that declares too great a length is refused unread."""
    too_large = RefusedError(413, f"a request may hold {MAX_REQUEST_BYTES:,} bytes")
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise too_large
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except (web.RequestPayloadError, ConnectionError) as error:
        raise RefusedError(400, "the request's body cannot be read") from error


async def add_headers(_: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


class Guard:
    def __init__(self, token: str | None) -> None:
        self._token = token
        self._session = hmac.new((token or "").encode(), b"console session", hashlib.sha256).hexdigest()
        # Browsers share cookies between the ports of one host, so each token has a cookie of its own.
        self._cookie = f"monitord-{hashlib.sha256(self._session.encode()).hexdigest()[:8]}"

    def _admits(self, request: web.Request) -> bool:
        if self._token is None:
            return True
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(given.strip(), self._token)
        return _same(request.cookies.get(self._cookie, ""), self._session)

    async def sign_in(self, request: web.Request) -> web.Response:
        """Trade the token for a cookie, so that it stands in no address and no script can read it."""
        given = (await read_body(request)).decode(errors="replace").strip()
        if self._token and not _same(given, self._token):
            raise RefusedError(401, "that is not this station's token")
        response = web.json_response({})
        response.set_cookie(self._cookie, self._session, max_age=SESSION_S, httponly=True, samesite="Strict")
        return response

    def _foreign(self, request: web.Request) -> str | None:
        """Why the request seems to come from another site's page, if it does."""
        try:
            here = URL(f"http://{request.headers.get('Host', '')}")
            name, authority = here.host, here.raw_authority
        except ValueError:
            name = None
        # A site that points its own name at this machine still sends that name. It never has the token.
        if not name or not (self._token or is_loopback(name)):
            return "the Host header does not name this machine's loopback address"
        origin = request.headers.get("Origin")
        if origin is not None and origin.lower().partition("://")[2] not in (authority, request.host.lower()):
            return "the request comes from another site's page"
        follows_link = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
        if request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and not follows_link:
            return "the request comes from another site's page"
        return None

    @web.middleware
    async def check(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if reason := self._foreign(request):
                raise RefusedError(403, reason)
            # The page's own files hold nothing of the watch, and it needs them to ask for the token.
            public = request.match_info.route.name in ("page", "static", "sign_in")
            if not public and not self._admits(request):
                raise RefusedError(401, "this station needs its token")
            return await handler(request)
        except RefusedError as error:
            status, reason = error.status, str(error)
        except MonitordError as error:
            status, reason = 400 if isinstance(error, UsageError) else 503, str(error)
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        return web.json_response({"error": reason}, status=status, headers=headers)
