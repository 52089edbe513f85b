"""Measuring, wrapping and escaping the text of plots. Widths are in points."""

import warnings
from functools import lru_cache

from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

_ZERO_WIDTH_SPACE = "\u200b"


def escape_text(text: str) -> str:
    """Return ``text`` so that Matplotlib neither parses it as mathematics nor hides it from a legend."""
    escaped = text.replace("$", r"\$")
    return _ZERO_WIDTH_SPACE + escaped if escaped.startswith("_") else escaped


def unescape_text(text: str) -> str:
    return text.removeprefix(_ZERO_WIDTH_SPACE).replace(r"\$", "$")


def measure_width(text: str, font: FontProperties) -> float:
    """Return the width of the longest line of ``text``, which is not escaped."""
    return max(_measure_line(line, font.copy()) for line in text.split("\n"))


@lru_cache(maxsize=4096)
def _measure_line(line: str, font: FontProperties) -> float:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # drawing reports any missing glyph
        return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0]


def wrap_text(text: str, font: FontProperties, width: float, *, break_words: bool = True) -> str:
    """Insert line breaks at spaces and, if ``break_words``, inside any word that is wider than ``width``."""
    lines: list[str] = []
    for word in text.split():
        if lines and measure_width(f"{lines[-1]} {word}", font) <= width:
            lines[-1] += f" {word}"
        elif not break_words or measure_width(word, font) <= width:
            lines.append(word)
        else:
            lines.append(word[0])
            for character in word[1:]:
                if measure_width(lines[-1] + character, font) <= width:
                    lines[-1] += character
                else:
                    lines.append(character)
    return "\n".join(lines)


def format_label(text: str, font: FontProperties, width: float) -> str:
    """Return ``text`` escaped, and wrapped into the fewest lines that fit ``width``, of about equal length."""
    wrapped = wrap_text(text, font, width)
    candidates = [wrap_text(text, font, fraction * width, break_words=False) for fraction in (0.6, 0.7, 0.8, 0.9)]
    fitting = [candidate for candidate in candidates if measure_width(candidate, font) <= width]
    return escape_text(min([*fitting, wrapped], key=lambda candidate: candidate.count("\n")))


def truncate_start(text: str, font: FontProperties, width: float) -> str:
    """Replace the start of ``text`` with an ellipsis if it is wider than ``width``."""
    candidates = (f"…{text[start:]}" if start else text for start in range(len(text)))
    return next((candidate for candidate in candidates if measure_width(candidate, font) <= width), "…")
