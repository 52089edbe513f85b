"""Numbers that stand for a missing value, such as -99.99 or 9999999, recognised by their digits and their distance."""

import re

import numpy as np

_LONG_CODE = re.compile(r"-?9{4,}[6-8]?(?:\.9+)?|-(?:9{2,}[6-8]?(?:\.9+)?|([4-8])\1{2,}|32768|9\.99+)")
_ROUND_CODE = re.compile(r"9{2,3}[6-8]?\.9+|99[6-9]|999[6-8]")  # these are also prices
_SHORT_CODE = re.compile(r"9[6-9]|-(?:9[6-8]|([4-8])\1)")
_MAX_CODES_PER_SIDE = 3
# Gaps are measured in ranges of the other values.
_MIN_REPEATED_GAP, _MIN_NEGATIVE_GAP, _MIN_POSITIVE_GAP, _MIN_UNKNOWN_GAP = 0.15, 0.25, 2, 1000
_MIN_REPEAT_COUNT, _MIN_OTHER_COUNT = 3, 10


def _format_value(value: float) -> str:
    """float32 holds -99.99 to seven digits only."""
    return f"{value:.15g}" if value % 1 == 0 else f"{value:.7g}"


def is_long_code(value: float) -> bool:
    """Whether a measurement would hardly ever have these digits."""
    return bool(_LONG_CODE.fullmatch(_format_value(value)))


def _is_code_like(value: float) -> bool:
    return any(pattern.fullmatch(_format_value(value)) for pattern in (_LONG_CODE, _ROUND_CODE, _SHORT_CODE))


def _get_min_gap(value: float, count: int, others: np.ndarray) -> float:
    if _SHORT_CODE.fullmatch(_format_value(value)):
        return _MIN_POSITIVE_GAP
    if count >= _MIN_REPEAT_COUNT and len(others) >= _MIN_OTHER_COUNT:
        are_prices = np.mean([_format_value(other).endswith(("9", ".95")) for other in others[-20:]]) > 0.5
        if not are_prices:
            return _MIN_REPEATED_GAP
    return _MIN_NEGATIVE_GAP if value < 0 else _MIN_POSITIVE_GAP


def _measure_gap(value: float, others: np.ndarray) -> float:
    return max(others[0] - value, value - others[-1]) / (others[-1] - others[0]) if len(others) > 1 else 0


def find_missing_codes(numbers: np.ndarray) -> list[float]:
    """Return the extreme values that look like codes and lie apart from the rest, and any that is absurdly far.

    >>> find_missing_codes(np.array([-99.99, -2, 0, 1.5, 9999999])), find_missing_codes(np.array([1, 7, 30, 730]))
    ([-99.99, 9999999.0], [])
    """
    values, counts = np.unique(numbers[np.isfinite(numbers)].astype(float), return_counts=True)
    ends = {*range(len(values))[:_MAX_CODES_PER_SIDE], *range(len(values))[-_MAX_CODES_PER_SIDE:]}
    candidates = sorted(index for index in ends if _is_code_like(values[index]))
    while candidates:  # a rejected candidate is an ordinary value, and widens the range for the others
        others = np.delete(values, candidates)
        accepted = [
            i for i in candidates if _measure_gap(values[i], others) > _get_min_gap(values[i], counts[i], others)
        ]
        if accepted == candidates:
            break
        candidates = accepted
    others = np.delete(values, candidates)
    extremes = [(others[0], others[1:]), (others[-1], others[:-1])] if len(others) > 2 else []
    unknown = [value for value, rest in extremes if _measure_gap(value, rest) > _MIN_UNKNOWN_GAP]
    return sorted(map(float, [*values[candidates], *unknown]))


def format_codes(codes: list[float]) -> str:
    return ", ".join(map(_format_value, codes))
