"""The `frit` command, which the package carries."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] in (["chat"], ["serve"]):
        from ._serve_command import run

        sys.exit(run(sys.argv[1:]))
    program = Path(__file__).parent / "bin/frit"
    if not program.exists():
        sys.exit(f"frit: this package was built without the command; there is no {program}")
    # Python ignores these, and a program that it starts would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, ["frit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
