"""A threshold as people read it, and pass it back in."""

import math

from ..core.keys import codec_for

DIGITS_OF_A_FLOAT32 = 9


def shortest(threshold: float | None, score_type: str | None) -> str:
    """The fewest digits that round to the same score, and so give the same counts.

    Without the scores' type, that is every digit.
    """
    if threshold is None:
        return "-"
    if score_type in ("float32", "float16", "bfloat16") and math.isfinite(threshold):
        cutoff = codec_for(score_type).cutoff
        rounded = (float(f"{threshold:.{digits}e}") for digits in range(DIGITS_OF_A_FLOAT32))
        wanted = cutoff(threshold)
        threshold = next((each for each in rounded if cutoff(each) == wanted), threshold)
    return repr(threshold).removesuffix(".0")
