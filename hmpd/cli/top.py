"""hmpd top"""

import argparse
import curses
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from hmpd.cli.asking import add_client_options, show
from hmpd.errors import HmpdError
from hmpd.service import screens
from hmpd.service.client import ask
from hmpd.service.wire import Message
from hmpd.text import printable

REFRESH_MS = 1000
NO_KEY = -1


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--once", action="store_true", help="print one screen, as when piped")
    add_client_options(parser)


def run(args: argparse.Namespace) -> int:
    fetch = partial(ask, args.runtime_dir, "status")
    state = fetch()
    if args.once or args.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return show(args, state, screens.top)
    try:
        curses.setupterm()
        curses.wrapper(_watch, fetch)
    except curses.error:  # a terminal that cannot be drawn on
        return show(args, state, screens.top)
    except KeyboardInterrupt:
        pass
    return 0


def _watch(window: curses.window, fetch: Callable[[], Message]) -> None:
    with suppress(curses.error):  # not every terminal can
        curses.curs_set(0)
        curses.use_default_colors()
    window.timeout(REFRESH_MS)
    first_row, key = 0, NO_KEY
    while key not in (ord("q"), ord("Q")):
        if key == NO_KEY:
            try:
                lines = screens.top(fetch()).split("\n")
            except HmpdError as error:  # it may be restarting
                lines = [printable(f"Waiting: {error}")]
        first_row = _draw(window, lines, first_row)
        key = window.getch()
        page = window.getmaxyx()[0] // 2
        steps = {curses.KEY_DOWN: 1, curses.KEY_UP: -1}
        first_row += (steps | {curses.KEY_NPAGE: page, curses.KEY_PPAGE: -page}).get(key, 0)


def _draw(window: curses.window, lines: list[str], first_row: int) -> int:
    """Show the lines, with those of the threads scrolled. Returns the scroll that was possible."""
    height, width = window.getmaxyx()
    fixed = len(lines) - lines[::-1].index("") + 1 if "" in lines else len(lines)
    head, rows = lines[:fixed], lines[fixed:]
    room = max(0, height - 1 - len(head))
    first_row = max(0, min(first_row, len(rows) - room))
    shown = rows[first_row : first_row + room]
    footer = "q quits; `hmpd explain TID` says why"
    if len(shown) < len(rows):
        footer += f"; arrows scroll ({first_row + 1}-{first_row + len(shown)} of {len(rows)})"
    window.erase()
    for y, line in enumerate((head + shown)[: height - 1]):
        heading = y == 0 or not lines[y - 1]
        window.insnstr(y, 0, line, width, curses.A_BOLD if heading else curses.A_NORMAL)
    window.insnstr(height - 1, 0, footer, width, curses.A_DIM)
    return first_row
