"""Keeps the other pages in a person's browser from reading the viewer's."""

import re

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

# Any port, for the end of a tunnel. Another name may be one that a stranger points at this machine.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost|\[::1\])(?::\d+)?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


async def guard(request: Request, call_next: RequestResponseEndpoint) -> Response:
    refusal = _refusal(request)
    response = PlainTextResponse(refusal, 403) if refusal else await call_next(request)
    response.headers.update(_HEADERS)
    return response


def _refusal(request: Request) -> str:
    headers = request.headers
    host = headers.get("host", "")
    if not _OWN_HOST.fullmatch(host):
        return "The viewer answers only to 127.0.0.1 and localhost."
    own = f"http://{host}"
    # A link from elsewhere, as in a ticket, may open a page. Nothing else may cross.
    from_here = headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    followed = headers.get("sec-fetch-dest") == "document"
    if headers.get("origin", own) != own or not (from_here or followed):
        return "The viewer does not answer other web pages."
    return ""
