"""The `tune` command."""

import gc
import os
import re
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from io import TextIOWrapper
from typing import NoReturn, cast

from tuner.cli.parser import parse_arguments
from tuner.cli.terminal import escape_output
from tuner.errors import TuneError, render_message

# The module of each command that is not in `studies`. Only the one in use is imported.
_MODULES = {name: name for name in ("run", "inspect", "predict")}
_MODULES |= dict.fromkeys(("suggest", "label", "simulate"), "labeling")
_PASSWORD_PATTERN = re.compile(r"(\w\w:/+[^\s:/]*:)\S*(?=@)|(password=)[^\s&]*")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        try:
            args = parse_arguments(sys.argv[1:] if arguments is None else arguments)
        except SystemExit:  # Raised by argparse after --help and --version.
            status = 0
        else:
            with escape_output():
                module = import_module(f"tuner.cli.{_MODULES.get(args.command, 'studies')}")
                status = getattr(module, f"handle_{args.command.replace('-', '_')}")(args)
        sys.stdout.flush()
        return status or 0
    except BrokenPipeError:
        return 141  # As for SIGPIPE: the reader, such as `head`, closed the pipe.
    except (TuneError, OSError) as error:
        text = render_message(t"{error}", "cli")
        # A URL given as the wrong argument appears in the message, with its password.
        with escape_output():
            print("error:", _PASSWORD_PATTERN.sub(r"\1\2***", text), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr)
        return 128 + signal.SIGINT


def console() -> NoReturn:
    gc.set_threshold(100_000)  # Collecting during the imports costs a tenth of their time.
    sys.setswitchinterval(2e-4)  # A trial needs the GIL often, and briefly.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A redirected table is UTF-8, as tune reads it, whatever the system's own encoding is.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8", errors="backslashreplace")
    status = main()
    with suppress(OSError):
        sys.stdout.flush()
    # Python's own exit would wait for a thread that is still compiling, which cannot be stopped.
    os._exit(status)
