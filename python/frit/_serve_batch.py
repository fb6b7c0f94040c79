"""Runs a model's batch in a thread, and hands its tokens to the requests on the event loop."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import threading
from collections.abc import AsyncIterator, Iterator

from . import llm
from ._chat_terminal import note
from ._openai_errors import ApiError


class Job:
    """The sequences of one request. They run to their end however slowly the parts are read."""

    def __init__(self) -> None:
        self.sequences: list[llm.Sequence] = []
        self.generated = 0
        self.places = 0  # that it holds in the batch and the queue
        self._running: dict[int, llm.Sequence] = {}
        self._parts: collections.deque[tuple[int, llm.Completion]] = collections.deque()
        self._error: Exception | None = None
        self._has_news = asyncio.Event()

    def adopt(self, sequences: list[llm.Sequence]) -> None:
        self.sequences, self._running = sequences, dict(enumerate(sequences))
        if self._error:
            self.end(self._error)
        self.collect()

    def collect(self) -> None:
        for index, sequence in list(self._running.items()):
            try:
                part = sequence.take()
            except Exception as error:
                note(f"a request failed: {error}")
                return self.end(
                    ApiError(503 if isinstance(error, MemoryError) else 500, str(error))
                )
            if part.tokens or part.finish:
                self.generated += len(part.tokens)
                self._parts.append((index, part))
                self._has_news.set()
            if part.finish:
                del self._running[index]
                self.places -= 1

    def end(self, error: Exception | None = None) -> None:
        """Cancels the sequences. `check` and `parts` then raise the error."""
        for sequence in self._running.values():
            sequence.cancel()
        self._running, self.places, self._error = {}, 0, error
        self._has_news.set()

    def check(self) -> None:
        if self._error:
            raise self._error

    async def parts(self) -> AsyncIterator[tuple[int, llm.Completion]]:
        """Each part with the index of its sequence."""
        while True:
            while self._parts:
                yield self._parts.popleft()
            self.check()
            if not self._running:
                return
            self._has_news.clear()
            await self._has_news.wait()


class Batch:
    """All methods are for the event loop's thread."""

    def __init__(self, model: llm.Model, places: int) -> None:
        self._model, self._places = model, places
        self._jobs: set[Job] = set()
        self._has_work = threading.Event()
        self._is_collection_due = False
        self._loop = asyncio.get_running_loop()
        threading.Thread(target=self._step, name="batch", daemon=True).start()

    def __len__(self) -> int:
        return len(self._jobs)

    @contextlib.contextmanager
    def job(self) -> Iterator[Job]:
        job = Job()
        self.reserve(job, 1)
        self._jobs.add(job)
        try:
            yield job
        finally:
            self._jobs.remove(job)
            job.end()
            self.wake()  # a step frees the pages

    def reserve(self, job: Job, places: int) -> None:
        if sum(other.places for other in self._jobs if other is not job) + places > self._places:
            message = "the server's queue is full; try again later"
            raise ApiError(429, message, code="rate_limit_exceeded", headers={"Retry-After": "1"})
        job.places = places

    def wake(self) -> None:
        self._has_work.set()

    def end_all(self, status: int, message: str) -> None:
        for job in self._jobs:
            job.end(ApiError(status, message))

    def _collect(self) -> None:
        self._is_collection_due = False
        for job in self._jobs:
            job.collect()

    def _step(self) -> None:
        while self._has_work.wait():
            self._has_work.clear()
            try:
                if self._model.step():
                    self._has_work.set()
            except Exception as error:
                note(f"the batch failed: {error}")
                self._loop.call_soon_threadsafe(self.end_all, 500, str(error))
            if not self._is_collection_due:
                self._is_collection_due = True
                self._loop.call_soon_threadsafe(self._collect)
