"""The oracle in NumPy, and frit itself, against transformers."""

import json

import numpy as np
import pytest

import llm_oracle
from frit import llm
from harness import frit
from llm_files import write_folder
from llm_models import MODELS, in_new_style, random_tokens, random_weights

pytestmark = pytest.mark.full
TOKENS = random_tokens(300)


def peer_of(folder):
    import torch
    import transformers

    peer, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
    )
    assert not report["missing_keys"]
    return peer


def logits_of(peer):
    import torch

    with torch.no_grad():
        return peer(torch.tensor([TOKENS])).logits[0].numpy()


def assert_frit_matches(peer, folder, device):
    peer.save_pretrained(folder, max_shard_size="200KB")
    actual = llm.Model(folder, device=device, text=False).logits(TOKENS).numpy()
    assert llm_oracle.errors(actual, logits_of(peer)).max() < 1e-4


@pytest.mark.parametrize("style", [dict, in_new_style])
@pytest.mark.parametrize("name", MODELS)
def test_the_oracle(name, style, tmp_path):
    config, weights = MODELS[name], random_weights(MODELS[name])
    expected = logits_of(peer_of(write_folder(tmp_path, style(config), weights)))
    assert llm_oracle.errors(llm_oracle.logits(config, weights, TOKENS), expected).max() < 1e-4


@pytest.mark.parametrize("name", MODELS)
def test_a_folder_that_transformers_saved(name, device, tmp_path):
    peer = peer_of(write_folder(tmp_path / "given", MODELS[name], random_weights(MODELS[name])))
    assert_frit_matches(peer, tmp_path / "saved", device)


def test_gemma_with_a_network_for_pictures(device, tmp_path):
    import transformers

    text = {**MODELS["gemma3"], "query_pre_attn_scalar": 16, "final_logit_softcapping": None}
    inner = peer_of(write_folder(tmp_path / "text", text, random_weights(text)))
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = transformers.Gemma3Config(
        text_config=text, vision_config=vision | {"num_hidden_layers": 1}
    )
    peer = transformers.Gemma3ForConditionalGeneration(config).eval()
    peer.model.language_model.load_state_dict(inner.model.state_dict())
    assert_frit_matches(peer, tmp_path / "saved", device)


def test_the_chances_that_the_sampler_is_held_to():
    import torch
    import transformers

    from test_llm_sampling import PROMPT, SCORES, SETTINGS, chances

    steps = {
        "repetition_penalty": transformers.RepetitionPenaltyLogitsProcessor,
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    for settings in (settings for settings in SETTINGS if settings.keys() <= steps.keys()):
        scores = torch.tensor(SCORES[None])
        for name in filter(settings.get, steps):
            value = settings[name] if name == "top_k" else float(settings[name])
            scores = steps[name](value)(torch.tensor([PROMPT + [3]]), scores)
        np.testing.assert_allclose(chances([3], **settings), scores[0].softmax(0), rtol=1e-4)


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"])
def test_greedy_text_of_a_published_model(name, device):
    import huggingface_hub
    import transformers

    files = ["config.json", "generation_config.json", "model.safetensors", "tokenizer*.json"]
    folder = huggingface_hub.snapshot_download(name, allow_patterns=files)
    peer, tokenizer = peer_of(folder), transformers.AutoTokenizer.from_pretrained(folder)
    chat = "<|im_start|>user\nWhat is the capital of Japan?<|im_end|>\n<|im_start|>assistant\n"
    story = "The café in 東京 opened in 1987. " + "Each day, a new guest came to see it. " * 25
    for text in ("Alan Turing was a", chat, story + "In the end"):
        prompt = tokenizer(text, return_tensors="pt")
        tokens = peer.generate(**prompt, max_new_tokens=40, do_sample=False)
        tokens = tokens[0, prompt.input_ids.shape[1] :].tolist()
        options = ("--precision", "f32", "--temperature", 0, "--tokens", 40, "--device", device)
        result = json.loads(frit("generate", folder, "--prompt", text, *options, "--json").stdout)
        assert result["tokens"] == tokens
        assert result["text"] == tokenizer.decode(tokens, skip_special_tokens=True)
