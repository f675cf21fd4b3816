"""Reads `hmpd.toml` and the `conf.d` beside it."""

import os
import pwd
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

from hmpd import schema
from hmpd.config import MAX_RULES, NEEDS_WATTS, Rule, Settings
from hmpd.errors import InputError, unknown

DEFAULT_CONFIG = Path("/etc/hmpd/hmpd.toml")

# Only a policy or a machine can judge these, so their files are noted for its message.
_CHECKED_LATER = (
    "daemon.classes",
    "learning.policy",
    "learning.objective",
    "learning.options",
    "power.watts",
)


def config_files(path: Path | None) -> list[Path]:
    """The files in force, in order. Only the default main file may be absent."""
    main = path or DEFAULT_CONFIG
    entries = _entries(main.parent / "conf.d")
    drop_ins = [e for e in entries if e.suffix.lower() == ".toml" and not e.name.startswith(".")]
    return [main, *drop_ins] if path or os.path.lexists(main) else drop_ins


def load_settings(path: Path | None, overrides: Mapping[str, object] | None = None) -> Settings:
    """A later file overrides keys and adds rules. `overrides`, from the command line, come last."""
    settings = Settings()
    for file in config_files(path):
        settings = _layered(settings, schema.load_toml(file), str(file))
    settings = _layered(settings, overrides or {}, "command line")
    if settings.learning.objective == "efficiency" and not settings.power.watts:
        raise settings.error("learning.objective", NEEDS_WATTS)
    return settings


def _entries(folder: Path) -> list[Path]:
    """Not by glob, which takes a folder that it may not read for an empty one."""
    try:
        return sorted(folder.iterdir())
    except PermissionError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    except OSError:
        return []


def _layered(below: Settings, data: Mapping[str, object], source: str) -> Settings:
    base = replace(below, rule=())
    settings = schema.read(Settings, data, source, base)
    origins = dict(below.origins)
    if settings.learning.policy != below.learning.policy:  # the options so far were another's
        base = replace(base, learning=replace(base.learning, options={}))
        settings = schema.read(Settings, data, source, base)
        origins.pop("learning.options", None)
    for key in _CHECKED_LATER:
        if (value := attrgetter(key)(settings)) != attrgetter(key)(base):
            adds = isinstance(value, Mapping) and key in origins
            origins[key] = f"{origins[key]} or {source}" if adds else source
    if len(below.rule) + len(settings.rule) > MAX_RULES:
        raise InputError(f"{source}: more than the limit of {MAX_RULES} rules")
    rules = (_located(rule, f"{source}: rule[{n}]") for n, rule in enumerate(settings.rule, 1))
    return replace(settings, rule=(*below.rule, *rules), origins=origins)


def _located(rule: Rule, origin: str) -> Rule:
    """Note where the rule stands, and turn a user's name into the uid that samples carry."""
    if not isinstance(rule.user, str):
        return replace(rule, origin=origin)
    try:
        return replace(rule, origin=origin, user=pwd.getpwnam(rule.user).pw_uid)
    except (KeyError, ValueError):
        users = [entry.pw_name for entry in pwd.getpwall()]
        raise InputError(f"{origin}: {unknown('user', rule.user, users)}") from None
