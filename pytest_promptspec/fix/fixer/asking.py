"""Asks the fixer model for edits. Its reply is data: it can name only a line that may be edited."""

import re
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from pytest_promptspec.drafting.inputs import TEXT
from pytest_promptspec.errors import SampleError, quoted
from pytest_promptspec.fix.fixer import small
from pytest_promptspec.fix.fixer.brief import Brief, Proposal, label_of, or_flaw
from pytest_promptspec.prompts.prose import Edit
from pytest_promptspec.targets.calling.ask import (
    FIXER,
    PromptFiles,
    ask,
    json_format,
    object_in,
    object_schema,
)
from pytest_promptspec.targets.calling.budget import guessed_tokens
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.model import Model
from pytest_promptspec.targets.reply import Reply

_ROUNDS_A_TURN = 3
_USUAL_CONTEXT = 128_000
_FILLED = 0.7  # The rest is for the instructions, the answer, and a wrong guess at the tokens.
_PROMPTS = PromptFiles(__file__)


class _Edit(BaseModel):
    action: Literal["replace", "delete", "insert_after"]
    file: str
    line: Annotated[str, BeforeValidator(str)]
    text: str = ""


class _Answer(BaseModel):
    diagnosis: str = ""
    edits: list[_Edit]
    reason: str = ""


class Fixer:
    def __init__(self, caller: Caller, model: Model) -> None:
        self._caller, self._model = caller, model
        self._tokens = int((model.settings.context or _USUAL_CONTEXT) * _FILLED)
        self.is_small = model.settings.is_small
        self.rounds_a_turn = small.ROUNDS_A_TURN if self.is_small else _ROUNDS_A_TURN
        """Then another case leads, another cause has its turn, and a cure with a shortfall is taken."""

    async def propose(self, brief: Brief) -> list[Proposal]:
        """The proposals of one call, best first. What is no patch comes back with its flaw."""
        if self._model.settings.todo:  # An undo or a deletion needs no fixer, so the search goes on.
            return [Proposal(flaw=self._model.settings.todo)]
        if self.is_small:
            return await small.propose(self._caller, self._model, brief)
        return await or_flaw(self._proposals(brief))

    async def _proposals(self, brief: Brief) -> list[Proposal]:
        return [_read(await self._ask(brief), brief)]

    async def _ask(self, brief: Brief) -> Reply:
        action = {"type": "string", "enum": ["replace", "delete", "insert_after"]}
        edits = {"type": "array", "items": object_schema(action=action, file=TEXT, line=TEXT, text=TEXT)}
        text, shape = brief.text(self._tokens), json_format(diagnosis=TEXT, edits=edits, reason=TEXT)
        messages = _PROMPTS.messages("fixer", text)
        try:
            return await ask(
                self._caller,
                self._model,
                messages,
                shape,
                lambda reply: reply,
                role=FIXER,
                sample=brief.attempt,
            )
        except SampleError:  # Its context may be smaller than was assumed, and servers word that differently.
            self._tokens = min(self._tokens, max(guessed_tokens(text) // 2, 2000))
            raise


def _read(reply: Reply, brief: Brief) -> Proposal:
    if reply.defects:
        return Proposal(flaw=f"the fixer's reply was {reply.defects[0]}")
    if (answer := object_in(reply, _Answer)) is None:
        return Proposal(flaw=f"the fixer's reply is not a proposal: {quoted(reply.text, 80)}")
    reason = " ".join((answer.reason or answer.diagnosis).split())[:400]
    lines = {(brief.library.file_of(line.name), label_of(line)): line for line in brief.editable}
    edits: list[Edit] = []
    for each in answer.edits:
        if (line := lines.get((each.file, each.line))) is None:
            flaw = f"it names {quoted(f'{each.file}:{each.line}', 80)}, which is no line that may be edited"
            return Proposal(reason=reason, flaw=flaw)
        texts = each.text.rstrip().split("\n") if each.text.strip() and each.action != "delete" else []
        if not line.text.startswith(" "):  # The space after a line's number is no indentation.
            texts = [re.sub(r"^ (?=\S)", "", text) for text in texts]
        if each.action != "insert_after":
            edits.append(Edit.replace(line, texts.pop(0)) if texts else Edit.delete(line))
        edits += [Edit.insert_after(line, text) for text in texts]
    changes = tuple(edit for edit in edits if edit.new != edit.old)
    return Proposal(changes, reason, "" if changes else "it proposed no edit")
