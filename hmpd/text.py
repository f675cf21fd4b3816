"""Text for people. Thread names are hostile, so they pass through `printable` on the way out."""

import os
import re
from collections.abc import Iterable, Sequence

WIDTH = 79  # a terminal's 80th column may start a new line


def printable(text: str) -> str:
    """Escape control characters, direction marks and undecodable bytes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else _escape(c) for c in text)


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte that os.fsdecode could not decode
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def as_unicode(text: str) -> str:
    """JSON has no way to hold a byte that is not UTF-8, so such bytes are spelled out."""
    return os.fsencode(text).decode(errors="backslashreplace")


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def listing(names: Sequence[str], most: int = 6) -> str:
    """The first few, and how many more there are."""
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest} more" if rest > 0 else "")


def columns(text: str) -> int:
    """How much of a terminal's line printable text takes: two for 漢, none for an added accent."""
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width  # a large library, and seldom wanted

    spacing = (c for c in text if category(c) not in ("Mn", "Me"))
    return sum(2 if east_asian_width(c) in ("W", "F") else 1 for c in spacing)


def wrap(text: str, first: str = "", rest: str | None = None, width: int = WIDTH) -> str:
    """Escaped lines, broken only at spaces, so that paths and options can be copied whole.

    The first line starts with `first`, and the others with `rest` or else with as many spaces.
    """
    indent = " " * columns(first) if rest is None else rest
    lines = [first]
    for number, (gap, word) in enumerate(re.findall(r"( *)([^ ]+)", printable(text).strip(" "))):
        if number and columns(lines[-1] + gap + word) > width:
            lines.append(indent + word)
        else:
            lines[-1] += gap + word
    return "\n".join(lines).rstrip(" ")


def clipped(text: str, width: int) -> str:
    """Printable text with `+` for its middle, since long names often differ only at the end."""
    kept, shown = min(len(text), width), text
    while columns(shown) > width and kept:
        kept -= 1
        shown = f"{text[: kept - kept // 2]}+{text[len(text) - kept // 2 :]}"
    return shown


def table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    right: Iterable[int] = (),
    *,
    width: int = WIDTH,
    elastic: Sequence[int] = (),
) -> str:
    """Columns padded to fit, with every cell escaped. Those in `right` align right.

    Those in `elastic` are clipped, the widest first, to bring the lines within `width`.
    """
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    for _ in range(sum(widths) + 2 * (len(widths) - 1) - width if elastic else 0):
        widest = max(elastic, key=lambda position: widths[position] - len(header[position]))
        widths[widest] = max(widths[widest] - 1, len(header[widest]))
    cells = [list(map(clipped, row, widths)) for row in cells]
    to_right = set(right)

    def padded(position: int, cell: str) -> str:
        space = " " * (widths[position] - columns(cell))
        return space + cell if position in to_right else cell + space

    return "\n".join("  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in cells)
