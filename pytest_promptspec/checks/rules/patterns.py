"""Regular expressions, which cannot backtrack without end."""

import functools
from typing import Annotated, Literal, Self

import regex
from pydantic import AfterValidator, ValidationInfo, model_validator

from pytest_promptspec.checks.check import Check, Subject, in_quotes
from pytest_promptspec.checks.rules.javascript_patterns import code_units, translated
from pytest_promptspec.checks.rules.pattern_texts import texts_of
from pytest_promptspec.checks.scope import scope_of
from pytest_promptspec.checks.verdict import Verdict
from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.files.fields import Text
from pytest_promptspec.prompts.template import render
from pytest_promptspec.runtime.user_code import in_thread
from pytest_promptspec.text import as_typed

MOST_SECONDS = 2
_AT_ONCE_SECONDS = 0.02
_LOOKS_AROUND = regex.compile(r"(?<!\[)\^|\$|\\[AZzBbGmM]|\(\?<?[=!(]")
_BETWEEN_SLASHES = regex.compile(r"/.+/[gimsu]{1,4}|/.*[\\|\[^].*/")


@functools.lru_cache(maxsize=20_000)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError for a pattern that is not valid."""
    try:
        return regex.compile(pattern)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a valid regular expression: {error}.") from None


def search(
    pattern: str, text: str, seconds: float = MOST_SECONDS, shown: str = ""
) -> "regex.Match[str] | None":
    """`shown` is the pattern as the user wrote it, if that is another."""
    try:
        return compiled(pattern).search(text, timeout=seconds, concurrent=seconds > _AT_ONCE_SECONDS)
    except (TimeoutError, MemoryError):
        advice = "It backtracks too much: avoid a repeat inside a repeat, such as (a+)+."
        problem = f"the pattern {quoted(shown or pattern, 60)} ran for over {seconds:g} s."
        raise SampleError(f"{problem} {advice}") from None


def _filled(text: str, info: ValidationInfo) -> str:
    scope = scope_of(info)
    pattern = render(scope.text(text), scope.vars, regex.escape)
    if not pattern:
        raise ValueError("is empty, and an empty pattern matches every reply.")
    if "\b" in pattern:
        raise ValueError("holds a backspace, which is what \\b means in double quotes. Use single quotes.")
    return pattern


def _valid(pattern: str) -> str:
    compiled(pattern)
    return pattern


Pattern = Annotated[Text, AfterValidator(_filled), AfterValidator(_valid)]


class Regex(Check):
    """The pattern matches somewhere in the reply."""

    is_rule = matches_words = True

    value: Annotated[Text, AfterValidator(_filled)]
    syntax: Literal["python", "javascript"] = "python"

    @model_validator(mode="after")
    def _can_pass_and_fail(self) -> Self:
        try:
            _inspect(self.value, self.syntax, self.negated)
        except ValueError as error:
            raise ValueError(f'"value" {error}') from None
        return self

    @property
    def texts(self) -> tuple[str, ...]:
        """What it looks for, in words."""
        return texts_of(self.value)

    @property
    def expected_texts(self) -> tuple[str, ...]:
        return () if self.negated else self.texts

    @property
    def demand(self) -> str:
        return f"match the pattern {in_quotes(self.value)}"

    async def evaluate(self, subject: Subject) -> Verdict:
        verdict = await self._search(subject.output)
        if self.negated and not verdict.passed and (typed := as_typed(subject.output)) != subject.output:
            return await self._search(typed)
        return verdict

    async def _search(self, output: str) -> Verdict:
        pattern = _in_our_syntax(self.value, self.syntax)
        text = output if self.syntax == "python" else code_units(output)
        try:
            match = search(pattern, text, _AT_ONCE_SECONDS)
        except SampleError:  # A slow search must not hold up the calls in flight.
            match = await in_thread(search, pattern, text, shown=self.value)
        if match is None:
            return Verdict(False)
        found = match[0][:200].encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return Verdict(True, f"it matched {quoted(found, 60)}")


@functools.lru_cache(maxsize=20_000)
def _in_our_syntax(pattern: str, syntax: str) -> str:
    return pattern if syntax == "python" else translated(pattern)


@functools.lru_cache(maxsize=20_000)
def _inspect(pattern: str, syntax: str, negated: bool) -> None:
    ours = _in_our_syntax(pattern, syntax)
    if compiled(ours).match("") and not _LOOKS_AROUND.search(ours):
        raise ValueError("matches empty text, and so every reply. Look for a stray | or *, or add ^ and $.")
    if negated and _BETWEEN_SLASHES.fullmatch(pattern):
        advice = "Leave them out, and write (?i) for the flag i. To look for a slash, start with [/]."
        raise ValueError(f"is between slashes, which would be looked for too. {advice}")
