"""Draws `hmpd top` on a terminal, and reads its keys."""

import curses
from collections.abc import Callable
from contextlib import suppress

from hmpd.errors import HmpdError
from hmpd.service.api.replies import Status
from hmpd.service.screens.top import ORDERS, Choices, top
from hmpd.text import printable

REFRESH_MS = 1000
MAX_FILTER = 60
NO_KEY = -1


def watch(window: curses.window, fetch: Callable[[], Status], choices: Choices) -> None:
    with suppress(curses.error):  # not every terminal can
        curses.curs_set(0)
        curses.use_default_colors()
    window.timeout(REFRESH_MS)
    first_row, key = 0, NO_KEY
    state: Status | HmpdError
    while key not in (ord("q"), ord("Q")):
        if key == NO_KEY:
            try:
                state = fetch()
            except HmpdError as error:  # it may be restarting
                state = error
        height, width = window.getmaxyx()
        if isinstance(state, HmpdError):
            text = printable(f"Waiting: {state}")
        else:
            text = top(state, choices, width - 1)
        first_row = _draw(window, text.split("\n"), first_row, choices)
        key = window.getch()
        choices = _chosen(window, key, choices)
        steps = {curses.KEY_DOWN: 1, curses.KEY_UP: -1}
        steps |= {curses.KEY_NPAGE: height // 2, curses.KEY_PPAGE: -(height // 2)}
        first_row += steps.get(key, 0)


def _chosen(window: curses.window, key: int, choices: Choices) -> Choices:
    if key == ord("s"):
        orders = list(ORDERS)
        return choices._replace(sort=orders[(orders.index(choices.sort) + 1) % len(orders)])
    if key == ord("t"):
        return choices._replace(threads=not choices.threads)
    return choices._replace(filter=_prompt(window, "Filter: ")) if key == ord("/") else choices


def _prompt(window: curses.window, question: str) -> str:
    window.move(window.getmaxyx()[0] - 1, 0)
    window.clrtoeol()
    window.addstr(question)
    window.timeout(-1)
    curses.echo()
    typed = window.getstr(MAX_FILTER)
    curses.noecho()
    window.timeout(REFRESH_MS)
    return typed.decode(errors="replace").strip()


def _draw(window: curses.window, lines: list[str], first_row: int, choices: Choices) -> int:
    """Show the lines, with those of the threads scrolled. Returns the scroll that was possible."""
    height, width = window.getmaxyx()
    fixed = len(lines) - lines[::-1].index("") + 1 if "" in lines else len(lines)
    head, rows = lines[:fixed], lines[fixed:]
    room = max(0, height - 1 - len(head))
    first_row = max(0, min(first_row, len(rows) - room))
    shown = rows[first_row : first_row + room]
    footer = f"q quits; s sorts ({choices.sort}); t folds threads; / filters"
    if choices.filter:
        footer += f" ({printable(choices.filter)})"
    if len(shown) < len(rows):
        footer += f"; arrows: {first_row + 1}-{first_row + len(shown)} of {len(rows)}"
    window.erase()
    for y, line in enumerate((head + shown)[: height - 1]):
        heading = y == 0 or not lines[y - 1]
        window.insnstr(y, 0, line, width, curses.A_BOLD if heading else curses.A_NORMAL)
    window.insnstr(height - 1, 0, footer, width, curses.A_DIM)
    return first_row
