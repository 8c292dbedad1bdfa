"""Values as text that people read."""

import unicodedata

# Controls, line breaks, lone surrogates and the marks that reverse the direction of text.
_UNSAFE_CATEGORIES = ("Cc", "Cs", "Zl", "Zp")
_UNSAFE = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufffe\uffff"


def printable(text: object) -> str:
    """Users' text, with whatever could act on a terminal or break a line spelled out."""
    text = str(text)
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if c in _UNSAFE or unicodedata.category(c) in _UNSAFE_CATEGORIES else c
        for c in text
    )


def slice_label(values: dict[str, object]) -> str:
    return ", ".join(f"{name}={'null' if v is None else v}" for name, v in values.items())


def p_value(value: float | None, digits: int = 4) -> str:
    """Never 0, which only rounding could make of it."""
    return (
        f"<{10**-digits:.{digits}f}"
        if value is not None and value < 10**-digits
        else number(value, digits)
    )


def number(value: float | None, digits: int = 4) -> str:
    """A metric, count or threshold; a dash where it is undefined."""
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    plain = not value or 10**-digits <= abs(value) < 1e15
    return f"{value:,.{digits}f}" if plain else f"{value:.1e}"
