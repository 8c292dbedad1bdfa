"""Values as text that people read."""

import shlex
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

# These cover control characters, line breaks, lone surrogates and text direction marks.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_UNSAFE = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"


def printable(text: object) -> str:
    """Return the text with escapes for characters that could control a terminal or break a line."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if c in _UNSAFE or unicodedata.category(c) in _UNSAFE_CATEGORIES else c
        for c in text
    )


def as_flags(options: Mapping[str, Any]) -> str:
    """Write keywords of `evaluate` as the command's flags, quoted for a shell."""
    words = []
    for name, value in options.items():
        flag, values = (
            f"--{name.replace('_', '-')}",
            value if isinstance(value, list | tuple) else [value],
        )
        if name in ("logits", "intervals", "flips"):
            words.append(flag if value else f"no {flag}")
            continue
        spelled = ["null" if each is None else str(each) for each in values]
        if name == "group" and not spelled:
            spelled = ["none"]
        if name == "classes" and spelled and not any("," in each for each in spelled):
            spelled = [",".join(spelled)]
        if name == "data":
            words.append(shlex.join(spelled))
            continue
        for each in spelled:
            words.append(shlex.join([f"{flag}={each}"] if each.startswith("-") else [flag, each]))
    return " ".join(words)


def slice_label(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={'null' if v is None else v}" for name, v in values.items())


def p_value(value: float | None, digits: int = 4) -> str:
    """Format a p-value. One that is too small for the digits is shown as a bound, never as 0."""
    return (
        f"<{10**-digits:.{digits}f}"
        if value is not None and value < 10**-digits
        else number(value, digits)
    )


def number(value: float | None, digits: int = 4) -> str:
    """Format a metric, count or threshold. An undefined value is shown as a dash."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    plain = not value or 10**-digits <= abs(value) < 1e15
    return f"{value:,.{digits}f}" if plain else f"{value:.1e}"


def names(models: Sequence[str], most: int = 3) -> str:
    separator = "; " if any(", " in name for name in models[:most]) else ", "
    shown = separator.join(map(printable, models[:most]))
    return shown if len(models) <= most else f"{shown} and {len(models) - most:,} more"


def confidence_level(manifest: Mapping[str, Any]) -> str:
    return f"{manifest['options']['confidence'] * 100:g}%"
