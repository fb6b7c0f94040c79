"""Language models from GGUF files and Hugging Face folders."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, SupportsFloat

from . import _core
from ._arguments import Path, path_text
from ._device import DeviceLike, native_device, wrap_device
from ._dtypes import BY_NUMBER, DType, DTypeLike, precision_number
from ._errors import InputError
from ._tensor import Tensor

__all__ = ["Completion", "Info", "Model", "Sequence", "Tokenizer", "Usage"]

Prompt = str | Iterable[int]
Finish = Literal["stop", "length"] | None
_FINISHES: tuple[Finish, ...] = (None, "stop", "length")


def _integer(name: str, number: Any, bits: int = 63) -> int:
    if abs(whole := operator.index(number)) >= 2**bits:
        raise InputError(f"{name} is {whole}, which is out of range")
    return whole


def _real(name: str, number: Any) -> float:
    if not isinstance(number, SupportsFloat):
        raise TypeError(f"{name} is a number, not {type(number).__name__}")
    return float(number)


def _tokens(tokens: Iterable[int]) -> list[int]:
    if isinstance(tokens, bytes):
        raise TypeError("tokens are integers and text is a str, but got bytes")
    return [_integer("a token", token, 31) for token in tokens]


def _text(text: str) -> str:
    try:
        str.encode(text)
    except UnicodeEncodeError as error:
        raise InputError(f"the text has a lone surrogate at character {error.start}") from None
    return text


class Tokenizer:
    """The tokenizer of a GGUF file or a Hugging Face folder."""

    def __init__(self, path: Path | _core.Tokenizer) -> None:
        self._native = (
            path if isinstance(path, _core.Tokenizer) else _core.Tokenizer(path_text(path))
        )
        self.bos: int | None = self._native.bos()
        self.eos: int | None = self._native.eos()
        self.stop_tokens: list[int] = self._native.stop_tokens()
        self.special_tokens: list[int] = self._native.special_tokens()
        self.chat_template: str | None = self._native.chat_template() or None

    def __len__(self) -> int:
        return self._native.size()

    def encode(
        self,
        text: str,
        *,
        add_special: bool = True,
        parse_special: bool = True,
        plain: Iterable[tuple[int, int]] = (),
    ) -> list[int]:
        """`plain` has ranges of the text's UTF-8 bytes that no special token may overlap."""
        return self._native.encode(_text(text), bool(add_special), bool(parse_special), list(plain))

    def encode_chat(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        add_generation_prompt: bool = True,
        variables: Mapping[str, Any] | None = None,
    ) -> list[int]:
        """The tokens of a chat in the model's template. Special tokens in messages stay text.

        A message is a dict with a "role" and a "content". `variables` are the template's own
        switches, such as Qwen3's "enable_thinking". This needs Jinja2.
        """
        text, plain = self._template.render(messages, bool(add_generation_prompt), variables or {})
        return self.encode(text, add_special=False, plain=plain)

    @functools.cached_property
    def _template(self) -> Any:
        if self.chat_template is None:
            raise InputError("the model has no chat template, so it can only continue a text")
        from ._chat_template import ChatTemplate

        named = {"bos_token": self.bos, "eos_token": self.eos}
        spellings = {name: self.spelling(at) for name, at in named.items() if at is not None}
        return ChatTemplate(self.chat_template, spellings)

    def decode(self, tokens: Iterable[int], *, keep_special: bool = False) -> str:
        return self._native.decode(_tokens(tokens), bool(keep_special))

    def spelling(self, token: int) -> str:
        """A token as the vocabulary spells it."""
        return self._native.spelling(_tokens([token])[0])


class Completion(NamedTuple):
    """What a sequence has generated, or a part of that."""

    text: str
    tokens: list[int]
    finish: Finish


class Info(NamedTuple):
    architecture: str
    layers: int
    vocabulary: int
    context: int
    parameters: int
    precision: DType
    bytes_per_token: int  # of the weights that one token reads
    cache_bytes_per_token: int
    weight_bytes: int  # as stored; like the two above, of this rank if the model is split


class Usage(NamedTuple):
    sequences: int  # that run or wait
    cache_tokens: int  # the room in their pages
    cache_capacity: int  # the room that is allocated


def _completion(native: _core.Completion) -> Completion:
    return Completion(native.text, native.tokens, _FINISHES[native.finish])


class Sequence:
    """A text that is being generated. Iterating runs the model, and gives the parts as they come.

    It leaves the batch when it is cancelled or dropped.
    """

    def __init__(self, native: _core.TokenSequence) -> None:
        self._native = native

    def __iter__(self) -> Iterator[Completion]:
        while (part := _completion(self._native.next())).finish is None:
            yield part
        yield part

    def take(self) -> Completion:
        """What is new since the last call, which may be nothing. It does not run the model."""
        return _completion(self._native.take())

    def cancel(self) -> None:
        self._native.cancel()

    @property
    def reused_tokens(self) -> int:
        """The tokens of the prompt that the cache already held."""
        return self._native.reused_tokens()


class Model:
    """A language model with its cache. The sequences of all threads share one batch."""

    def __init__(
        self,
        path: Path,
        *,
        device: DeviceLike = None,
        precision: DTypeLike | None = None,
        context: int | None = None,
        cache_tokens: int | None = None,
        sequences: int = 64,
        mapped: bool = False,
        text: bool = True,
        split: bool = False,
    ) -> None:
        home = native_device(device)
        self._native = _core.LanguageModel(
            path_text(path),
            home,
            precision_number(precision),
            _integer("context", context or 0),
            _integer("cache_tokens", cache_tokens or 0),
            _integer("sequences", sequences, 31),
            bool(mapped),
            bool(text),
            bool(split),
        )
        self.device = wrap_device(home)
        info = Info(*self._native.info())
        self.info = info._replace(precision=BY_NUMBER[info.precision])  # type: ignore[call-overload]
        self._tokenizer = Tokenizer(self._native.tokenizer()) if text else None

    @property
    def tokenizer(self) -> Tokenizer:
        return self._tokenizer or Tokenizer(self._native.tokenizer())

    def start(
        self,
        prompt: Prompt,
        *,
        tokens: int | None = None,
        temperature: float = 1,
        top_k: int = 0,
        top_p: float = 1,
        min_p: float = 0,
        repetition_penalty: float = 1,
        presence_penalty: float = 0,
        frequency_penalty: float = 0,
        seed: int | None = None,
        stop: str | Iterable[str] = (),
        ignore_end: bool = False,
    ) -> Sequence:
        """Adds a sequence to the batch, from a text as it is or from its tokens."""
        sampling = _core.Sampling()
        sampling.tokens = None if tokens is None else _integer("tokens", tokens)
        sampling.temperature = _real("temperature", temperature)
        sampling.top_k = _integer("top_k", top_k)
        sampling.top_p = _real("top_p", top_p)
        sampling.min_p = _real("min_p", min_p)
        sampling.repetition_penalty = _real("repetition_penalty", repetition_penalty)
        sampling.presence_penalty = _real("presence_penalty", presence_penalty)
        sampling.frequency_penalty = _real("frequency_penalty", frequency_penalty)
        sampling.seed = None if seed is None else operator.index(seed) % 2**64
        sampling.stop = [_text(text) for text in ([stop] if isinstance(stop, str) else stop)]
        sampling.ignore_end = bool(ignore_end)
        return Sequence(self._native.start(self._encoded(prompt), sampling))

    def generate(self, prompt: Prompt, **sampling: Any) -> Completion:
        """The whole continuation. The options are those of `start`."""
        sequence = self.start(prompt, **sampling)
        try:
            parts = list(sequence)
        finally:
            sequence.cancel()
        tokens = [token for part in parts for token in part.tokens]
        return Completion("".join(part.text for part in parts), tokens, parts[-1].finish)

    def step(self) -> bool:
        """Advances the batch by a token or a chunk of a prompt. Returns whether work remains."""
        return self._native.step()

    def logits(self, prompt: Prompt, *, chunk: int | None = None) -> Tensor:
        """The f32 logits after each token. `chunk` is how many the model takes at a time."""
        return self._native.logits(self._encoded(prompt), _integer("chunk", chunk or 0))

    def usage(self) -> Usage:
        return Usage(*self._native.usage())

    def _encoded(self, prompt: Prompt) -> list[int]:
        return self.tokenizer.encode(prompt) if isinstance(prompt, str) else _tokens(prompt)
