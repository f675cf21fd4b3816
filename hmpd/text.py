"""Text for people. Thread names are hostile, so they pass through `printable` on the way out."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Escape control characters, direction marks and undecodable bytes."""
    return "".join(c if c.isprintable() else _escape(c) for c in text)


def _escape(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte that os.fsdecode could not decode
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def table(
    header: Sequence[str], rows: Iterable[Sequence[object]], right: Iterable[int] = ()
) -> str:
    """Columns padded to fit, with every cell escaped. Those in `right` align right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.ljust] * len(widths)
    for column in right:
        pads[column] = str.rjust
    return "\n".join(
        "  ".join(pad(c, width) for c, pad, width in zip(row, pads, widths, strict=True)).rstrip()
        for row in cells
    )
