"""The errors of OpenAI's API."""

from __future__ import annotations

from collections.abc import Mapping

from starlette.responses import JSONResponse


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        message: str,
        *,
        param: str | None = None,
        code: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        kind = "rate_limit_error" if status == 429 else "invalid_request_error"
        kind = "server_error" if status >= 500 else kind
        error = {"message": message, "type": kind, "param": param, "code": code}
        # Both may quote the request, whose strings can have lone surrogates.
        for field in "message", "param":
            if text := error[field]:
                error[field] = text[:1000].encode(errors="replace").decode()
        self.status, self.body, self.headers = status, {"error": error}, headers

    def response(self) -> JSONResponse:
        return JSONResponse(self.body, self.status, self.headers)
