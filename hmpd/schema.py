"""Reads TOML that people type into frozen dataclasses, with errors that name the place.

A field's annotation is its rule: `Annotated[float, Between(0, 1)]`, `Literal["a", "b"]`,
`tuple[X, ...]`, `Mapping[str, X]`, `X | None` or another dataclass. Keys and choices ignore letter
case and outer spaces. A dataclass may raise ValueError from `__post_init__` for rules that span
fields.
"""

import dataclasses
import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from hmpd.errors import InputError, unknown

T = TypeVar("T")

MAX_TOML_BYTES = 1 << 20

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


@dataclasses.dataclass(frozen=True)
class Between:
    low: float
    high: float


def load_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES >> 20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read(kind: type[T], data: object, source: str, base: T | None = None) -> T:
    """Build the dataclass `kind` from parsed data. Keys left out keep their values in `base`."""
    try:
        return cast(T, _convert(kind, data, "", base))
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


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


def _wrong(place: str, problem: str) -> InputError:
    return InputError(f"{place}: {problem}" if place else problem)


def _expected(place: str, words: str, value: object) -> InputError:
    return _wrong(place, f"expected {words}, not {value!r:.80}")


def _convert(kind: Any, value: object, place: str, base: Any = None) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        number, limits = _convert(arguments[0], value, place), arguments[1]
        if not limits.low <= number <= limits.high:
            raise _expected(place, f"a number from {limits.low:g} to {limits.high:g}", value)
        return number
    if origin in (Union, UnionType):
        return _convert(next(a for a in arguments if a is not NoneType), value, place, base)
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
        return {key: _convert(arguments[1], item, f"{place}.{key}") for key, item in items}
    if dataclasses.is_dataclass(kind):
        return _record(kind, _table(value, place), place, base)
    return _scalar(kind, value, place)


def _table(value: object, place: str) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise _expected(place, "a table", value)
    table: dict[str, object] = {}
    for key, item in value.items():
        if (folded := key.strip().lower()) in table:
            raise _wrong(place, f"the key {key!r} is given twice")
        table[folded] = item
    return table


def _record(kind: Any, table: dict[str, object], place: str, base: Any) -> Any:
    fields = {field.name: field for field in _typed_fields(kind)}
    values = {}
    for key, item in table.items():
        if key not in fields:
            raise _wrong(place, unknown("key", key, fields))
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
        return value
    if kind is float and type(value) is int and abs(value) < 1e300:
        value = float(value)
    if type(value) is not kind or (kind is float and not math.isfinite(value)):
        raise _expected(place, _WORDS[kind], value)
    return value.strip() if kind is str else value
