"""Finds a model on the disk, or downloads the files that frit reads from the Hugging Face hub."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from pathlib import Path

from ._errors import InputError

_SETTINGS = [
    *("config.json", "generation_config.json", "tokenizer_config.json", "special_tokens_map.json"),
    *("added_tokens.json", "chat_template.jinja", "chat_template.json"),
]
_VOCABULARIES = [["tokenizer.json"], ["tokenizer.model"], ["vocab.json", "merges.txt"]]


def _folder_files(files: list[str]) -> list[str]:
    if "model.safetensors" in files:
        weights = ["model.safetensors"]
    elif (index := "model.safetensors.index.json") in files:
        weights = [index, *filter(re.compile(r"model[^/]+\.safetensors").fullmatch, files)]
    else:
        return []
    vocabulary = next((names for names in _VOCABULARIES if set(names) <= set(files)), [])
    return [name for name in _SETTINGS if name in files] + vocabulary + weights


def choose_files(repository: str, files: list[str], kind: str | None) -> list[str]:
    """The files of a folder, or the parts of the GGUF file whose name ends in `kind`."""
    if kind is None and "config.json" in files and (chosen := _folder_files(files)):
        return chosen
    models: dict[str, list[str]] = {}
    for name in sorted(files):
        if name.endswith(".gguf") and "mmproj" not in name:
            models.setdefault(re.sub(r"(-\d{5}-of-\d{5})?\.gguf$", "", name), []).append(name)
    if not models:
        lack = "no GGUF file" if kind else "neither a GGUF file nor a model.safetensors"
        raise InputError(f"{repository} has {lack}")
    matches = list(models)
    if kind is not None:
        kind = kind.removesuffix(".gguf")
        ending = re.compile(rf"(^|[-._/]){re.escape(kind)}$", re.IGNORECASE)
        matches = [kind] if kind in models else list(filter(ending.search, models))
    if len(matches) != 1:
        raise InputError(
            f"choose a file of {repository} by the end of its name, as {repository}:TYPE; "
            f"it has {', '.join(matches or models)}"
        )
    return models[matches[0]]


def _download(repository: str, kind: str | None) -> Path:
    import huggingface_hub as hub

    try:
        files, is_cached = hub.list_repo_files(repository), False
    except Exception:
        # With no hub to ask, an earlier download serves.
        files, is_cached = _cached_files(repository), True
        if not files:
            raise
    chosen = choose_files(repository, files, kind)
    patterns = [glob.escape(name) for name in chosen]
    folder = hub.snapshot_download(repository, allow_patterns=patterns, local_files_only=is_cached)
    return Path(folder, chosen[0]) if chosen[0].endswith(".gguf") else Path(folder)


def _cached_files(repository: str) -> list[str]:
    import huggingface_hub as hub

    try:
        folder = Path(hub.snapshot_download(repository, allow_patterns=[], local_files_only=True))
    except OSError:
        return []
    return [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()]


def find_model(name: str, before_download: Callable[[], None]) -> Path:
    if os.path.exists(name):
        return Path(name)
    match = re.fullmatch(r"((\w[\w.-]*)/\w[\w.-]*)(?::(.+))?", name, re.ASCII)
    if not match or match[1].endswith(".gguf") or os.path.isdir(match[2]):
        hint = "" if os.sep in name else "; a model on the hub is named OWNER/NAME"
        raise InputError(f"there is no file or folder '{name}'{hint}")
    before_download()
    try:
        return _download(match[1], match[3])
    except InputError:
        raise
    except Exception as error:  # the errors of the hub's HTTP library have no common base
        reason = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"there is no file or folder '{name}', and the hub did not give it: {reason}"
        ) from None
