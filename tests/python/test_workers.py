"""A part of a benchmark that crashes or hangs must not take the others with it."""

import os
import signal
import time

from workers import Worker

LONG = 600


def count(folder):
    yield folder.is_dir()
    yield 2


def crash(_):
    yield 1
    os.kill(os.getpid(), signal.SIGKILL)


def hang(_):
    yield 1
    signal.pause()


def test_each_worker_fails_alone():
    with Worker("a", crash) as dying, Worker("b", hang) as stuck, Worker("c", count) as sound:
        late = time.monotonic() + LONG
        for worker in (dying, stuck, sound):
            assert worker.receive(late) == 1
            worker.resume()
        assert dying.receive(late) is None
        assert stuck.receive(time.monotonic()) is None
        stuck.process.join(LONG)
        assert stuck.process.exitcode == -signal.SIGKILL
        assert sound.receive(late) == 2
