"""Small tokenizers in the pipeline of each family of models, and texts to try them on."""

import functools
import io
import json
import os
import random
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import sentencepiece
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from harness import PROGRAM

TOKENIZE = os.environ.get("FRIT_TOKENIZE_PROGRAM", PROGRAM.with_name("tokenize_for_test"))
TEMPLATE = "{% for message in messages %}\n{{ message['content'] }} ✓\n{% endfor %}"

WORDS = """the of and to in is that it was for on are with The Hello world HTTPServer camelCase
    naïve café Ångström Straße İstanbul ǅungla tiếng Việt привет мир Ελλάδα λόγος 你好 世界 中文
    こんにちは カタカナ 안녕하세요 한국어 مرحبا العَرَبِيَّة שָׁלוֹם नमस्ते हिन्दी বাংলা தமிழ் สวัสดี
    ქართული አማርኛ 0 7 42 123 2024 3.14159 1,000,000 ٣٤٥ १२३ ½ ² Ⅷ 's 't 're 've 'm 'll 'd 'S 'LL 'ſ
    don't I'M they’re . , ! ? ... -- // /* */ { } ( ) => != "quoted" a/b/c.txt https://a.b/c?d=e
    😀 🦙 🚀🚀 👍🏽 🇩🇪 ❤️ 👨‍👩‍👧‍👦 1️⃣ € ∑ ▁ ▁▁ Ġ <0x41> <| |> < > s"""
ODD_WORDS = ["e\u0301", "a\u0323\u0307\u0301", "o\u0307\u0323", "\u1112\u1161\u11ab", "\u212b"]
ODD_WORDS += [
    "가\u11a7",
    "\ufeff",
    "\ufffd",
    "\u200b",
    "\u200d",
    "\0",
    "\x04",
    "\x7f",
    "\U0010ffff",
]
SPACES = [" "] * 20 + [""] * 8 + ["  ", "   ", " " * 9, "\n", "\n\n", "\r\n", "\t", " \n ", "\n\t"]
SPACES += list("\r\v\f\x1c\x85\xa0\u1680\u180e\u2000\u2009\u2028\u202f\u3000")
# These leave out the newest letters and marks, which each library knows as far as its Unicode goes.
BLOCKS = [(0, 0x52F), (0x5D0, 0x6FF), (0x900, 0x97F), (0xE00, 0xE7F), (0x1100, 0x11FF)]
BLOCKS += [(0x1E00, 0x2BFF), (0x3000, 0x30FF), (0x4E00, 0x9FA5), (0xAC00, 0xD7A3)]
BLOCKS += [(0xF900, 0xFFFD), (0x1D400, 0x1D7FF), (0x1F300, 0x1FAFF), (0x20000, 0x2A6D6)]


def texts(count: int, seed: int, added: Iterable[str] = (), rare: float = 0.15) -> list[str]:
    """`rare` is the share of words that are random characters of one script."""
    generator = random.Random(seed)
    words, tokens = WORDS.split() + ODD_WORDS, list(added)

    def word() -> str:
        draw = generator.random()
        if draw < rare:
            block = generator.choice(BLOCKS)
            return "".join(chr(generator.randint(*block)) for _ in range(generator.randint(1, 5)))
        if draw > 0.9 and tokens:
            return generator.choice(tokens)[: generator.choice([-1, None, None, None])]
        return generator.choice(words)

    def text() -> str:
        parts = [generator.choice(SPACES) + word() for _ in range(generator.randint(0, 12))]
        return "".join(parts + generator.choices(SPACES, k=generator.randint(0, 2)))

    return [text() for _ in range(count)]


def ask(*requests: Mapping[str, Any]) -> list[Any]:
    """The answers of tests/programs/tokenize.cpp."""
    lines = "".join(json.dumps(request, default=str) + "\n" for request in requests)
    result = subprocess.run([TOKENIZE], input=lines.encode(), capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def save_gguf(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@dataclass
class Family:
    special: list[str]
    eos: str
    bos: str | None = None  # starts each text
    pre: str = "default"  # tokenizer.ggml.pre, which SentencePiece leaves so
    added: list[str] = field(default_factory=list)


CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
LLAMA3 = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|eot_id|>"]
GEMMA = ["<unk>", "<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>"]
GEMMA_ADDED = ["\n", "\n\n", "▁▁", "▁▁▁", "▁▁▁▁", "<table>", "</s>"]
FAMILIES = {
    "gpt2": Family(["<|endoftext|>"], "<|endoftext|>", pre="gpt-2"),
    "smollm": Family(CHATML, "<|im_end|>", pre="smollm"),
    "llama3": Family(LLAMA3, "<|eot_id|>", "<|begin_of_text|>", "llama-bpe"),
    "qwen2": Family(CHATML, "<|im_end|>", pre="qwen2"),
    "qwen3": Family(CHATML, "<|im_end|>", pre="qwen2", added=["<think>", "</think>"]),
    "tekken": Family(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"], "</s>", "<s>", "tekken"),
    "llama2": Family(["<unk>", "<s>", "</s>"], "</s>", "<s>"),
    "mistral": Family(["<unk>", "<s>", "</s>", "[INST]", "[/INST]"], "</s>", "<s>"),
    "gemma3": Family(GEMMA, "<eos>", "<bos>", added=GEMMA_ADDED),
}
PIECE_FAMILIES = [name for name, family in FAMILIES.items() if family.pre == "default"]

LETTERS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
UPPER, LOWER = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
BLANKS = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
PATTERNS = {
    "llama-bpe": LETTERS + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + BLANKS,
    "qwen2": LETTERS + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*" + BLANKS,
    "tekken": f"{UPPER}*{LOWER}+|{UPPER}+{LOWER}*" + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + BLANKS,
}


@functools.cache
def corpus() -> list[str]:
    return texts(1000, seed=0, rare=0)


def train_byte_level(family: Family) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=family.pre in ("llama-bpe", "tekken")))
    steps: list[Any] = [
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=family.pre not in PATTERNS)
    ]
    if family.pre in PATTERNS:
        steps.insert(0, pre_tokenizers.Split(Regex(PATTERNS[family.pre]), "isolated"))
    if family.pre == "smollm":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    if family.pre == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps) if len(steps) > 1 else steps[0]
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1200,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=family.special if family.pre in ("smollm", "tekken") else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator(corpus(), trainer)
    # Without its last merges, some words are tokens that only ignore_merges finds.
    file = json.loads(tokenizer.to_str())
    del file["model"]["merges"][-100:]
    return Tokenizer.from_str(json.dumps(file))


@functools.cache
def sentencepiece_model(name: str, **changes: Any) -> bytes:
    family, model = FAMILIES[name], io.BytesIO()
    turns = family.special[3:]
    settings: dict[str, Any] = {
        "model_type": "bpe",
        "vocab_size": 900,
        "byte_fallback": True,
        "split_digits": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "add_dummy_prefix": name != "gemma3",
        "bos_piece": family.bos,
        "eos_piece": family.eos,
        "control_symbols": [] if name == "gemma3" else turns,
        "user_defined_symbols": turns + family.added if name == "gemma3" else [],
    }
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text for text in corpus() if "\0" not in text),
        model_writer=model,
        minloglevel=2,
        num_threads=1,
        **settings | changes,
    )
    return model.getvalue()


def pieces(name: str, **changes: Any) -> Any:
    return sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model(name, **changes))


def convert_pieces(name: str) -> Tokenizer:
    model = pieces(name)
    ids = {model.id_to_piece(token): token for token in range(len(model))}
    cuts = [(piece[:at], piece[at:]) for piece in ids for at in range(1, len(piece))]
    merges = [(left, right) for left, right in cuts if left in ids and right in ids]
    tokenizer = Tokenizer(
        models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)
    )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    marks = normalizers.Replace(" ", "▁")
    if name == "llama2":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), marks])
    elif name == "mistral":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = marks
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    strip = [] if name == "gemma3" else [decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps + strip)
    return tokenizer


@functools.cache
def oracle(name: str) -> Tokenizer:
    family = FAMILIES[name]
    tokenizer = convert_pieces(name) if name in PIECE_FAMILIES else train_byte_level(family)
    tokenizer.add_special_tokens(
        [AddedToken(text, normalized=name == "gpt2", special=True) for text in family.special]
    )
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in family.added])
    steps: list[Any] = [] if name in PIECE_FAMILIES else [processors.ByteLevel()]
    if family.bos:
        first = [(family.bos, tokenizer.token_to_id(family.bos))]
        steps.append(processors.TemplateProcessing(f"{family.bos} $A", special_tokens=first))
    tokenizer.post_processor = processors.Sequence(steps) if len(steps) > 1 else steps[0]
    return tokenizer


def write_folder(name: str, folder: Path, form: str = "tokenizer.json") -> Path:
    """`form` is the file that has the vocabulary."""
    family, file = FAMILIES[name], json.loads(oracle(name).to_str())
    settings = {
        "bos_token": family.bos,
        "eos_token": family.eos,
        "chat_template": TEMPLATE,
        "added_tokens_decoder": {token["id"]: token for token in file["added_tokens"]},
        "tokenizer_class": "Qwen2Tokenizer" if family.pre == "qwen2" else "GPT2Tokenizer",
    }
    folder.mkdir(exist_ok=True)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=1))
    if form == "tokenizer.model":
        (folder / form).write_bytes(sentencepiece_model(name))
    elif form == "vocab.json":
        oracle(name).model.save(str(folder))
    else:
        # Older files have each merge as one string.
        if name in ("gpt2", "smollm", "qwen2", "llama2"):
            file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
        (folder / form).write_text(json.dumps(file, indent=1, sort_keys=name == "qwen3"))
    return folder


def gguf_keys(tokenizer: Tokenizer, pre: str, model: Any = None) -> dict[str, Any]:
    """What llama.cpp's converter makes of a tokenizer, and of its SentencePiece model if any."""
    size, kinds = tokenizer.get_vocab_size(), gguf.TokenType
    tokens = [tokenizer.id_to_token(token) for token in range(size)]
    types = [kinds.NORMAL] * size
    keys: dict[str, Any] = {"model": "llama" if model else "gpt2", "pre": pre}
    for token, added in tokenizer.get_added_tokens_decoder().items():
        types[token] = kinds.CONTROL if added.special else kinds.USER_DEFINED
        tokens[token] = added.content if added.special else added.content.replace("▁", " ")
    if model:
        keys["scores"] = [model.get_score(token) for token in range(size)] + [-1000.0] * 3
        types = [kinds.BYTE if model.is_byte(token) else types[token] for token in range(size)]
    else:
        keys["merges"] = list(map(" ".join, json.loads(tokenizer.to_str())["model"]["merges"]))
    keys["tokens"] = tokens + [f"[PAD{size + index}]" for index in range(3)]
    keys["token_type"] = list(map(int, types + [kinds.UNUSED] * 3))
    return keys


def write_keys(path: Path, keys: Mapping[str, Any]) -> Path:
    """Each is under tokenizer.ggml. One that is None is left out."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_chat_template(TEMPLATE)
    for key, value in keys.items():
        if value is not None:
            kind = gguf.GGUFValueType.get_type(value)
            kind = gguf.GGUFValueType.UINT32 if key.endswith("_id") else kind
            writer.add_key_value(f"tokenizer.ggml.{key}", value, kind)
    save_gguf(writer)
    return path


def write_gguf(name: str, path: Path, **changes: Any) -> Path:
    family, tokenizer = FAMILIES[name], oracle(name)
    keys = gguf_keys(tokenizer, family.pre, pieces(name) if name in PIECE_FAMILIES else None)
    keys["eos_token_id"] = tokenizer.token_to_id(family.eos)
    keys["bos_token_id"] = family.bos and tokenizer.token_to_id(family.bos)
    keys["add_space_prefix"] = False if name == "gemma3" else None
    return write_keys(path, keys | changes)
