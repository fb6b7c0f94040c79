"""Puts what a request's sequences generate into the objects of OpenAI's API."""

from __future__ import annotations

import secrets
import time
from collections.abc import AsyncIterator
from typing import Any

from . import llm
from ._openai_requests import Request
from ._serve_batch import Job

Json = dict[str, Any]


class Reply:
    def __init__(self, request: Request, model_name: str, job: Job) -> None:
        self._request, self._job = request, job
        kind = "chat.completion.chunk" if request.stream else "chat.completion"
        self._head = {
            "id": ("chatcmpl-" if request.is_chat else "cmpl-") + secrets.token_hex(12),
            "object": kind if request.is_chat else "text_completion",
            "created": int(time.time()),
            "model": model_name,
        }

    async def whole(self) -> Json:
        parts: list[list[llm.Completion]] = [[] for _ in self._job.sequences]
        async for index, part in self._job.parts():
            parts[index].append(part)
        choices = []
        for index, its_parts in enumerate(parts):
            text = "".join(part.text for part in its_parts)
            message = {"role": "assistant", "content": text, "refusal": None}
            content = {"message": message} if self._request.is_chat else {"text": text}
            choices.append(_choice(index, content, its_parts[-1].finish))
        return self._head | {"choices": choices, "usage": self._usage()}

    async def chunks(self) -> AsyncIterator[Json]:
        if self._request.is_chat:
            for index in range(len(self._job.sequences)):
                yield self._chunk(index, {"role": "assistant", "content": ""})
        async for index, part in self._job.parts():
            if part.text:
                yield self._chunk(index, {"content": part.text})
            if part.finish:
                yield self._chunk(index, {}, part.finish)
        if self._request.include_usage:
            yield self._head | {"choices": [], "usage": self._usage()}

    def _chunk(self, index: int, delta: Json, finish: llm.Finish = None) -> Json:
        content = {"delta": delta} if self._request.is_chat else {"text": delta.get("content", "")}
        chunk = self._head | {"choices": [_choice(index, content, finish)]}
        return chunk | {"usage": None} if self._request.include_usage else chunk

    def _usage(self) -> Json:
        """A prompt counts once, however many choices continue it."""
        prompt = sum(map(len, self._request.prompts))
        cached = sum(first.reused_tokens for first in self._job.sequences[:: self._request.n])
        return {
            "prompt_tokens": prompt,
            "completion_tokens": self._job.generated,
            "total_tokens": prompt + self._job.generated,
            "prompt_tokens_details": {"cached_tokens": cached},
        }


def _choice(index: int, content: Json, finish: llm.Finish) -> Json:
    return {"index": index, **content, "logprobs": None, "finish_reason": finish}
