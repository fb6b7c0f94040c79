"""Where a generated text ends, with a model that recites one a byte at a time."""

import numpy as np
import pytest

import tokenizer_families
from frit import llm
from llm_files import write_folder
from llm_models import table_model

TEXT = "abc dé🦙f,日g"
PROMPT, AFTER_END = "P", "Z"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tokenizer_families.write_folder("llama2", tmp_path_factory.mktemp("model"))
    tokenizer = tokenizer_families.oracle("llama2")
    script = [f"<0x{byte:02X}>" for byte in (PROMPT + TEXT).encode()]
    script = list(map(tokenizer.token_to_id, [*script, "</s>", f"<0x{ord(AFTER_END):02X}>"]))
    assert len(set(script)) == len(script)
    scores = np.zeros((260, tokenizer.get_vocab_size()))
    scores[script[:-1], script[1:]] = 100
    model = llm.Model(write_folder(folder, *table_model(scores)), device="cpu")
    model.prompt, model.script = script[:1], script[1:]
    return model


def test_the_model_s_own_stop_token_ends_it(model):
    assert model.generate(model.prompt) == (TEXT, model.script[:-1], "stop")
    assert model.generate(model.prompt, tokens=len(model.script) - 1).finish == "stop"
    past = model.generate(model.prompt, tokens=len(model.script), ignore_end=True)
    assert past == (TEXT + AFTER_END, model.script, "length")


def test_each_part_of_the_text_as_a_stop_string(model):
    for first in range(len(TEXT)):
        for last in range(first + 1, len(TEXT) + 1):
            tokens = model.script[: len(TEXT[:last].encode())]
            completion = model.generate(model.prompt, stop=["never", TEXT[first:last]])
            assert completion == (TEXT[:first], tokens, "stop")


@pytest.mark.parametrize(
    "stop, text",
    [
        (["abc dé🦙x"], TEXT),
        (["🦚", "è"], TEXT),
        (["日gh"], TEXT),
        ([PROMPT + "a", "</s>"], TEXT),
        (["abc x", "c d"], "ab"),
        (["é", "c dé"], "ab"),
        (["abc dé", "c"], "ab"),
    ],
)
def test_near_misses_and_rival_stop_strings(stop, text, model):
    assert model.generate(model.prompt, stop=stop)[::2] == (text, "stop")


def test_parts_hold_back_only_cut_characters_and_what_may_be_a_stop_string(model):
    parts = [part.text for part in model.start(model.prompt, stop="bc x")]
    assert len(parts) == len(model.script) - 1
    assert list(filter(None, parts)) == ["a", "bc d", *TEXT[5:]]


def test_the_limit_of_tokens_releases_what_was_held_back(model):
    assert model.generate(model.prompt, tokens=3, stop="bc x")[::2] == ("abc", "length")
    assert model.generate(model.prompt, tokens=3, stop="bc")[::2] == ("a", "stop")
    assert model.generate(model.prompt, tokens=9)[::2] == ("abc dé\ufffd", "length")


def test_a_character_that_the_prompt_began_is_completed(model):
    assert model.generate(model.prompt + model.script[:9]).text == TEXT[6:]
