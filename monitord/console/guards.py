"""Who may ask. Every request passes here first, /metrics and /healthz included."""

import hashlib
import hmac

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from monitord.console.settings import is_loopback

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


def refusal(status: int, reason: str) -> web.Response:
    return web.json_response({"error": reason}, status=status)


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

    def admits(self, request: web.Request) -> bool:
        if self._token is None:
            return True
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return _same(given.strip(), self._token)
        return _same(request.cookies.get(self._cookie, ""), self._session)

    async def sign_in(self, request: web.Request) -> web.Response:
        """Trade the token for a cookie, so that it stands in no address and no script can read it."""
        given = (await request.read()).decode(errors="replace").strip()
        if self._token and not _same(given, self._token):
            return refusal(401, "that is not this station's token")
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
        if reason := self._foreign(request):
            return refusal(403, reason)
        # The page's own files hold nothing of the watch, and it needs them to ask for the token.
        public = request.match_info.route.name in ("page", "static", "sign_in")
        if not public and not self.admits(request):
            response = refusal(401, "this station needs its token")
            response.headers["WWW-Authenticate"] = "Bearer"
            return response
        if (request.content_length or 0) > MAX_REQUEST_BYTES:
            return refusal(413, f"a request may hold {MAX_REQUEST_BYTES:,} bytes")
        return await handler(request)
