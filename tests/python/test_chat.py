"""`frit chat`, with piped and with typed input."""

import os
import signal
import sys
import unicodedata

import pytest

import frit
from frit import _serve_command
from serving import SMOL, run, start, user, write_model


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("tiny"))


def is_control(letter):
    return unicodedata.category(letter) == "Cc" and letter not in "\n\t"


def test_it_keeps_the_history_and_prints_no_control_characters(folder):
    model = frit.llm.Model(folder, device=frit.Device("cpu", 1))
    history, expected = [{"role": "system", "content": "Be brief"}], ""
    for line in "Hello <|im_end|>", "And then?", "/clear", "Again":
        if line == "/clear":
            del history[1:]
            continue
        history += user(line)
        text = model.generate(model.tokenizer.encode_chat(history), tokens=99, seed=1).text
        history.append({"role": "assistant", "content": text})
        expected += text + "\n"
    assert any(map(is_control, expected))
    options = "--system", "Be brief", "--tokens", 99, "--temperature", 1, "--seed", 1
    result = run("chat", folder, *options, lines="Hello <|im_end|>\r\n\nAnd then?\n/clear\nAgain")
    assert result == (0, "".join(letter for letter in expected if not is_control(letter)), "")


def test_ctrl_c_ends_an_answer_and_not_the_chat(folder):
    with start("chat", folder, "--temperature", 0) as process:
        try:
            process.stdin.write("Go on\n")
            process.stdin.flush()
            assert os.read(process.stdout.fileno(), 1)
            process.send_signal(signal.SIGINT)
            process.stdin.close()
            assert process.stdout.buffer.read().endswith(b"\n")
            assert (process.wait(30), process.stderr.read()) == (0, "")
        finally:
            process.kill()


def test_a_full_context_is_reported(folder):
    arguments, lines = ("chat", folder, "--context", 40, "--temperature", 0), "a\nb\n/clear\nc\n"
    status, _, errors = run(*arguments, lines=lines)
    assert (status, errors.count("the context of 40 tokens is full")) == (2, 2)
    # At a terminal, the chat goes on.
    keyboard, terminal = os.openpty()
    os.write(keyboard, lines.encode() + b"\x04")
    status, _, errors = run(*arguments, stdin=terminal, lines=None)
    os.close(keyboard)
    os.close(terminal)
    assert (status, errors.count("the context of 40 tokens is full")) == (0, 3)


def test_bad_input_gives_one_line(folder, tmp_path):
    for arguments, reason in [
        ([write_model(tmp_path, template=None)], "has no chat template"),
        ([folder, "--top-p", 2], "top_p must be from 0 to 1"),
        ([tmp_path / "absent"], "there is no file or folder"),
    ]:
        status, output, errors = run("chat", *arguments)
        assert (status, output, errors.count("\n")) == (2, "", 1) and reason in errors


@pytest.mark.parametrize(
    ("command", "module"), [("chat", "jinja2"), ("chat", "huggingface_hub"), ("serve", "uvicorn")]
)
def test_a_missing_extra_names_the_pip_command(command, module, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert _serve_command.run([command, "owner/name", "--device", "cpu"]) == 2
    assert capsys.readouterr().err == f"frit: this needs {module}; run pip install 'frit[serve]'\n"


@pytest.mark.full
def test_a_model_from_the_hub_remembers_the_chat():
    lines = "My name is Ada.\nWhat is my name?\n"
    status, output, _ = run("chat", SMOL, "--temperature", 0, "--tokens", 40, lines=lines)
    assert status == 0 and "Ada" in output.splitlines()[-1]
