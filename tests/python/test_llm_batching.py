"""Whatever else the batch and the cache hold, a sequence goes on as the oracle has it alone."""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import frit
import llm_oracle
from frit import llm
from llm_files import write_folder
from llm_models import MODELS, VOCABULARY, random_tokens, random_weights

CONFIG = MODELS["llama"]
WEIGHTS = random_weights(CONFIG)
GREEDY = {"temperature": 0}


@pytest.fixture
def load(device, tmp_path):
    def load(weights=WEIGHTS, config=CONFIG, **options):
        folder = write_folder(tmp_path, config, weights)
        return llm.Model(folder, device=device, text=False, **options)

    return load


def page_of(model):
    return 64 if model.device.name in ("cpu", "reference") else 128


def finish(sequence):
    return [token for part in sequence for token in part.tokens]


def assert_greedy(prompt, tokens, count, weights=WEIGHTS, config=CONFIG):
    """Each is the likeliest token, or as likely as that to rounding."""
    assert len(tokens) == count
    logits = llm_oracle.logits(config, weights, prompt + tokens)[len(prompt) - 1 : -1]
    assert np.all(logits.max(-1) - logits[range(count), tokens] < 1e-3)


@pytest.mark.parametrize("name", ["llama", "gemma3", "gpt2", "qwen3-moe"])
def test_prompts_that_end_around_pages_and_chunks(name, load):
    config, weights = MODELS[name], random_weights(MODELS[name])
    model = load(weights, config)
    prompts = [random_tokens(size, size) for size in (1, 2, 63, 64, 65, 127, 128, 129, 257, 258)]
    sequences = [model.start(prompt, tokens=20, **GREEDY) for prompt in prompts]
    for prompt, sequence in zip(prompts, sequences, strict=True):
        assert_greedy(prompt, finish(sequence), 20, weights, config)


def test_whole_pages_of_an_earlier_text_are_reused(load):
    model = load()
    page = page_of(model)
    first = random_tokens(2 * page - 5)
    text = first + model.generate(first, tokens=page + 5, **GREEDY).tokens
    other = (text[page + 3] + 1) % VOCABULARY
    for prompt, pages in [
        (text[:page], 0),
        (text[: page + 1], 1),
        (text[: 2 * page + 9], 2),
        # The last token that was generated never entered the cache.
        (text + [7], 2),
        (text + [8], 3),
        (text[: page + 3] + [other] + text[page + 4 :], 1),
        (text[page:], 0),
    ]:
        sequence = model.start(prompt, tokens=5, **GREEDY)
        assert_greedy(prompt, finish(sequence), 5)
        assert sequence.reused_tokens == pages * page


def test_sequences_that_start_together_share_their_pages(load):
    model = load()
    prompts = [random_tokens(256) + random_tokens(10, seed) for seed in (1, 2, 3)]
    sequences = [model.start(prompt, tokens=30, **GREEDY) for prompt in prompts]
    for _ in range(8):
        assert model.step()
    assert model.usage()[:2] == (3, 256 + 3 * page_of(model))
    assert [sequence.reused_tokens for sequence in sequences] == [0, 256, 256]
    sequences[0].cancel()
    model.generate(random_tokens(300, 4), tokens=2)
    for prompt, sequence in zip(prompts[1:], sequences[1:], strict=True):
        assert_greedy(prompt, finish(sequence), 30)


@pytest.mark.parametrize("cache_tokens", [None, 384])
def test_sequences_join_and_leave_at_random(cache_tokens, load):
    model, chance = load(context=384, cache_tokens=cache_tokens, sequences=5), random.Random(0)
    live, ended = {}, []
    for step in range(260):
        if chance.random() < 0.12:
            prompt = random_tokens(chance.choice([0, 64, 128, 250]))
            prompt += random_tokens(chance.randint(1, 30), step)
            count = chance.randint(1, 90)
            live[step] = (prompt, count, model.start(prompt, tokens=count, **GREEDY))
        if live and chance.random() < 0.02:
            del live[chance.choice(list(live))]
        if live and chance.random() < 0.02:
            prompt, count, sequence = live.pop(chance.choice(list(live)))
            sequence.cancel()
            tokens = finish(sequence)
            ended.append((prompt, tokens, min(count, len(tokens))))
        model.step()
    ended += [(prompt, finish(sequence), count) for prompt, count, sequence in live.values()]
    assert len(ended) > 15 and not model.step() and model.usage()[:2] == (0, 0)
    assert model.usage().cache_capacity <= (cache_tokens or 65536)
    for result in ended:
        assert_greedy(*result)


def test_sequences_that_outgrow_the_cache_take_turns(load):
    settings = {"tokens": 150, "seed": 5, "frequency_penalty": 0.5, "repetition_penalty": 1.2}
    prompts, roomy = [random_tokens(40, seed) for seed in range(4)], load()
    alone = [roomy.generate(prompt, **settings).tokens for prompt in prompts]
    model = load(context=256, cache_tokens=256)
    sequences = [model.start(prompt, **settings) for prompt in prompts]
    while model.step():
        assert model.usage().cache_capacity <= 256
    assert [sequence.take().tokens for sequence in sequences] == alone


def test_sequences_beyond_the_limit_wait_in_order(load):
    model = load(sequences=2)
    prompts = [random_tokens(5, seed) for seed in range(4)]
    sequences = [model.start(prompt, tokens=12, **GREEDY) for prompt in prompts]
    for _ in range(6):
        model.step()
    begun = [sequence.take().tokens for sequence in sequences]
    assert list(map(bool, begun)) == [True, True, False, False] and model.usage().sequences == 4
    for prompt, tokens, sequence in zip(prompts, begun, sequences, strict=True):
        assert_greedy(prompt, tokens + finish(sequence), 12)


def test_threads_share_a_model(load):
    model = load()
    prompts = [random_tokens(20 * seed + 1, seed) for seed in range(8)]

    def work(prompt):
        return model.generate(prompt, tokens=40, **GREEDY).tokens, model.logits(prompt).numpy()

    with ThreadPoolExecutor(4) as pool:
        for prompt, (tokens, logits) in zip(prompts, pool.map(work, prompts), strict=True):
            assert_greedy(prompt, tokens, 40)
            expected = llm_oracle.logits(CONFIG, WEIGHTS, prompt)
            assert llm_oracle.errors(logits, expected).max() < 1e-4
    assert model.usage()[:2] == (0, 0)


def test_another_thread_cancels(load):
    model = load(sequences=1)
    running, waiting = model.start([1]), model.start([2])
    with ThreadPoolExecutor(1) as pool:
        parts = pool.submit(list, waiting)
        waiting.cancel()
        assert parts.result() == [("", [], "stop")]
    del running
    assert not model.step() and model.usage()[:2] == (0, 0)


def test_the_cache_stops_growing(load):
    model, capacities = load(), []
    for seed in range(48):
        next(iter(model.start(random_tokens(260, seed))))
        assert not model.step() and model.usage()[:2] == (0, 0)
        capacities.append(model.usage().cache_capacity)
    assert capacities[24] == capacities[-1] < 6000


def test_limits_of_tokens_and_of_the_context(load):
    model = load(context=128)
    for prompt, limit, count in [(3, 1, 1), (3, 2, 2), (120, 50, 8), (100, None, 28), (127, 9, 1)]:
        completion = model.generate(random_tokens(prompt), tokens=limit, **GREEDY)
        assert (completion.text, completion.finish) == ("", "length")
        assert_greedy(random_tokens(prompt), completion.tokens, count)
    assert model.logits(random_tokens(128)).shape == (128, VOCABULARY)


def with_nan(name, index):
    weights = WEIGHTS | {name: WEIGHTS[name].copy()}
    weights[name][index] = np.nan
    return weights


@pytest.mark.parametrize("precision", ["f32", "f16"])
def test_pages_that_hold_nan_harm_no_other_sequence(precision, load):
    """The last token of the vocabulary spoils what follows it, and is never the likeliest."""
    spoiled = VOCABULARY - 1
    weights = with_nan("model.embed_tokens.weight", spoiled)
    weights["lm_head.weight"] = (
        WEIGHTS["lm_head.weight"] * (np.arange(VOCABULARY) < spoiled)[:, None]
    )
    prompts = [[token % spoiled for token in random_tokens(size)] for size in (1, 3, 130)]

    def results(model):
        sequences = [model.start(prompt, tokens=9, **GREEDY) for prompt in prompts]
        return list(map(finish, sequences)), model.logits(prompts[1]).numpy().tolist()

    options = {"context": 512, "cache_tokens": 512, "precision": precision}
    model = load(weights, **options)
    with pytest.raises(frit.Error, match="not finite"):
        model.generate([spoiled] * 511)
    assert results(model) == results(load(weights, **options))


def test_a_sequence_that_fails_leaves_the_others_running(load):
    weights = with_nan("model.embed_tokens.weight", 0)
    model, prompt = load(weights), [5, 6, 7]
    expected = model.generate(prompt, tokens=12, **GREEDY).tokens
    good, bad = model.start(prompt, tokens=12, **GREEDY), model.start([0])
    assert 0 not in expected and finish(good) == expected
    with pytest.raises(frit.Error, match="not finite"):
        bad.take()
    assert model.usage()[:2] == (0, 0)


@pytest.mark.parametrize("name", ["lm_head.weight", "model.layers.0.self_attn.k_proj.weight"])
def test_one_nan_among_the_weights_is_an_error(name, load):
    model = load(with_nan(name, (17, 3)))
    for settings in (GREEDY, {}, {"top_k": 5, "top_p": 0.5, "repetition_penalty": 1.1}):
        with pytest.raises(frit.Error, match="not finite: its weights are damaged"):
            model.generate([1, 2, 3], tokens=3, **settings)


def test_ctrl_c_ends_a_prompt_and_leaves_the_other_sequences(load, device):
    # An old lavapipe refuses longer loops, and takes long enough over this many.
    length = 8000 if "llvmpipe" in frit.Device(device).description else 100_000
    model = load(config=CONFIG | {"max_position_embeddings": 1 << 17})
    other = model.start(prompt := random_tokens(9), tokens=400, **GREEDY)
    long = model.start(random_tokens(length), tokens=1, top_p=0.9)

    def interrupt():
        while model.usage().cache_tokens < length:
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt, daemon=True).start()
            finish(long)
    finally:
        signal.signal(signal.SIGINT, before)
    assert model.usage().sequences == 2
    long.cancel()
    assert_greedy(prompt, finish(other), 400)
