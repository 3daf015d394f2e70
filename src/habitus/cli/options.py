"""The arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from habitus.errors import HabitusError

if TYPE_CHECKING:
    from habitus.events.logs import ReadOptions

READING = "Reading the log"

Log = Annotated[
    list[str],
    Argument(
        metavar="LOG...",
        help="CSV, TSV, JSON Lines or Parquet: files, globs or folders. Or a store.",
    ),
]
Output = Annotated[Path, Option("--output", "-o", help="Where to write.")]
Json = Annotated[bool, Option("--json", help="Print the summary as one JSON object.")]
Device = Annotated[
    str | None, Option(help="cpu, cuda or cuda:N. By default, a GPU if there is one.")
]
Columns = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=NAME",
        help="Name a role's column, as in user=device_id.",
        rich_help_panel=READING,
    ),
]
TimeFormat = Annotated[
    str | None,
    Option(
        help="A pattern such as '%d/%m/%Y', or s, ms, us, ns, days or spreadsheet.",
        rich_help_panel=READING,
    ),
]
SkipBadRows = Annotated[
    bool,
    Option("--skip-bad-rows", help="Count and leave out unusable rows.", rich_help_panel=READING),
]
Snapshot = Annotated[
    str | None,
    Option(
        metavar="FILE", help="What was installed when: user, time, item.", rich_help_panel=READING
    ),
]


def pairs(flag: str, texts: list[str] | None) -> dict[str, str]:
    if malformed := [text for text in texts or [] if "=" not in text]:
        raise HabitusError(f"{flag} takes KEY=VALUE, and {malformed[0]!r} has no '='.")
    return {key.strip(): value for key, _, value in (text.partition("=") for text in texts or [])}


def read_options(
    columns: list[str] | None, time_format: str | None, skip_bad_rows: bool, snapshot: str | None
) -> "ReadOptions":
    return {
        "columns": pairs("--column", columns),
        "time_format": time_format,
        "skip_bad_rows": skip_bad_rows,
        "snapshot": snapshot,
    }
