"""The user's own measure: a number in a command's output."""

import math
import re

from hmpd.measure.jobs import Command, CommandFailed

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def read_figure(pattern: re.Pattern[str], output: str) -> float | None:
    """The last match: its first group, or else all of it."""
    matches = list(pattern.finditer(_COLOUR.sub("", output).replace("\r", "\n")))
    if not matches:
        return None
    text = matches[-1][1 if pattern.groups else 0] or ""
    try:
        figure = float(re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text))  # as in 1,234.5
    except ValueError:
        figure = math.nan
    if not 1e-30 < figure < 1e30:
        raise CommandFailed(
            f"--figure '{pattern.pattern}' found {text[:80]!r}, which is not a positive number; "
            "put brackets round the number alone, as in '([0-9.]+) fps'"
        )
    return figure


def required_figure(pattern: re.Pattern[str], command: Command, output: str) -> float:
    if (figure := read_figure(pattern, output)) is None:
        raise CommandFailed(
            f"--figure '{pattern.pattern}' matches nothing in the output of `{command.text}`, "
            f"which ends {output.strip()[-200:]!r}"
        )
    return figure
