"""The `ufosym` command. Each module here adds its own subcommands, and imports what is heavy only when one runs."""

import argparse
import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from ufosym import __version__
from ufosym.cli import algebra, compress, export, fit, predict

_MODULES = (fit, predict, export, algebra, compress)
_EXAMPLES = """examples:
  ufosym fit data.csv --target y --save model.json
  ufosym predict model.json new.csv
  ufosym export model.json --to fortran
  ufosym simplify "sin(x)^2 + cos(x)^2"

`ufosym COMMAND --help` describes a command."""


class _Parser(argparse.ArgumentParser):
    """Keeps the line breaks of examples, and reports a mistake in one line. Subcommands inherit both."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**{"formatter_class": argparse.RawDescriptionHelpFormatter, **options})

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see `{self.prog} --help`)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ufosym", description="From data to a formula, and from a formula to code.", epilog=_EXAMPLES)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in _MODULES:
        module.register(commands)
    return parser


def _say(message: object, *_: object) -> None:
    first_line = str(message).strip().partition("\n")[0]
    print(f"ufosym: {first_line}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if arguments is None:  # The process is ours.
        gc.set_threshold(200_000)  # Collecting during the imports and at exit is a fifth of a short run.
        atexit.register(gc.freeze)
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]  # A name may be θ in any locale.
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _say  # type: ignore[assignment]
            status = options.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As under `| head`. Python flushes again at exit, so that must go nowhere.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        _say("Interrupted.")
        return 130
    except OSError as error:
        _say(f"{error.filename}: {error.strerror}." if error.filename else error)
        return 1
    except (ValueError, ImportError) as error:  # Ours, scikit-learn's checks of data, and an extra that is missing.
        _say(error)
        return 1
    return status or 0
