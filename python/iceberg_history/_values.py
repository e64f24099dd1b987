"""Python's values as SQL, and the types that the native module builds from Arrow's numbers."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta, timezone
from decimal import Decimal
from numbers import Integral, Real
from os import PathLike, fsdecode
from uuid import UUID

Parameters = Sequence[object] | Mapping[str, object]

_EPOCH = datetime(1970, 1, 1)


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def literal(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value)
        case str():
            return quoted(value)
        case PathLike():
            return quoted(fsdecode(value))
        case UUID():
            return quoted(str(value))
        case Integral() if not -(2**63) <= int(value) < 2**64:
            return literal(Decimal(int(value)))
        case Integral():
            return f"({int(value)})" if int(value) < 0 else str(int(value))
        case Decimal() if isinstance(exponent := value.as_tuple().exponent, int):
            return f"CAST('{value:f}' AS DECIMAL(38, {max(0, -exponent)}))"
        case Real() | Decimal():
            return f"CAST('{float(value)!r}' AS DOUBLE)"
        case bytes() | bytearray():
            return f"X'{value.hex()}'"
        case datetime():
            zone = "None" if value.utcoffset() is None else 'Some("UTC")'
            return f"arrow_cast('{value.isoformat()}', 'Timestamp(Microsecond, {zone})')"
        case date():
            return f"DATE '{value.isoformat()}'"
        case time():
            return f"TIME '{value.isoformat()}'"
        case timedelta():
            within_day = value.seconds * 1_000_000 + value.microseconds
            return f"(INTERVAL '{value.days} days {within_day} microseconds')"
        case list() | tuple():
            return f"[{', '.join(map(literal, value))}]"
    raise TypeError(f"a {type(value).__name__} cannot be a parameter")


def literals(parameters: Parameters) -> dict[str, str]:
    """By placeholder, the SQL of its value."""
    if isinstance(parameters, str | bytes) or not isinstance(parameters, Sequence | Mapping):
        raise TypeError("parameters must be a list for $1, $2, or a dict for $name")
    named = parameters.items() if isinstance(parameters, Mapping) else enumerate(parameters, 1)
    return {f"${name}": literal(value) for name, value in named}


def duration_of(microseconds: int) -> timedelta:
    return timedelta(microseconds=microseconds)


def datetime_of(microseconds: int) -> datetime:
    return _EPOCH + duration_of(microseconds)


def instant_of(microseconds: int) -> datetime:
    return datetime_of(microseconds).replace(tzinfo=timezone.utc)


def time_of(microseconds: int) -> time:
    return datetime_of(microseconds).time()


def date_of(days: int) -> date:
    return _EPOCH.date() + timedelta(days=days)
