"""How `frit chat` and `frit serve` find a model."""

import huggingface_hub.constants
import pytest

import frit
from frit._serve_hub import choose_files, find_model

OTHERS = ["README.md", "pytorch_model.bin", "modeling.py", "onnx/model.onnx", "original/a.pth"]
PARTS = [f"Q8_0/m-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)]
GGUF = ["m-F16.gguf", "m-BF16.gguf", "mmproj-F16.gguf", "m.Q4_K_M.gguf", *PARTS]


def test_a_folder_brings_only_what_is_read():
    shards = [f"model-0000{part}-of-00002.safetensors" for part in (1, 2)]
    unread = [*OTHERS, *GGUF, "consolidated.safetensors", "vocab.json", "merges.txt"]
    for weights in ["model.safetensors"], ["model.safetensors.index.json", *shards]:
        needed = ["config.json", "chat_template.jinja", "tokenizer.json", *weights]
        assert choose_files("a/b", unread + needed, None) == needed


def test_a_gguf_file_is_chosen_by_the_end_of_its_name():
    assert choose_files("a/b", OTHERS + GGUF, "q4_k_m") == ["m.Q4_K_M.gguf"]
    assert choose_files("a/b", GGUF, "F16") == choose_files("a/b", GGUF, GGUF[0]) == GGUF[:1]
    assert choose_files("a/b", GGUF, "Q8_0") == PARTS
    assert choose_files("a/b", ["config.json", *PARTS], None) == PARTS
    for kind in None, "Q2_K":
        with pytest.raises(frit.InputError, match=r"a/b:TYPE; it has .*m\.Q4_K_M"):
            choose_files("a/b", GGUF, kind)
    with pytest.raises(frit.InputError, match="neither a GGUF file nor a model.safetensors"):
        choose_files("a/b", ["config.json", *OTHERS], None)


@pytest.mark.parametrize("name", ["tiny", "./a/b", "/a/b", "a/b/c", "a/b.gguf", "models/tiny", ""])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    with pytest.raises(frit.InputError, match=f"there is no file or folder '{name}'"):
        find_model(name, before_download=pytest.fail)


def test_an_earlier_download_serves_without_the_hub(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    repository, commit = tmp_path / "models--a--b", "0" * 40
    file = repository / "snapshots" / commit / "m-Q4_0.gguf"
    for path, text in (file, ""), (repository / "refs/main", commit):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    assert find_model("a/b:Q4_0", lambda: None) == file
    with pytest.raises(frit.InputError, match="no file or folder 'a/c', and the hub did not"):
        find_model("a/c", lambda: None)
