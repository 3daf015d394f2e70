"""Keeps a stray quote in a text file from swallowing the rows below it."""

import re
from pathlib import Path

from habitus.errors import HabitusError
from habitus.outputs import map_file

LOOK_BACK = 1 << 14
# A cell in quotes, with those inside it doubled, or escaped as Spark does.
WELL_QUOTED = rb'(?:"(?:[^"\t\n]++|"")*+"(?![^\t\n])|"(?:[^"\\\t\n]++|\\.)*+"(?![^\t\n]))'
PLAIN_TSV = re.compile(rb'(?:[^"]++|(?<=[^\t\n])"|%s)*+' % WELL_QUOTED)
OPENING_CELL = re.compile(rb'(?<![^\t\n])(?!%s) ?"[^\t\n]*' % WELL_QUOTED)


def mend_tsv(file: Path, tabs: int, mended: Path) -> Path:
    """Most TSV is written with no quoting. If each line with a quote is a whole row, its quotes
    are text, and the file that is returned says so in the usual way."""
    if PLAIN_TSV.fullmatch(map_file(file)):
        return file
    with file.open("rb") as lines, mended.open("wb") as out:
        for line in lines:
            if b'"' in line:
                if line.count(b"\t") != tabs:
                    return file
                line = OPENING_CELL.sub(lambda c: b'"%s"' % c[0].replace(b'"', b'""'), line)
            out.write(line)
    return mended


def check_quotes(
    name: str, file: Path, delimiter: str, escape: str, width: int, has_times: bool
) -> bool:
    """Returns whether some cell holds a line break."""
    mark = re.escape(delimiter.encode())
    inner = rb'(?:[^"\\%s]++|\\.)*+' if escape == "\\" else rb'(?:[^"%s]++|"")*+'
    inside_cell = rb'(?<=[^%s\n])(?<![%s\n] )"' % (mark, mark)
    harmless = re.compile(rb'(?:[^"]++|%s|"%s")*+' % (inside_cell, inner % rb"\n"))
    long_cell = re.compile(rb'"%s"(?= *(?:%s|\n|\Z))' % (inner % b"", mark), re.DOTALL)
    text, index, has_breaks = memoryview(map_file(file)), 0, False
    while (found := harmless.match(text, index)) and (index := found.end()) < len(text):
        cell = long_cell.match(text, index)
        before = bytes(text[max(0, index - LOOK_BACK) : index]).rpartition(b"\n")[2]
        # A row of a log has a time, so text with no digit has swallowed none.
        is_text = cell and has_times and not re.search(rb"\d", cell[0])
        if not cell or (
            not is_text and _holds_rows(bytes(cell[0]), before, delimiter.encode(), width)
        ):
            start = bytes(text[index : index + 40]).partition(b"\n")[0].decode(errors="ignore")
            raise HabitusError(
                f"In {name}, the quote that starts {start!r} is not closed on its line, and would "
                "swallow the rows below it. Close it, or write it as two quotes in a quoted cell."
            )
        index, has_breaks = cell.end(), True
    return has_breaks


def _holds_rows(cell: bytes, before: bytes, mark: bytes, width: int) -> bool:
    """Whether each line has about a row's separators. `before` is the line up to the cell."""
    marks = cell.count(mark)
    if not before.endswith(b" "):  # so only prose has a space after its commas
        marks -= cell.count(mark + b" ")
    in_row = min(width - 1, max(before.count(mark), width // 2, 2))  # last cells may be left off
    return marks >= in_row * len(re.findall(rb"\n+", cell))
