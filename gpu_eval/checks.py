"""Checks of options' values. Each takes an option's name and value, and gives the clean value."""

import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from .errors import InputError, quoted, suggestion
from .rules import parse_number

T = TypeVar("T")

MAX_CURVE_POINTS = 1_000_000


def _refuse(name: str, value: object, expected: str) -> InputError:
    return InputError(f"`{name}` must be {expected}, not {quoted(value)}.")


def optional(check: Callable[[str, Any], T]) -> Callable[[str, Any], T | None]:
    return lambda name, value: None if value is None else check(name, value)


def each(check: Callable[[str, Any], T]) -> Callable[[str, Any], tuple[T, ...]]:
    """For options that take one value or a list of them."""

    def checked(name: str, value: Any) -> tuple[T, ...]:
        many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
        values = () if value is None else value if many else [value]
        return tuple(dict.fromkeys(check(name, item) for item in values))

    return checked


def text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _refuse(name, value, "text")
    return str(value)


def path(name: str, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or "://" in str(value) or not str(value):
        raise InputError(f"`{name}` must be the path of a local folder.")
    return os.path.expanduser(os.fspath(value))


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise _refuse(name, value, "True or False")
    return bool(value)


def one_of(*choices: str) -> Callable[[str, Any], str]:
    def checked(name: str, value: object) -> str:
        if not isinstance(value, str) or value not in choices:
            advice = suggestion(str(value), choices) if len(choices) > 3 else ""
            message = f"`{name}` must be one of {', '.join(choices)}, not {quoted(value)}."
            raise InputError(f"{message} {advice if advice.startswith('Did') else ''}".strip())
        return value

    return checked


def whole(least: int, most: int) -> Callable[[str, Any], int]:
    def checked(name: str, value: Any) -> int:
        if (
            isinstance(value, bool)
            or not isinstance(value, Integral)
            or not least <= int(value) <= most
        ):
            raise _refuse(name, value, f"a whole number from {least} to {most:,}")
        return int(value)

    return checked


def real(expected: str, accept: Callable[[float], bool]) -> Callable[[str, Any], float]:
    def checked(name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real) or not accept(value):  # type: ignore[arg-type]
            raise _refuse(name, value, expected)
        return float(value)

    return checked


def curve_points(name: str, value: Any) -> int | str:
    if value == "all" or value == 0:
        return value if value == "all" else 0
    try:
        return whole(3, MAX_CURVE_POINTS)(name, value)
    except InputError:
        raise _refuse(name, value, f'0, "all", or from 3 to {MAX_CURVE_POINTS:,}') from None


def costs(name: str, value: Any) -> tuple[float, float]:
    """A pair, a mapping with the keys fp and fn, or either written as text: "1,5", "fp=1,fn=5"."""
    items = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
    if isinstance(value, Mapping):
        items = [f"{key}={cost}" for key, cost in value.items()]
    parts = [part.strip().rpartition("=") for item in items for part in str(item).split(",")]
    keys, costs = [key for key, _, _ in parts], [parse_number(cost) for _, _, cost in parts]
    valid = [float(cost) for cost in costs if cost is not None and 0 <= cost < 1e100]
    if keys not in (["", ""], ["fp", "fn"], ["fn", "fp"]) or len(valid) != 2 or not any(valid):
        raise _refuse(name, value, "the costs of a false positive and a false negative, like 1,5")
    return (valid[1], valid[0]) if keys[0] == "fn" else (valid[0], valid[1])
