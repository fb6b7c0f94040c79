"""`frit serve`: the socket, and the server's start and end."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
from collections.abc import Sequence
from typing import NoReturn

import uvicorn

from . import llm
from ._chat_terminal import note
from ._errors import InputError
from ._serve_access import Access, is_loopback
from ._serve_batch import Batch
from ._serve_routes import Limits, application


def listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", 0)
        reason = os.strerror(number) if number > 0 else "the host is not known"
        raise InputError(f"cannot listen on port {port} of '{host}': {reason}") from None
    # Connections inherit this, without which a token may wait for the last one's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    def __init__(self, app: Access, batch: Batch) -> None:
        # The access log would show a key that a client puts in the URL.
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_level="warning",
            access_log=False,
            server_header=False,
            # Clients reuse a connection for 5 to 60 seconds, and lose a request if it closes then.
            timeout_keep_alive=75,
        )
        super().__init__(config)
        self._batch = batch

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._batch.end_all(503, "the server is shutting down")
        await asyncio.wait([asyncio.create_task(super().shutdown(sockets))], timeout=1)


def serve(
    model: llm.Model,
    names: Sequence[str],
    listener: socket.socket,
    host: str,
    key: str | None,
    limits: Limits,
) -> NoReturn:
    address, port = listener.getsockname()[:2]
    is_local = is_loopback(address)

    async def run() -> NoReturn:
        batch = Batch(model, limits.sequences)
        app = Access(application(model, names, batch, limits), key, host if is_local else None)
        server = _Server(app, batch)
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, server.handle_exit)
        if key is None and not is_local:
            note("there is no --api-key, so anyone who can reach this port can use the model")
        if model.tokenizer.chat_template is None:
            note("the model has no chat template, so only /v1/completions will work")
        shown = f"[{address}]" if ":" in address else address
        note(f"serving {names[0]} at http://{shown}:{port}/v1")
        await server.serve([listener])
        # A step can take long, and nothing needs its result.
        os._exit(0)

    asyncio.run(run())
