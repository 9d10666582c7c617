"""The standard library's types on the wire. A value is split into its kind and simpler parts, and built from them."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

Parts = tuple[Any, ...]  # The name of a kind, and then the arguments of its builder.
Builders = dict[str, Callable[..., Any]]

_MAX_INTEGER_BYTES = 2**16
_MAX_DECIMAL_EXPONENT = 100_000
_TABLES: list[dict[Any, Any]] = [{}, OrderedDict()]
_FACTORIES = {kind.__name__: kind for kind in (bool, int, float, str, list, tuple, set, dict, Counter, deque)}


class WireError(Exception):
    """A value cannot cross the sandbox, or is past a limit."""


def require(condition: object, fault: str) -> None:
    """Raise WireError with the text `fault` unless the condition holds."""
    if not condition:
        raise WireError(fault)


def _split_defaultdict(value: defaultdict[Any, Any]) -> Parts:
    factory = value.default_factory
    name = next((name for name, known in _FACTORIES.items() if known is factory), None if factory is None else "")
    return "defaultdict", name, dict(value)


def _defaultdict(factory: str | None, items: dict[Any, Any]) -> defaultdict[Any, Any]:
    return defaultdict(None if factory is None else _FACTORIES.get(factory, _absent_factory), items.items())


def _absent_factory() -> NoReturn:
    raise KeyError("a defaultdict crosses the sandbox without its factory, unless that is a type such as list")


def _integer(digits: bytes) -> int:
    require(len(digits) <= _MAX_INTEGER_BYTES, "an integer is too large")
    return int.from_bytes(digits, "little", signed=True)


def _fraction(numerator: int, denominator: int) -> Fraction:
    return Fraction(numerator, int.__index__(denominator))  # Without a denominator, "1e999999999" would be parsed.


def _decimal(text: str) -> Decimal:
    value = Decimal(text)
    require(max(len(text), abs(value.adjusted())) <= _MAX_DECIMAL_EXPONENT, "a Decimal has too many digits")
    return value


def _time(hour: int, minute: int, second: int, microsecond: int, zone: Any, fold: int) -> time:
    return time(int(hour), minute, second, microsecond, zone, fold=fold)


SPLITTERS: dict[type, Callable[[Any], Parts]] = {
    set: lambda value: ("set", *value),
    frozenset: lambda value: ("frozenset", *value),
    int: lambda value: ("int", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)),
    complex: lambda value: ("complex", value.real, value.imag),
    range: lambda value: ("range", value.start, value.stop, value.step),
    slice: lambda value: ("slice", value.start, value.stop, value.step),
    Counter: lambda value: ("Counter", dict(value)),
    OrderedDict: lambda value: ("OrderedDict", dict(value)),
    defaultdict: _split_defaultdict,
    deque: lambda value: ("deque", value.maxlen, *value),
    **{type(table.keys()): lambda value: ("keys", *value) for table in _TABLES},
    **{type(table.values()): lambda value: ("values", *value) for table in _TABLES},
    **{type(table.items()): lambda value: ("items", dict(value)) for table in _TABLES},
    Fraction: lambda value: ("Fraction", value.numerator, value.denominator),
    Decimal: lambda value: ("Decimal", str(value)),
    date: lambda value: ("date", value.toordinal()),
    time: lambda value: ("time", value.hour, value.minute, value.second, value.microsecond, value.tzinfo, value.fold),
    datetime: lambda value: ("datetime", value.date(), value.timetz()),
    timedelta: lambda value: ("timedelta", value.days, value.seconds, value.microseconds),
    timezone: lambda value: ("timezone", *value.__getinitargs__()),
    ZoneInfo: lambda value: ("ZoneInfo", value.key),
}

BUILDERS: Builders = {
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "int": _integer,
    "complex": complex,
    "range": range,
    "slice": slice,
    "Counter": lambda items: Counter(dict(items.items())),
    "OrderedDict": lambda items: OrderedDict(items.items()),
    "defaultdict": _defaultdict,
    "deque": lambda limit, *items: deque(items, limit),
    "keys": lambda *items: dict.fromkeys(items).keys(),
    "values": lambda *items: dict(enumerate(items)).values(),
    "items": dict.items,
    "Fraction": _fraction,
    "Decimal": _decimal,
    "date": date.fromordinal,
    "time": _time,
    "datetime": datetime.combine,
    "timedelta": timedelta,
    "timezone": timezone,
    "ZoneInfo": ZoneInfo,
}
