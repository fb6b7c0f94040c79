"""A long load on a terminal. A C compiler that waits at a gate makes it last as long as needed."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import pytest

from harness import PROGRAM, ROOT, parse, save

ERASE = "\r\x1b[K"
SCRIPT = """
import signal, sys, frit
signal.signal(signal.SIGINT, signal.default_int_handler)
model = frit.load(sys.argv[1], "cpu")
try:
    model.save(sys.argv[2], target="portable")
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.readline()
    model.save(sys.argv[2], target="portable")
print(frit.load(sys.argv[2], "cpu")([1.0, 2.0])["y"].tolist())
"""


class Load:
    def __init__(self, folder, client):
        self.gate, self.plan = folder / "gate", folder / "plan.frit"
        self.gate.touch()
        compiler = folder / "gcc"
        compiler.write_text(
            f'#!/bin/sh\nwhile [ -e "{self.gate}" ]; do sleep 0.05; done\nexec cc "$@"\n'
        )
        compiler.chmod(0o755)
        model = save(parse("main (float[2] x) => (float[2] y) { y = Add(x, x) }"), folder)
        self.command = {
            "command": [PROGRAM, "compile", model, "--target", "portable", "-o", self.plan],
            "python": [sys.executable, "-c", SCRIPT, model, self.plan],
        }[client]
        self.environment = os.environ | {
            "FRIT_CC": str(compiler),
            "FRIT_CACHE_DIR": str(folder / "cache"),
            "FRIT_DEVICE": "cpu",
            "TMPDIR": str(folder),
            "PYTHONPATH": str(ROOT / "build/python"),
        }
        self.shown = ""

    @contextlib.contextmanager
    def running(self, stderr):
        with subprocess.Popen(
            self.command,
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            try:
                yield process
            finally:
                self.gate.unlink(missing_ok=True)
                process.kill()

    @contextlib.contextmanager
    def on_terminal(self):
        """Gives the process once it has shown two lines."""
        screen, terminal = pty.openpty()
        try:
            with self.running(terminal) as process:
                while self.shown.count("compiling") < 2:
                    assert self.read(screen, 60), self.shown
                yield process
                while self.read(screen, 0.1):
                    pass
        finally:
            os.close(screen)
            os.close(terminal)

    def read(self, screen, patience):
        is_ready = bool(select.select([screen], [], [], patience)[0])
        self.shown += os.read(screen, 4096).decode() if is_ready else ""
        return is_ready

    def assert_one_line_that_is_erased(self):
        lines = self.shown.split(ERASE)
        assert lines[0] == lines[-1] == ""
        # None has the time 0 s.
        for line in filter(None, lines):
            assert re.fullmatch(r"(frit: )?[a-z ]+( \[[# ]{30}\])? [1-9]\d* s", line)


@pytest.mark.parametrize("client", ["command", "python"])
def test_a_long_load_shows_its_progress_and_erases_it(client, tmp_path):
    load = Load(tmp_path, client)
    with load.on_terminal() as process:
        load.gate.unlink()
        printed = process.communicate(timeout=60)[0]
    assert process.returncode == 0 and load.plan.exists()
    assert printed == ("[2.0, 4.0]\n" if client == "python" else "")
    load.assert_one_line_that_is_erased()


@pytest.mark.parametrize("client", ["command", "python"])
def test_a_pipe_gets_no_progress(client, tmp_path):
    load = Load(tmp_path, client)
    with load.running(subprocess.PIPE) as process:
        time.sleep(2)
        load.gate.unlink()
        assert process.communicate(timeout=60)[1] == ""
    assert process.returncode == 0


def test_ctrl_c_ends_the_command_and_erases_the_line(tmp_path):
    load = Load(tmp_path, "command")
    with load.on_terminal() as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert not load.plan.exists()
    load.assert_one_line_that_is_erased()


def test_ctrl_c_ends_a_load_in_python_and_leaves_the_model_usable(tmp_path):
    load = Load(tmp_path, "python")
    with load.on_terminal() as process:
        process.send_signal(signal.SIGINT)
        assert select.select([process.stdout], [], [], 60)[0]
        assert process.stdout.readline() == "interrupted\n"
        assert not load.plan.exists()
        load.gate.unlink()
        assert process.communicate("\n", timeout=60)[0] == "[2.0, 4.0]\n"
    load.assert_one_line_that_is_erased()
