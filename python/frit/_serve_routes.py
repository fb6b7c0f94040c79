"""The server's endpoints."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from . import _openai_requests, llm
from ._errors import InputError
from ._openai_errors import ApiError
from ._openai_replies import Reply
from ._serve_batch import Batch, Job

BODY_SECONDS = 60


class Limits(NamedTuple):
    sequences: int  # that run or wait
    request_bytes: int


async def _body(request: Request, most: int) -> bytes:
    def check(size: int) -> None:
        if size > most:
            message = f"the request is larger than the server's limit of {most} bytes"
            raise ApiError(413, message, code="request_too_large")

    check(int(request.headers.get("content-length", 0)))
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                check(len(body) + len(chunk))
                body += chunk
    except TimeoutError:
        raise ApiError(408, f"the request did not arrive within {BODY_SECONDS} seconds") from None
    return bytes(body)


async def _events(reply: Reply) -> AsyncIterator[str]:
    # The JSON is ASCII, since some clients take U+2028 and its like for the end of a line.
    try:
        async for chunk in reply.chunks():
            yield f"data: {json.dumps(chunk, separators=(',', ':'))}\n\n"
            await asyncio.sleep(0)  # lets the loop notice that the connection is lost
    except ApiError as error:
        yield f"data: {json.dumps(error.body)}\n\n"
    yield "data: [DONE]\n\n"


class _Completions:
    """An ASGI application, so that a job lasts exactly as long as its response."""

    def __init__(
        self, model: llm.Model, names: Sequence[str], batch: Batch, limits: Limits
    ) -> None:
        self._model, self._names, self._batch, self._limits = model, names, batch, limits
        self._threads = ThreadPoolExecutor(4, "prompts")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            body = await _body(Request(scope, receive), self._limits.request_bytes)
            with self._batch.job() as job:
                watcher = asyncio.create_task(self._watch(receive, job))
                try:
                    await self._answer(Request(scope, receive), send, body, job)
                finally:
                    watcher.cancel()
        except ClientDisconnect:
            pass

    async def _watch(self, receive: Receive, job: Job) -> None:
        while (await receive())["type"] != "http.disconnect":
            pass
        job.end(ClientDisconnect())

    async def _answer(self, http: Request, send: Send, body: bytes, job: Job) -> None:
        run = asyncio.get_running_loop().run_in_executor
        is_chat = http.scope["path"].endswith("/chat/completions")
        request = await run(self._threads, self._read, body, is_chat, job)
        self._batch.reserve(job, len(request.prompts) * request.n)
        job.adopt(await run(self._threads, self._start, request, job))
        self._batch.wake()
        reply = Reply(request, self._names[0], job)
        if request.stream:
            headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
            stream = StreamingResponse(_events(reply), 200, headers, "text/event-stream")
            await stream.stream_response(send)
        else:
            await JSONResponse(await reply.whole())(http.scope, http.receive, send)

    def _read(self, body: bytes, is_chat: bool, job: Job) -> _openai_requests.Request:
        job.check()
        most = self._limits.sequences
        return _openai_requests.read_request(body, is_chat, self._model, self._names, most)

    def _start(self, request: _openai_requests.Request, job: Job) -> list[llm.Sequence]:
        job.check()
        seeds = [None if request.seed is None else request.seed + i for i in range(request.n)]
        try:
            return [
                self._model.start(prompt, seed=seed, **request.sampling)
                for prompt in request.prompts
                for seed in seeds
            ]
        except InputError as error:
            raise ApiError(400, str(error)) from None


async def _error_response(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.scope['path']}"
        error = ApiError(error.status_code, message, headers=error.headers)
    if not isinstance(error, ApiError):
        error = ApiError(500, "the server failed; its log has the reason")
    return error.response()


def application(model: llm.Model, names: Sequence[str], batch: Batch, limits: Limits) -> Starlette:
    """The first of the names is the one that the server lists."""
    card: dict[str, Any] = {"id": names[0], "object": "model", "created": int(time.time())}
    card |= {"owned_by": "frit", "max_model_len": model.info.context}

    async def list_models(request: Request) -> Response:
        return JSONResponse({"object": "list", "data": [card]})

    async def show_model(request: Request) -> Response:
        _openai_requests.check_model(request.path_params["name"], names)
        return JSONResponse(card)

    async def health(request: Request) -> Response:
        return JSONResponse({"requests": len(batch), **model.usage()._asdict()})

    completions = _Completions(model, names, batch, limits)
    routes = [
        Route("/health", health),
        Route("/v1/models", list_models),
        Route("/v1/models/{name:path}", show_model),
        Route("/v1/completions", completions, methods=["POST"]),
        Route("/v1/chat/completions", completions, methods=["POST"]),
    ]
    handlers = dict.fromkeys([ApiError, HTTPException, Exception], _error_response)
    return Starlette(routes=routes, exception_handlers=handlers)
