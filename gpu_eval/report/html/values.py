"""Values as the page's JSON holds them."""

import base64
import math
from typing import Any

from ...core.arrays import Array
from ...text import printable


def packed(values: Array) -> str:
    """Doubles in base64: exact, smaller than JSON, and able to hold NaN and infinities."""
    return base64.b64encode(values.astype("<f8").tobytes()).decode()


def strict(value: Any) -> Any:
    """With printable text, and in place of what JSON lacks, null for NaN and a mark for ±inf."""
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else {"infinite": math.copysign(1, value)}
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    return printable(value) if isinstance(value, str) else value
