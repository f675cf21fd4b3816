"""Reads TOML that people type into frozen dataclasses, with errors that name the place.

A field's annotation is its rule: `Annotated[float, Between(0, 1)]`, `Literal["a", "b"]`,
`tuple[X, ...]`, `Mapping[str, X]`, `X | None`, a union of plain types, or another dataclass. Keys
and choices ignore letter case and outer spaces. A dataclass may raise ValueError from
`__post_init__` for rules that span fields.
"""

import dataclasses
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from hmpd.errors import InputError, unknown

T = TypeVar("T")

MAX_TOML_BYTES = 1 << 20

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


@dataclasses.dataclass(frozen=True)
class Between:
    low: float
    high: float

    def __str__(self) -> str:
        low, high = (f"{n:g}" if isinstance(n, float) else n for n in (self.low, self.high))
        return f"from {low} to {high}"


class _StrayKeyError(Exception):
    """A key that its table does not have: the place, the key, and the table's own keys."""


def load_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES >> 20} MiB")
        text = data.decode("utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_quoted_line(error, text)}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def _quoted_line(error: Exception, text: str) -> str:
    """The line at fault, in which a no-break space or a stray CR can then be seen."""
    if not (at := re.search(r"at line ([0-9]+), column [0-9]+\)$", str(error))):
        return ""
    line = text.split("\n")[int(at[1]) - 1].strip(" \t\r")
    return f": {line!r:.80}"


def read(kind: type[T], data: object, source: str, base: T | None = None) -> T:
    """Build the dataclass `kind` from parsed data. Keys left out keep their values in `base`."""
    try:
        return cast(T, _convert(kind, data, "", base))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None
    except _StrayKeyError as stray:
        place, key, keys = stray.args
        problem = unknown("key", key, keys)
        if homes := list(_homes(kind, key)):
            problem = f"the key {key!r} does not belong here, but {' or '.join(homes)}"
        raise InputError(f"{source}: {_wrong(place, problem)}") from None


def plain(value: Any) -> Any:
    """The inverse of `read`: data that JSON or TOML can hold."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in _typed_fields(value)}
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items() if item is not None}
    return [plain(item) for item in value] if isinstance(value, tuple) else value


def _typed_fields(kind: Any) -> list[dataclasses.Field[Any]]:
    """The fields that a user may type. The others say where a value came from."""
    return [field for field in dataclasses.fields(kind) if field.compare]


def _homes(kind: Any, key: str, path: str = "") -> Iterator[str]:
    """Where a key may stand. In TOML it is easily typed under the wrong heading."""
    many = get_origin(kind) is tuple
    kind = get_args(kind)[0] if many else kind
    for field in _typed_fields(kind) if dataclasses.is_dataclass(kind) else ():
        if field.name == key:
            yield (f"under [[{path}]]" if many else f"under [{path}]") if path else "at the top"
        yield from _homes(field.type, key, f"{path}.{field.name}".lstrip("."))


def _wrong(place: str, problem: str) -> InputError:
    return InputError(f"{place}: {problem}" if place else problem)


def _expected(place: str, words: str, value: object) -> InputError:
    try:
        shown = repr(value) if isinstance(value, str | list | dict) else str(value).lower()
    except ValueError:  # Python prints no integer of over 4,300 digits
        shown = "such a long number"
    return _wrong(place, f"expected {words}, not {shown:.80}")


def _convert(kind: Any, value: object, place: str, base: Any = None) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        number, limits = _convert(arguments[0], value, place), arguments[1]
        if not limits.low <= number <= limits.high:
            raise _expected(place, f"{_WORDS[arguments[0]]} {limits}", value)
        return number
    if origin in (Union, UnionType):
        plain_type = type(value) if type(value) in _WORDS else None
        return _convert(plain_type if plain_type in arguments else arguments[0], value, place, base)
    if origin is Literal:
        if (word := _scalar(str, value, place).lower()) not in arguments:
            raise _wrong(place, unknown("value", str(value), arguments))
        return word
    if origin is tuple:
        if not isinstance(value, list):
            raise _expected(place, "a list (for tables, write [[double brackets]])", value)
        return tuple(_convert(arguments[0], v, f"{place}[{n}]") for n, v in enumerate(value, 1))
    if origin is Mapping:
        items = _table(value, place).items()
        given = {key: _convert(arguments[1], item, f"{place}.{key:.80}") for key, item in items}
        return {**(base or {}), **given}
    if dataclasses.is_dataclass(kind):
        return _record(kind, _table(value, place), place, base)
    return _scalar(kind, value, place)


def _table(value: object, place: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise _expected(place, "a table", value)
    table: dict[str, object] = {}
    for key, item in value.items():
        if (folded := key.strip().lower()) in table:
            raise _wrong(place, f"the key {key!r:.80} is given twice")
        table[folded] = item
    return table


def _record(kind: Any, table: dict[str, object], place: str, base: Any) -> Any:
    fields = {field.name: field for field in _typed_fields(kind)}
    values = {}
    for key, item in table.items():
        if key not in fields:
            raise _StrayKeyError(place, key, fields)
        inner = f"{place}.{key}".lstrip(".")
        values[key] = _convert(fields[key].type, item, inner, getattr(base, key, None))
    for name, field in fields.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and base is None and name not in values:
            raise _wrong(place, f"the key {name!r} is missing")
    try:
        return kind(**values) if base is None else dataclasses.replace(base, **values)
    except ValueError as error:
        raise _wrong(place, str(error)) from None


def _scalar(kind: Any, value: Any, place: str) -> Any:
    if kind is object:
        if type(value) not in _WORDS:
            raise _expected(place, "a number, text, true or false", value)
        kind = type(value)
    if type(value) is int and abs(value) >= 1e300:
        raise _expected(place, "a smaller number" if kind in (int, float) else _WORDS[kind], value)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (kind is float and not math.isfinite(value)):
        raise _expected(place, _WORDS[kind], value)
    return value.strip() if kind is str else value
