"""Reads `hmpd.toml` and the `conf.d` beside it."""

import pwd
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from hmpd import schema
from hmpd.config import MAX_RULES, NEEDS_WATTS, Rule, Settings
from hmpd.errors import InputError, unknown

DEFAULT_CONFIG = Path("/etc/hmpd/hmpd.toml")


def config_files(path: Path | None) -> list[Path]:
    """The files in force, in order. Only the default main file may be absent."""
    main = path or DEFAULT_CONFIG
    drop_ins = sorted((main.parent / "conf.d").glob("[!.]*.[tT][oO][mM][lL]"))
    return [main, *drop_ins] if path or main.exists() else drop_ins


def load_settings(path: Path | None, overrides: Mapping[str, object] | None = None) -> Settings:
    """A later file overrides keys and adds rules. `overrides`, from the command line, come last."""
    settings = Settings()
    rules: list[Rule] = []
    for file in config_files(path):
        settings = schema.read(Settings, schema.load_toml(file), str(file), settings)
        rules += (_located(r, f"{file}: rule[{n}]") for n, r in enumerate(settings.rule, 1))
        if len(rules) > MAX_RULES:
            raise InputError(f"{file}: more than the limit of {MAX_RULES} rules")
        settings = replace(settings, rule=())
    configured = settings.learning.policy
    settings = schema.read(Settings, overrides or {}, "command line", settings)
    if settings.learning.policy != configured:  # the file's options were for another policy
        settings = replace(settings, learning=replace(settings.learning, options={}))
    if settings.learning.objective == "efficiency" and not settings.power.watts:
        raise InputError(f"{path or DEFAULT_CONFIG}: {NEEDS_WATTS}")
    return replace(settings, rule=tuple(rules))


def _located(rule: Rule, origin: str) -> Rule:
    """Note where the rule stands, and turn a user's name into the uid that samples carry."""
    if rule.user is None or (rule.user.isascii() and rule.user.isdigit()):
        return replace(rule, origin=origin)
    try:
        return replace(rule, origin=origin, user=str(pwd.getpwnam(rule.user).pw_uid))
    except (KeyError, ValueError):
        users = [entry.pw_name for entry in pwd.getpwall()]
        raise InputError(f"{origin}: {unknown('user', rule.user, users)}") from None
