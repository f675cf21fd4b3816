"""Errors that a user sees as one message and an exit status, never as hmpd's own traceback."""

from collections.abc import Iterable

MAX_TRACEBACK_LINES = 60


class HmpdError(Exception):
    """The command could not do its work."""

    status = 1


class InputError(HmpdError):
    """The user's file, option or stream is wrong. The message names the place and the value."""

    status = 2


def unknown(what: str, value: str, valid: Iterable[str]) -> str:
    """Words for a name that is not one of `valid`, with the nearest spelling."""
    from difflib import get_close_matches  # slow to import, and wanted only on this path

    names = list(valid)
    problem = f"unknown {what} {value[:80]!r}"
    if nearest := get_close_matches(value[:80].lower(), names, n=1, cutoff=0.5):
        return f"{problem}; did you mean {nearest[0]!r}?"
    return f"{problem}; choose from {', '.join(names)}" if 0 < len(names) <= 50 else problem


def traceback_lines(error: BaseException) -> list[str]:
    """Where a policy failed, for its author. Lines are indented, so that text in the exception
    cannot pass for one of hmpd's own; they are not yet printable."""
    from traceback import format_exception

    lines = "".join(format_exception(error)).splitlines()[-MAX_TRACEBACK_LINES:]
    return [f"  {line:.300}" for line in lines if line.strip(" ^~")]


def with_traceback(problem: str, error: BaseException) -> HmpdError:
    return HmpdError("\n".join((f"{problem}: {error!r:.300}", *traceback_lines(error))))
