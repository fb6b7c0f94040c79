"""Compares frit's tokenizers with those of the packages tokenizers and sentencepiece."""

import json
import random
import re
import time
from pathlib import Path

import pytest
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers, processors

from tokenizer_families import (
    FAMILIES,
    PIECE_FAMILIES,
    TEMPLATE,
    ask,
    gguf_keys,
    oracle,
    pieces,
    sentencepiece_model,
    texts,
    write_folder,
    write_gguf,
    write_keys,
)


def write(name, form, folder):
    if form == "gguf":
        return write_gguf(name, folder / "model.gguf")
    return write_folder(name, folder, form)


def answers(path, *requests):
    loaded, *rest = ask({"load": path}, *requests)
    assert "error" not in loaded, loaded
    return rest


def refusal(path):
    message = ask({"load": path})[0]["error"]
    assert str(path) in message and "\n" not in message
    return message


def edit_json(path, change):
    file = json.loads(path.read_text())
    change(file)
    path.write_text(json.dumps(file))


def assert_encodes(path, samples, expected, **options):
    actual = answers(path, *({"encode": text} | options for text in samples))
    for text, tokens, wanted in zip(samples, actual, expected, strict=True):
        assert tokens == wanted, ascii(text)


def assert_decodes(path, tokenizer, sequences):
    requests = [
        request
        for ids in sequences
        for request in ({"decode": ids}, {"decode": ids, "keep_special": True}, {"stream": ids})
    ]
    actual = iter(answers(path, *requests))
    for ids in sequences:
        assert next(actual) == (text := tokenizer.decode(ids)), ids
        assert next(actual) == tokenizer.decode(ids, skip_special_tokens=False), ids
        assert "".join(next(actual)) == text, ids


def samples_for(tokenizer, count):
    return texts(
        count, 1, [added.content for added in tokenizer.get_added_tokens_decoder().values()]
    )


def assert_matches(path, tokenizer, count=300):
    samples = samples_for(tokenizer, count)
    expected = [tokenizer.encode(text).ids for text in samples]
    assert_encodes(path, samples, expected)
    assert_decodes(path, tokenizer, expected)


@pytest.mark.parametrize(
    ("name", "form"),
    [(name, "tokenizer.json") for name in FAMILIES]
    + [(name, "gguf") for name in FAMILIES if name not in PIECE_FAMILIES]
    + [("gpt2", "vocab.json"), ("qwen3", "vocab.json")],
)
def test_tokens_and_text_equal_those_of_tokenizers(name, form, tmp_path):
    assert_matches(write(name, form, tmp_path), oracle(name))


@pytest.mark.parametrize("form", ["gguf", "tokenizer.model"])
@pytest.mark.parametrize("name", PIECE_FAMILIES)
def test_tokens_equal_those_of_sentencepiece(name, form, tmp_path):
    path, model, special = write(name, form, tmp_path), pieces(name), FAMILIES[name].special
    cut = re.compile(f"({'|'.join(map(re.escape, special))})")

    def encode(text):
        parts = [[model[p]] if p in special else model.encode(p) for p in cut.split(text)]
        return sum(parts, [model.bos_id()])

    samples = samples_for(oracle(name), 300)
    expected = list(map(encode, samples))
    assert_encodes(path, samples, expected)
    assert_decodes(path, oracle(name), expected)


@pytest.mark.full
@pytest.mark.parametrize("form", ["folder", "gguf"])
@pytest.mark.parametrize(
    ("repository", "pre"),
    [("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm"), ("openai-community/gpt2", "gpt-2")],
)
def test_published_tokenizer(repository, pre, form, tmp_path):
    from huggingface_hub import hf_hub_download

    for name in ("tokenizer.json", "tokenizer_config.json", "config.json"):
        folder = Path(hf_hub_download(repository, name)).parent
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    path = write_keys(tmp_path / "a.gguf", gguf_keys(tokenizer, pre)) if form == "gguf" else folder
    assert_matches(path, tokenizer, 10_000)


def change_strips(tokenizer):
    tokenizer.add_special_tokens([AddedToken("<l>", lstrip=True), AddedToken("<r>", rstrip=True)])


def change_normalized(tokenizer):
    tokenizer.add_tokens([AddedToken(text, normalized=True) for text in ("wor", "world", "of the")])


def change_last_token(tokenizer):
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> <s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )


def setting(part, value):
    return lambda tokenizer: setattr(tokenizer, part, value)


def without_bytes(fuses):
    def change(tokenizer):
        tokenizer.model.byte_fallback, tokenizer.model.fuse_unk = False, fuses

    return change


DIGIT_RUNS = [pre_tokenizers.Digits(), pre_tokenizers.ByteLevel(add_prefix_space=False)]


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gpt2", change_strips),
        ("llama2", change_normalized),
        ("llama2", change_last_token),
        ("llama2", without_bytes(fuses=True)),
        ("llama2", without_bytes(fuses=False)),
        ("gpt2", setting("pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True))),
        ("gpt2", setting("pre_tokenizer", pre_tokenizers.Sequence(DIGIT_RUNS))),
        ("mistral", setting("pre_tokenizer", pre_tokenizers.Metaspace())),
        ("mistral", setting("pre_tokenizer", pre_tokenizers.Metaspace(prepend_scheme="never"))),
    ],
)
def test_variants_of_the_pipelines(name, change, tmp_path):
    tokenizer = Tokenizer.from_str(oracle(name).to_str())
    change(tokenizer)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    samples = samples_for(tokenizer, 200)
    assert_encodes(tmp_path, samples, [tokenizer.encode(text).ids for text in samples])


def test_settings_around_a_sentencepiece_model(tmp_path):
    folder = write_folder("mistral", tmp_path, "tokenizer.model")
    changes = {"legacy": False, "add_bos_token": False, "add_eos_token": True}
    edit_json(folder / "tokenizer_config.json", lambda file: file.update(changes))
    text = "the[INST]world [/INST] of"
    assert_encodes(folder, [text], [oracle("mistral").encode(text).ids[1:] + [2]])

    renamed = {"added_tokens_decoder": {"3": {"content": "<|user|>", "special": True}}}
    (folder / "tokenizer_config.json").write_text(json.dumps(renamed))
    assert_encodes(folder, ["<|user|>"], [[1, 3]])

    (folder / "tokenizer_config.json").unlink()
    (folder / "added_tokens.json").write_text('{"<extra>": 900}')
    (folder / "special_tokens_map.json").write_text('{"eos_token": {"content": "<extra>"}}')
    about, tokens = ask({"load": folder}, {"encode": "<extra>"})
    assert (about["eos"], about["special"], tokens) == (900, [0, 1, 2, 3, 4, 900], [1, 900])


def test_sentencepiece_without_bytes_fuses_unknown_characters(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(sentencepiece_model("llama2", byte_fallback=False))
    samples = texts(100, 2)
    expected = pieces("llama2", byte_fallback=False).encode(samples)
    assert_encodes(tmp_path, samples, expected, add_special=False)


def test_gguf_with_one_score_merges_in_the_order_of_ids(tmp_path):
    path = write_gguf("llama2", tmp_path / "a.gguf", scores=[-1000.0] * 903, add_bos_token=False)
    samples = texts(100, 2)
    assert_encodes(path, samples, pieces("llama2").encode(samples))


@pytest.mark.parametrize("form", ["gguf", "tokenizer.json"])
@pytest.mark.parametrize("name", FAMILIES)
def test_special_tokens_stay_text_where_asked(name, form, tmp_path):
    family, tokenizer = FAMILIES[name], Tokenizer.from_str(oracle(name).to_str())
    tokenizer.encode_special_tokens = True
    words = "e\u0301 Hello " + " ".join(family.special + family.added[-2:]) + family.eos
    expected = tokenizer.encode(words, add_special_tokens=False).ids
    eos, length = tokenizer.token_to_id(family.eos), len(family.eos)
    assert eos not in expected
    bare = {"add_special": False}
    end = len(words.encode())
    unparsed, within, overlapped, empty = answers(
        write(name, form, tmp_path),
        {"encode": words, "parse_special": False} | bare,
        {"encode": words + family.eos, "plain": [[0, end]]} | bare,
        {"encode": family.eos * 3, "plain": [[length + 1, length + 2]]} | bare,
        {"encode": family.eos, "plain": [[1, 1]]} | bare,
    )
    assert (unparsed, within, empty) == (expected, expected + [eos], [eos])
    assert overlapped[0] == overlapped[-1] == eos and overlapped.count(eos) == 2


def test_plain_ranges_follow_the_text_through_its_normalizer(tmp_path):
    tokenizer = Tokenizer.from_str(oracle("qwen2").to_str())
    tokenizer.add_special_tokens([AddedToken("[X]", normalized=True, special=True)])
    tokenizer.add_tokens(["<|fim|>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    before, words = "e\u0301" * 20 + "[X]", "[X]<|fim|>"
    plain = [[len(before.encode()), len((before + words).encode())]]
    expected = tokenizer.encode(before).ids + oracle("qwen2").encode(words).ids
    expected += tokenizer.encode(words).ids
    assert_encodes(tmp_path, [before + words + words], [expected], plain=plain)


def test_merges_never_make_a_special_token(tmp_path):
    folder, word = write_folder("llama3", tmp_path), oracle("llama3").token_to_id("the")
    (folder / "special_tokens_map.json").write_text('{"additional_special_tokens": ["the"]}')
    parsed, plain = answers(folder, {"encode": "the"}, {"encode": "the", "plain": [[0, 3]]})
    assert parsed[1:] == [word] and word not in plain
    assert answers(folder, {"decode": plain}) == ["the"]


@pytest.mark.parametrize("name", ["qwen2", "llama2"])
def test_streams_hold_back_only_unfinished_characters(name, tmp_path):
    path, tokenizer = write(name, "gguf", tmp_path), oracle(name)
    ids = tokenizer.encode("the 𐍈").ids
    parts, cut, resumed, padded = answers(
        path,
        {"stream": ids},
        {"stream": ids[:-1]},
        {"stream": ids[-1:], "before": ids[:-1]},
        {"stream": [tokenizer.get_vocab_size(), 1 << 30]},
    )
    assert parts[-5:] == ["", "", "", "𐍈", ""] and "".join(parts) == "the 𐍈"
    assert (cut[-1], resumed, padded) == ("\ufffd", ["𐍈", ""], ["", "", ""])


def test_a_stream_keeps_the_space_that_continues_a_text(tmp_path):
    the = oracle("llama2").token_to_id("▁the")
    requests = [{"stream": [the], "before": before} for before in ([], [1], [1, the])]
    parts = answers(write("llama2", "gguf", tmp_path), *requests)
    assert [part[0] for part in parts] == ["the", "the", " the"]


def test_bytes_that_are_no_text_decode_as_in_python(tmp_path):
    generator, model = random.Random(0), pieces("gemma3")
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xe1\xed\xf0\xf1\xf4\xf5\xff"
    strings = [bytes(generator.choices(edges, k=8)) for _ in range(500)]
    sequences = [[model[f"<0x{byte:02X}>"] for byte in string] for string in strings]
    path = write("gemma3", "gguf", tmp_path)
    expected = [string.decode(errors="replace") for string in strings]
    assert answers(path, *({"decode": ids} for ids in sequences)) == expected
    assert list(map("".join, answers(path, *({"stream": ids} for ids in sequences)))) == expected


def test_random_tokens_decode_as_in_tokenizers(tmp_path):
    generator, tokenizer = random.Random(0), oracle("qwen3")
    sequences = [generator.choices(range(tokenizer.get_vocab_size()), k=20) for _ in range(200)]
    assert_decodes(write("qwen3", "gguf", tmp_path), tokenizer, sequences)


@pytest.mark.parametrize(
    ("name", "unit"),
    [("smollm", " "), ("llama3", " "), ("tekken", "A"), ("llama2", "the"), ("gemma3", " ")]
    + [("qwen2", "\u0307\u0323")],
)
def test_a_megabyte_of_one_word(name, unit, tmp_path):
    path, text = write(name, "gguf", tmp_path), unit * (1_000_000 // len(unit.encode()))
    start = time.monotonic()
    (ids,) = answers(path, {"encode": text})
    assert time.monotonic() - start < 10
    expected = normalizers.NFC().normalize_str(text) if name == "qwen2" else text
    assert answers(path, {"decode": ids}) == [expected]


@pytest.mark.parametrize("form", ["gguf", "tokenizer.json"])
@pytest.mark.parametrize(
    ("name", "stops"),
    [
        ("qwen3", ["<|endoftext|>", "<|im_end|>"]),
        ("llama3", ["<|end_of_text|>", "<|eot_id|>"]),
        ("gemma3", ["<eos>", "<end_of_turn>"]),
        ("mistral", ["</s>"]),
    ],
)
def test_what_a_tokenizer_says_of_itself(name, stops, form, tmp_path):
    family, id_of = FAMILIES[name], oracle(name).token_to_id
    about, spelling = ask({"load": write(name, form, tmp_path)}, {"spell": id_of(family.eos)})
    assert spelling == family.eos
    assert about == {
        "size": oracle(name).get_vocab_size() + (3 if form == "gguf" else 0),
        "bos": id_of(family.bos) if family.bos else -1,
        "eos": id_of(family.eos),
        "special": sorted(map(id_of, family.special)),
        "stop": sorted(map(id_of, stops)),
        "template": TEMPLATE,
    }


def test_stop_tokens_and_templates_of_other_files(tmp_path):
    folder = write_folder("llama2", tmp_path)
    (folder / "generation_config.json").write_text('{"eos_token_id": [7, 8, 50256]}')
    (folder / "config.json").write_text('{"text_config": {"eos_token_id": 9}}')
    named = [{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b"}]
    edit_json(folder / "tokenizer_config.json", lambda file: file.update(chat_template=named))
    path = write_gguf("llama2", folder / "a.gguf", eot_token_id=7, eom_token_id=8)
    from_folder, from_gguf = ask({"load": folder}, {"load": path})
    assert (from_folder["stop"], from_folder["template"]) == ([2, 7, 8, 9], "a")
    assert from_gguf["stop"] == [2, 7, 8]


def test_any_part_of_a_split_file_names_its_tokenizer(tmp_path):
    first = write_gguf("gpt2", tmp_path / "a-00001-of-00003.gguf")
    second = write_keys(tmp_path / "a-00002-of-00003.gguf", {})
    assert ask({"load": second}) == ask({"load": first})
    first.unlink()
    assert f"'{first}': No such file" in ask({"load": second})[0]["error"]


@pytest.mark.parametrize("form", ["tokenizer.json", "vocab.json"])
def test_files_from_windows(form, tmp_path):
    folder = write_folder("qwen2", tmp_path, form)
    (folder / "chat_template.jinja").write_bytes(b"a\nb")
    for path in folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert ask({"load": folder})[0]["template"] == "a\nb"
    assert_matches(folder, oracle("qwen2"), 30)


def test_bad_arguments_are_refused(tmp_path):
    errors = answers(
        write("gpt2", "gguf", tmp_path),
        {"encode": list(b"ab\xed\xa0\x80")},
        {"encode": "ab", "plain": [[1, 3]]},
        {"decode": [-1]},
        {"spell": 5000},
    )
    causes = ["not UTF-8, at byte 2", "from 1 to 3", "-1 is negative", "no token 5000"]
    for answer, cause in zip(errors, causes, strict=True):
        assert cause in answer["error"]


SLOW_SPLIT = {"type": "Split", "pattern": {"Regex": "(a+)+b"}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["normalizer"], {"type": "NFKC"}, "normalizer NFKC"),
        (["pre_tokenizer"], {"type": "Whitespace"}, "pre-tokenizer Whitespace"),
        (["pre_tokenizer"], SLOW_SPLIT, "(a+)+b"),
        (["post_processor"], {"type": "BertProcessing"}, "post-processor BertProcessing"),
        (["decoder"], {"type": "WordPiece"}, "decoder WordPiece"),
        (["decoder"], None, "no decoder"),
        (["model"], {"type": "Unigram", "vocab": [["a", -1.0]]}, "Unigram"),
        (["model", "dropout"], 0.1, "dropout"),
        (["model", "end_of_word_suffix"], "</w>", "end_of_word_suffix"),
        (["model", "merges", 0], "a", "not two tokens"),
        (["model", "merges", 0], ["a", "absent"], "'a absent' needs a token"),
        (["model", "vocab", "absent"], 5, "two tokens have the id 5"),
        (["model", "vocab", "absent"], 1 << 40, "ids are from 0 to 1048575"),
        (["model", "vocab", "a" * 1025], 5000, "the limit is 1024"),
        (["added_tokens", 0, "single_word"], True, "single_word"),
        (["added_tokens", 0, "id"], 5, "token 5 is both"),
        (["version"], json.loads("[" * 40 + "]" * 40), "over 32 deep"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_tokenizer_json_is_refused_by_name(keys, value, cause, tmp_path):
    def change(part):
        for key in keys[:-1]:
            part = part[key]
        part[keys[-1]] = value

    edit_json(write_folder("gpt2", tmp_path) / "tokenizer.json", change)
    assert cause in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("gpt2", {"model": "bert"}, "'bert'"),
        ("gpt2", {"model": None}, "has none"),
        ("gpt2", {"pre": "falcon"}, "pre-tokenizer 'falcon'"),
        ("gpt2", {"pre": None}, "tokenizer.ggml.pre"),
        ("gpt2", {"merges": None}, "lacks tokenizer.ggml.merges"),
        ("gpt2", {"token_type": [1, 1]}, "but 2 types"),
        ("gpt2", {"tokens": [1, 2]}, "not a list of texts"),
        ("gpt2", {"eos_token_id": 9999}, "eos token is 9999"),
        ("gpt2", {"add_bos_token": True}, "names none"),
        ("llama2", {"scores": [0.0]}, "but 1 scores"),
        ("llama2", {"scores": [float("nan")] * 903}, "score nan"),
        ("llama2", {"token_type": [9] * 903}, "unknown type 9"),
        ("llama2", {"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
    ],
)
def test_gguf_tokenizer_is_refused_by_name(name, changes, cause, tmp_path):
    assert cause in refusal(write_gguf(name, tmp_path / "a.gguf", **changes))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "unigram", "hard_vocab_limit": False}, "Unigram"),
        ({"normalization_rule_name": "nmt_nfkc"}, "normalizer nmt_nfkc"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
    ],
)
def test_sentencepiece_model_is_refused_by_name(changes, cause, tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(sentencepiece_model("llama2", **changes))
    assert cause in refusal(tmp_path)


def test_absent_and_damaged_files_are_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent")
    assert "no tokenizer.json" in refusal(tmp_path)
    (tmp_path / "tokenizer.model").write_bytes(sentencepiece_model("llama2")[:1001])
    assert re.search("tokenizer.model'.*cut short", refusal(tmp_path))
    path = write_folder("gpt2", tmp_path) / "tokenizer.json"
    assert "neither a GGUF file nor a folder" in refusal(path)
    path.write_bytes(path.read_bytes()[:5000])
    assert re.search("tokenizer.json'.*cut short", refusal(tmp_path))
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(tmp_path)
    with path.open("wb") as file:
        file.truncate(200 << 20)
    assert "128 MiB" in refusal(tmp_path)
