"""How many of a case's samples must pass."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from pytest_promptspec.errors import quoted
from pytest_promptspec.files.data import as_text

_SPELLING = re.compile(r"\d{1,9}/0*[1-9]\d{0,8}|\d{0,3}\.?\d{1,20}%?")


@dataclass(frozen=True, slots=True)
class PassRate:
    rate: Fraction = Fraction(1)
    rounded: bool = False
    """A decimal is compared with the rate rounded to two places, so that 0.67 accepts two of three."""

    @classmethod
    def parse(cls, value: Any) -> "PassRate":
        text = as_text(value).replace(" ", "").replace(",", ".")
        if _SPELLING.fullmatch(text):
            rate = Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
            if 0 < rate <= 1:
                return cls(rate, rounded="/" not in text and rate < 1)
        raise ValueError(
            f"must be above 0 and at most 1, such as 2/3, 0.9 or 90%, not {quoted(as_text(value))}."
        )

    def needed(self, samples: int) -> int:
        """The fewest passes that make a case green; never none."""
        least = (math.ceil(self.rate * 100) - Fraction(1, 2)) / 100 if self.rounded else self.rate
        return max(math.ceil(least * samples), 1)
