"""The command line: a thin layer over the Python API."""

import io
import signal
import sys

from habitus.cli.commands import app
from habitus.errors import HabitusError
from habitus.progress import console


def main() -> None:
    # Exiting by exception lets half-written outputs be cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # it may not be able to show every name
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="habitus")
    except (HabitusError, OSError) as error:
        console.print(f"Error: {error}")
        sys.exit(2)
