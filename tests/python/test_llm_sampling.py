"""The sampler against the rules of transformers' logits processors, and OpenAI's penalties."""

import numpy as np
import pytest

from frit import llm
from llm_files import write_folder
from llm_models import VOCABULARY, table_model
from llm_oracle import softmax

SCORES = np.random.default_rng(0).normal(-2, 1.5, VOCABULARY).astype(np.float32)
LIKELIEST = np.argsort(-SCORES).tolist()
PROMPT = [LIKELIEST[0], LIKELIEST[2], LIKELIEST[2], LIKELIEST[20]]
SETTINGS = [
    {},
    {"temperature": 0.4},
    {"temperature": 3},
    {"top_k": 7},
    {"top_k": 1000, "temperature": 0.7},
    {"top_p": 0.6},
    {"min_p": 0.2, "temperature": 1.5},
    {"top_k": 20, "top_p": 0.8, "temperature": 2},
    {"top_p": 0.8, "min_p": 0.1},
    {"repetition_penalty": 3},
    {"repetition_penalty": 0.6, "top_k": 30},
    {"presence_penalty": 1.5},
    {"frequency_penalty": 0.7, "presence_penalty": -1, "temperature": 0.5, "top_k": 4},
]


def load(device, folder, scores=SCORES):
    """A model that has the same logits after any text."""
    return llm.Model(write_folder(folder, *table_model(scores[None])), device=device, text=False)


def penalised(generated, repetition_penalty=1, presence_penalty=0, frequency_penalty=0):
    scores, seen = SCORES.astype(np.float64), PROMPT + generated
    scores[seen] *= np.where(scores[seen] < 0, repetition_penalty, 1 / repetition_penalty)
    times = np.bincount(np.array(generated, int), minlength=VOCABULARY)
    return scores - times * frequency_penalty - (times > 0) * presence_penalty


def chances(generated, temperature=1, top_k=0, top_p=1, min_p=0, **penalties):
    scores = penalised(generated, **penalties) / temperature
    rising = np.argsort(scores)
    if top_k:
        scores[rising[:-top_k]] = -np.inf
    scores[rising[np.cumsum(softmax(scores)[rising]) <= 1 - top_p]] = -np.inf
    scores[softmax(scores) < min_p * softmax(scores).max()] = -np.inf
    return softmax(scores)


def assert_frequencies(counts, expected):
    """Pearson's test, which a true sampler fails for one seed in 30,000."""
    is_rare = expected < 5
    if expected[is_rare].sum() > 0:
        counts, expected = (np.append(x[~is_rare], x[is_rare].sum()) for x in (counts, expected))
    counts, expected = counts[expected > 0], expected[expected > 0]
    freedom = len(counts) - 1
    spread = 2 / (9 * freedom)
    assert ((counts - expected) ** 2 / expected).sum() < freedom * (
        1 - spread + 4 * spread**0.5
    ) ** 3


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_support_and_frequencies(settings, device, tmp_path):
    model = load(device, tmp_path)
    sequences = [model.start(PROMPT, tokens=32, seed=seed, **settings) for seed in range(64)]
    while model.step():
        pass
    counts, expected = np.zeros((2, VOCABULARY))
    for tokens in (sequence.take().tokens for sequence in sequences):
        for index, token in enumerate(tokens):
            shares = chances(tokens[:index], **settings)
            assert shares[token] > 0
            counts[token] += 1
            expected += shares
    assert counts.sum() == 64 * 32 and counts[expected > 12].all()
    assert_frequencies(counts, expected)


def test_draws_are_independent_across_steps_and_seeds(device, tmp_path):
    model = load(device, tmp_path, np.where(np.arange(VOCABULARY) < 8, 0, -100))
    seeds = [*range(16), *(number << 32 for number in range(1, 17))]
    sequences = [model.start([0], tokens=100, seed=seed) for seed in seeds]
    while model.step():
        pass
    draws = np.array([sequence.take().tokens for sequence in sequences])
    for first, second in [(draws[:, ::2], draws[:, 1::2]), (draws[::2], draws[1::2])]:
        assert_frequencies(np.bincount((8 * first + second).ravel()), np.full(64, first.size / 64))


def test_greedy_choices_heed_the_penalties(device, tmp_path):
    penalties = {"repetition_penalty": 1.3, "presence_penalty": 0.2, "frequency_penalty": 0.31}
    expected = []
    while len(expected) < 140:
        expected.append(penalised(expected, **penalties).argmax())
    model = load(device, tmp_path)
    assert model.generate(PROMPT, tokens=140, temperature=0, **penalties).tokens == expected


def test_extreme_settings_leave_the_likeliest_token(device, tmp_path):
    model = load(device, tmp_path)
    cold = [{"temperature": heat} for heat in (0, 1e-6, 1e-30, 2e-38, 1e-40, 1e-300)]
    for settings in [*cold, {"top_k": 1}, {"top_p": 0}, {"top_p": 1e-40}, {"min_p": 1}]:
        assert model.generate([0], tokens=8, **settings).tokens == LIKELIEST[:1] * 8, settings


def test_a_seed_gives_the_same_tokens_in_any_batch(device, tmp_path):
    model = load(device, tmp_path)
    cases = [{"temperature": 0}, *SETTINGS]
    cases = [{"tokens": 20 + n, "seed": 2**64 - 1 - n, **case} for n, case in enumerate(cases)]
    alone = [model.generate(PROMPT, **case).tokens for case in cases]
    sequences = [model.start(PROMPT, **case) for case in cases]
    while model.step():
        pass
    assert [sequence.take().tokens for sequence in sequences] == alone


def test_each_sequence_without_a_seed_gets_its_own(device, tmp_path):
    model = load(device, tmp_path)
    assert model.generate([0], tokens=40).tokens != model.generate([0], tokens=40).tokens
