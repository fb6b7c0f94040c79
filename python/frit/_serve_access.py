"""Decides who may use the server."""

from __future__ import annotations

import hashlib
import hmac
import ipaddress
import os
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from ._openai_errors import ApiError


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


class Access:
    """With a key, a request needs that. Without one, it must not come from a foreign web page.

    `local_name` is the host as the user gave it, if the server listens on loopback.
    """

    def __init__(self, app: ASGIApp, key: str | None, local_name: str | None) -> None:
        self._app, self._local_name = app, local_name and local_name.lower()
        # Digests have one length, so the time of a comparison does not tell the key's.
        self._digest = None if key is None else hashlib.sha256(os.fsencode(key)).digest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._refusal(Headers(scope=scope))
        await (error.response() if error else self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> ApiError | None:
        if self._digest is not None:
            scheme, _, key = headers.get("authorization", "").partition(" ")
            digest = hashlib.sha256(key.strip().encode("latin-1")).digest()
            if hmac.compare_digest(digest, self._digest) and scheme.lower() == "bearer":
                return None
            message = "the API key is wrong or missing; send it as 'Authorization: Bearer KEY'"
            challenge = {"WWW-Authenticate": "Bearer"}
            return ApiError(401, message, code="invalid_api_key", headers=challenge)
        if "origin" in headers and not is_loopback(_host_of(headers["origin"])):
            return ApiError(403, "a web page may use this server only if it has an --api-key")
        # A page can point a name of its own at this machine, and then needs no Origin.
        host = _host_of("//" + headers.get("host", "localhost"))
        if self._local_name and host != self._local_name and not is_loopback(host):
            return ApiError(403, "with no --api-key, this server answers only as localhost")
        return None
