"""Who the console answers, and what a browser may do with the answer."""

import base64
import secrets
from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse

from node.peers import is_loopback
from node.settings import Console

HEALTH_PATH = "/healthz"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self' data:; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


async def guard(
    console: Console, request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    # Another site's page can point its own name at this machine, but cannot choose the Host header.
    if not _is_our_name(console, request.headers.get("host", "")):
        return PlainTextResponse("This host name is not in `console.allowed_hosts`.", 400)
    if request.scope["path"] != HEALTH_PATH and not _has_password(console, request):
        return PlainTextResponse("A password is needed.", 401, {"WWW-Authenticate": 'Basic realm="console"'})
    response = await answer(request)
    response.headers.update(_HEADERS)
    return response


def _is_our_name(console: Console, host_header: str) -> bool:
    name, _, port = host_header.lower().rpartition(":")
    name = (name if port.isdecimal() else host_header.lower()).strip("[]")
    return is_loopback(name) or name in map(str.lower, (console.host, *console.allowed_hosts))


def _has_password(console: Console, request: Request) -> bool:
    """HTTP Basic, with any user name."""
    if not console.password:
        return True
    try:
        credentials = base64.b64decode(request.headers.get("authorization", "").partition(" ")[2])
    except ValueError:
        return False
    return secrets.compare_digest(
        credentials.partition(b":")[2], console.password.get_secret_value().encode()
    )
