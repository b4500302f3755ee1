"""A prompt's sentences. A real prompt has whole paragraphs on one line, and a fault is seldom that long."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pytest_promptspec.fix.patch import Edits
from pytest_promptspec.prompts.prose import Edit, ProseLine
from pytest_promptspec.text import bullet, sentences


@dataclass(frozen=True)
class Sentence:
    line: ProseLine
    start: int
    text: str
    """Without the line's bullet, and with the white space after it."""

    @property
    def is_whole_line(self) -> bool:
        return self.line.text == bullet(self.line.text) + self.text


def sentences_of(lines: Iterable[ProseLine]) -> list[Sentence]:
    """A line with a placeholder stays whole, since an edit must keep that."""
    found = []
    for line in (line for line in lines if line.has_words and "{{include" not in line.text):
        start = len(bullet(line.text))
        for text in [line.text[start:]] if line.placeholders else sentences(line.text[start:]):
            found.append(Sentence(line, start, text))
            start += len(text)
    return found


def rewritten(changes: Mapping[Sentence, str]) -> Edits:
    """The edits that give each sentence its new text. No text deletes it."""
    texts = {each.line: each.line.text for each in changes}
    for old in sorted(changes, key=lambda each: -each.start):
        text, new = texts[old.line], changes[old].strip()
        space = old.text[len(old.text.rstrip()) :] if new else ""
        texts[old.line] = text[: old.start] + new + space + text[old.start + len(old.text) :]
    return tuple(
        Edit.delete(line) if text == bullet(line.text) else Edit.replace(line, text.rstrip())
        for line, text in texts.items()
    )


def without(deleted: Iterable[Sentence]) -> Edits:
    return rewritten(dict.fromkeys(deleted, ""))
