import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_promptspec.checks.rules.pattern_texts import texts_of


@pytest.mark.parametrize(
    ("pattern", "texts"),
    [
        (r"(?<![\d.,])60(?!\d)", ("60",)),
        (r"(?i)^\W*tr[aá]fico\W*$", ("trafico",)),
        (r"\b(7|seven)\b", ("7", "seven")),
        (r"^team:\s*security\b", ("team: security",)),
        (r"\$?16(\.00)?", ("$16",)),
        (r"\d{4}-[0-9]{2}", ("####-##",)),
        (r"stop.*riding", ("stop … riding",)),
        (r"\w+", ()),
        (r"\p{L}", ()),
    ],
)
def test_a_pattern_reads_as_its_words(pattern, texts):
    assert texts_of(pattern) == texts


@given(st.lists(st.text("abc$.(é1", min_size=2, max_size=6), min_size=1, max_size=3))
def test_each_text_of_a_choice_of_words_matches_it(choices):
    pattern = "|".join(map(re.escape, choices))
    assert texts_of(pattern)
    assert set(texts_of(pattern)) <= set(choices)


def test_choices_in_a_row_do_not_multiply_without_end():
    assert len(texts_of("(ab|cd|ef)" * 200)) == 4
