"""A shape as lines to paste, for those who would start the command without hmpd."""

import os
import shlex
from collections.abc import Mapping, Sequence

from hmpd.cpulist import format_cpus
from hmpd.files.shapes import Shape
from hmpd.text import WIDTH


def lines_to_paste(
    shape: Shape, words: Sequence[str], variables: Mapping[str, str]
) -> dict[str, str]:
    """For a shell, for a systemd drop-in, and as options of `docker run`."""
    cpus, settings = format_cpus(shape.cpus or ()), [f"{k}={v}" for k, v in variables.items()]
    return {
        "shell": _continued(settings, [f"taskset -c {cpus}", *map(quoted, words)]),
        "systemd": "\n".join(
            [
                "[Service]",
                "CPUAffinity=",  # or the list would be added to the unit's own
                f"CPUAffinity={cpus}",
                *(f"Environment={line}" for line in _filled(settings, WIDTH - 16)),
            ]
        ),
        "docker": _continued([f"--cpuset-cpus={cpus}", *(f"-e {each}" for each in settings)]),
    }


def quoted(word: str) -> str:
    """For any POSIX shell, and safe to print. What cannot be printed is left to printf, whose
    output would lose a last newline, so that is given as it is."""
    if word.replace("\n", "").isprintable():
        return shlex.quote(word)
    body = word.rstrip("\n")
    octal = "".join(
        c if c.isascii() and c.isalnum() else "".join(f"\\{byte:03o}" for byte in os.fsencode(c))
        for c in body
    )
    return f"\"$(printf '{octal}')\"" + (shlex.quote(word[len(body) :]) if body != word else "")


def _continued(*groups: Sequence[str]) -> str:
    return " \\\n  ".join(line for parts in groups for line in _filled(parts, WIDTH - 4))


def _filled(parts: Sequence[str], width: int) -> list[str]:
    lines: list[str] = []
    for part in parts:
        if lines and len(lines[-1]) + len(part) < width:
            lines[-1] += f" {part}"
        else:
            lines.append(part)
    return lines
