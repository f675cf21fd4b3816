"""Reads TOML that people type into frozen dataclasses, with errors that name the place.

A field's annotation is its rule: `Annotated[float, Between(0, 1)]`, `Literal["a", "b"]`,
`tuple[X, ...]`, `Mapping[str, X]`, a union of these, or another dataclass. Keys and
choices ignore letter case and outer spaces. A dataclass may raise ValueError from
`__post_init__` for rules that span fields.
"""

import dataclasses
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, cast, get_args, get_origin

from hmpd import fields
from hmpd.errors import InputError, unknown
from hmpd.fields import FieldError, expected

T = TypeVar("T")

MAX_TOML_BYTES = 1 << 20
MAX_KEY_PARTS = 16  # tomllib's time grows with the square of their number

# An unfinished string matches too, so that no text is searched twice.
TOML_STRING_OR_COMMENT = "|".join(
    (
        r'"""(?:[^"\\]+|\\[\s\S]|"(?!""))*"{0,5}',
        r"'''(?:[^']+|'(?!''))*'{0,5}",
        r'"(?:[^"\\\n]+|\\.)*"?',
        r"'[^'\n]*'?",
        r"#.*",
    )
)

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


@dataclasses.dataclass(frozen=True)
class Between:
    low: float
    high: float

    def __str__(self) -> str:
        low, high = (f"{n:g}" if isinstance(n, float) else n for n in (self.low, self.high))
        return f"from {low} to {high}"


class _StrayKeyError(FieldError):
    """A key that its table does not have, and then the table's own keys."""


def load_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), path)


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
        if len(data) > MAX_TOML_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_TOML_BYTES >> 20} MiB")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not UTF-8; save the file as UTF-8") from None


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    bare = re.sub(TOML_STRING_OR_COMMENT, lambda found: "\n" * found[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        if any(part.count(".") >= MAX_KEY_PARTS for part in re.split("[=,]", line)):
            problem = f"a dotted key has more than the limit of {MAX_KEY_PARTS} parts"
            raise InputError(f"{path}: line {number}: {problem}")
    try:
        return tomllib.loads(text)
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
        return cast(T, _convert(kind, data, base))
    except FieldError as error:
        if isinstance(error, _StrayKeyError):
            key, keys = error.args
            homes = " or ".join(_homes(kind, key))
            misplaced = f"the key {key!r} does not belong here, but {homes}"
            error.args = (misplaced if homes else unknown("key", key, keys),)
        raise InputError(f"{source}: {error.describe(_as_typed, first_index=1)}") from None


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


def _as_typed(value: object) -> str:
    try:
        return repr(value) if isinstance(value, str | list | dict) else str(value).lower()
    except ValueError:  # Python prints no integer of over 4,300 digits
        return "such a long number"


def _convert(kind: Any, value: object, base: Any = None) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        number, limits = _convert(arguments[0], value), arguments[1]
        if not limits.low <= number <= limits.high:
            raise expected(f"{_WORDS[arguments[0]]} {limits}", value)
        return number
    if origin in (Union, UnionType):
        fitting = (member for member in arguments if _typed_as(member) is type(value))
        return _convert(next(fitting, arguments[0]), value, base)
    if origin is Literal:
        return fields.one_of("value", arguments)(_scalar(str, value).lower())
    if origin is tuple:
        if not isinstance(value, list):
            tables = _typed_as(arguments[0]) is dict
            raise expected("a list" + " (for tables, write [[double brackets]])" * tables, value)
        return fields.list_of(partial(_convert, arguments[0]), MAX_TOML_BYTES)(value)
    if origin is Mapping:
        given = fields.mapping_of(str, partial(_convert, arguments[1]))(_table(value))
        return {**(base or {}), **given}
    if dataclasses.is_dataclass(kind):
        return _record(kind, _table(value), base)
    return _scalar(kind, value)


def _typed_as(kind: Any) -> Any:
    """The type of the parsed value that an annotation takes."""
    if dataclasses.is_dataclass(kind) or get_origin(kind) is Mapping:
        return dict
    return list if get_origin(kind) is tuple else kind if kind in _WORDS else None


def _table(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping):
        raise expected("a table", value)
    table: dict[str, object] = {}
    for key, item in value.items():
        if (folded := key.strip().lower()) in table:
            raise FieldError(f"the key {key!r:.80} is given twice")
        table[folded] = item
    return table


def _record(kind: Any, table: dict[str, object], base: Any) -> Any:
    typed = {field.name: field for field in _typed_fields(kind)}
    for key in table:
        if key not in typed:
            raise _StrayKeyError(key, typed)
    checks = {
        key: partial(_convert, typed[key].type, base=getattr(base, key, None)) for key in table
    }
    values = fields.record(checks, table, table)
    for name, field in typed.items():
        required = field.default is field.default_factory is dataclasses.MISSING
        if required and base is None and name not in values:
            raise FieldError(f"the key {name!r} is missing")
    try:
        return kind(**values) if base is None else dataclasses.replace(base, **values)
    except ValueError as error:
        raise FieldError(str(error)) from None


def _scalar(kind: Any, value: Any) -> Any:
    if kind is object:
        if type(value) not in _WORDS:
            raise expected("a number, text, true or false", value)
        kind = type(value)
    if type(value) is int and abs(value) >= 1e300:
        raise expected("a smaller number" if kind in (int, float) else _WORDS[kind], value)
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (kind is float and not math.isfinite(value)):
        raise expected(_WORDS[kind], value)
    return value.strip() if kind is str else value
