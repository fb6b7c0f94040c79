"""Runs a generator in a process of its own, a step at a time, so that it may crash or hang."""

import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

Steps = Callable[[Path], Iterator[Any]]


def take_steps(steps: Steps, folder: Path, pipe: Connection) -> None:
    os.setpgrp()  # so that the programs that it starts end with it
    for value in steps(folder):
        pipe.send(value)
        pipe.recv()


class Worker:
    """Starts the first step at once. The generator gets a folder that lasts as long as it does."""

    def __init__(self, name: str, steps: Steps) -> None:
        context = multiprocessing.get_context("spawn")
        self.folder = tempfile.TemporaryDirectory()
        self.pipe, far = context.Pipe()
        arguments = (steps, Path(self.folder.name), far)
        self.process = context.Process(target=take_steps, args=arguments, name=name)
        self.process.start()
        far.close()

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self.process.join()
        self.folder.cleanup()

    def kill(self) -> None:
        assert self.process.pid is not None
        with suppress(ProcessLookupError):  # it may have no group yet
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()

    def resume(self) -> None:
        with suppress(BrokenPipeError):  # which `receive` then reports
            self.pipe.send(None)

    def receive(self, deadline: float) -> Any:
        """The value of the step, or None if it fails or time.monotonic() reaches the deadline."""
        value: Any = "out of time"
        try:
            if self.pipe.poll(max(deadline - time.monotonic(), 0)):
                return (value := self.pipe.recv())
            self.kill()
        except (EOFError, ConnectionResetError):
            value = "failed"
        finally:
            print(f"{self.process.name}: {value}", file=sys.stderr)
        return None
