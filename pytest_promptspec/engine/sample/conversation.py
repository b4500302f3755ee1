"""The calls of one sample, with its turns, tools and workspace, and the messages that they leave."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_promptspec.checks.check import Subject
from pytest_promptspec.errors import SampleError
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prompt import Message
from pytest_promptspec.runtime.user_code import in_thread
from pytest_promptspec.suites.case import Case, user_message
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.notices import refuse_notice
from pytest_promptspec.targets.reply import CaseName, Reply, Request, total_of
from pytest_promptspec.targets.series import ORDINARY, Series

if TYPE_CHECKING:
    from pytest_promptspec.workspace import Workspace


class Conversation:
    def __init__(
        self, case: Case, library: Library, number: int, caller: Caller, series: Series = ORDINARY
    ) -> None:
        self.case, self.number, self.series = case, number, series
        self.library, self.caller = library, caller
        self.workspace: Workspace | None = None
        self.said: list[Message] = case.conversation
        """Every message after the prompt."""
        self.turns: list[Subject] = []
        """One for each reply to the user."""
        self.steps: list[list[Reply]] = []
        """The calls to the target that each was made of."""
        self.calls = 0
        """Those that the target has answered."""
        self.out_of_steps = False
        self._session = str(uuid.uuid4())

    async def next_turn(self) -> Subject | None:
        """The user speaks and the target replies; None when the user has no more to say."""
        if self.case.workspace and not self.workspace:
            from pytest_promptspec.workspace import Workspace

            self.workspace = await in_thread(Workspace, self.case.workspace.of(self.library))
        if self.case.prompt_is_code:
            from pytest_promptspec.engine.built_prompts import build_prompt

            await build_prompt(self.case, self.library, self.caller.context)
        if not await self._user_speaks():
            return None
        opening = request = self._request()
        steps: list[Reply] = []
        while True:
            steps.append(await self._step(request))
            before = list(self.said)
            self.said.append(_assistant_message(steps[-1]))
            if not await self._answer_calls(steps[-1], is_last=len(steps) == self.case.max_steps):
                break
            request = self._request()
        reply = _joined(steps, steps[-1].text)
        if self.case.context and not (reply.context or reply.retrieved_nothing):
            reply = replace(reply, context=self.case.context)
        self.steps.append(steps)
        self.turns.append(Subject(reply, self.caller, self.case.judge, before, opening, self.case.ideal))
        return self.turns[-1]

    async def close(self) -> None:
        if self.workspace:
            await in_thread(self.workspace.remove)

    @property
    def whole(self) -> Subject:
        """All the replies as one."""
        if len(self.turns) == 1:
            return self.turns[0]
        replies = [each.reply for each in self.turns]
        text = "\n\n".join(each.text for each in replies if each.text)
        return replace(self.turns[-1], reply=_joined(replies, text))

    def texts(self, number: int | None) -> list[str]:
        """Each thing that the target said in that turn, or in any, be it beside a tool call."""
        turns = self.steps if number is None else [self.steps[number - 1]]
        return [step.text for steps in turns for step in steps if step.text.strip()]

    async def _user_speaks(self) -> bool:
        done, user = len(self.turns), self.case.user
        if done >= self.case.most_turns:
            return False
        if not done and (not user or (self.said and self.said[-1]["role"] == "user")):
            return True
        if 0 < done <= len(self.case.turns):
            message = self.case.turns[done - 1]
        else:
            from pytest_promptspec.engine.sample.simulated_user import next_message

            assert user
            if (text := await next_message(user, self.said, self.number, self.series, self.caller)) is None:
                return False
            message = user_message(text)
        # An endpoint refuses a conversation in which a call has no result.
        pending = self.said[-1].get("tool_calls", ()) if done else ()
        self.said += [*(_tool_message(each["id"], "ok") for each in pending), message]
        return True

    def _request(self) -> Request:
        case = self.case
        if case.conversation or case.user:
            messages = case.prompt(self.library).messages(None, case.vars, messages=self.said)
        else:  # The prompt was itself the user's message, and stays so.
            messages = [*case.request(self.library).messages, *self.said]
        return Request(
            messages,
            self.number,
            tools=[each.declaration for each in case.tools],
            vars=case.vars,
            library=self.library,
            workspace=self.workspace,
            session=self._session,
            series=self.series,
            case=CaseName(case.suite, case.name, case.tags),
        )

    async def _step(self, request: Request) -> Reply:
        settings = self.case.model.settings
        edits = self.workspace if settings.works_in_workspace else None
        may_be_stored = edits and not settings.is_recorded  # A recorded program always runs.

        def accept(reply: Reply) -> None:
            expected = (text for each in self.case.assertions for text in each.check.expected_texts)
            refuse_notice(reply, request, expected)
            if may_be_stored and reply.replayed and reply.workspace_changes is None:
                raise SampleError("its changes to the workspace were not stored.")

        reply = await self.caller.call(self.case.model, request, accept)
        self.calls += 1
        if edits:
            if reply.replayed and may_be_stored:
                await in_thread(edits.restore, reply.workspace_changes or {})
            await in_thread(edits.look)
        if all(each.id for each in reply.tool_calls):
            return reply
        calls = [
            each if each.id else replace(each, id=f"call{self.calls:03}{index:02}")
            for index, each in enumerate(reply.tool_calls)
        ]
        return replace(reply, tool_calls=tuple(calls))

    async def _answer_calls(self, reply: Reply, is_last: bool) -> bool:
        if not self.case.tools:
            return False
        from pytest_promptspec.engine.sample.tool_calls import awaits_results, result_of

        if not awaits_results(reply, self.case):
            return False
        if is_last:
            self.out_of_steps = True
            return False
        request = self._request()
        for call in reply.tool_calls:  # In order, since one may read what another wrote.
            self.said.append(_tool_message(call.id, await result_of(call, self.case, request)))
        if self.workspace:
            await in_thread(self.workspace.look)
        return True

    @property
    def transcript(self) -> tuple[Message, ...]:
        return tuple(_shown(each, self.case) for each in self.said)


def _shown(message: Message, case: Case) -> Message:
    """Without an attachment's data or a provider's own fields."""
    shown: Message = {
        key: message[key] for key in ("role", "content", "tool_calls", "tool_call_id") if key in message
    }
    if isinstance(parts := shown.get("content"), list):
        shown["content"] = [
            {"type": "text", "text": each.get("text") or f"[{case.name_of(each)}]"} for each in parts
        ]
    return shown


def _joined(replies: Sequence[Reply], text: str) -> Reply:
    """Several replies as one, which ended as the last did."""
    if len(replies) == 1 and not replies[0].send_back and replies[0].workspace_changes is None:
        return replies[0]

    return replace(
        replies[-1],
        text=text,
        reasoning="\n\n".join(each.reasoning for each in replies if each.reasoning),
        refusal=next((each.refusal for each in replies if each.refusal), ""),
        tool_calls=tuple(call for each in replies for call in each.tool_calls),
        context=tuple(dict.fromkeys(passage for each in replies for passage in each.context)),
        inner_calls=tuple(call for each in replies for call in each.inner_calls),
        send_back={},
        workspace_changes=None,
        replayed=all(each.replayed for each in replies),
        **{name: total_of(replies, name) for name in ("input_tokens", "output_tokens", "cost", "latency_ms")},
    )


def _assistant_message(reply: Reply) -> Message:
    calls = [
        {
            "id": each.id,
            "type": "function",
            "function": {"name": each.name, "arguments": _spelled(each.arguments)},
        }
        for each in reply.tool_calls
    ]
    message = {"role": "assistant", "content": reply.text or (None if calls else reply.refusal)}
    return {**message, **({"tool_calls": calls} if calls else {}), **reply.send_back}


def _spelled(arguments: Any) -> str:
    """Always an object: a server that parses the history refuses a botched call's own text."""
    return json.dumps(
        arguments if isinstance(arguments, dict) else {"text": arguments}, ensure_ascii=False, default=str
    )


def _tool_message(call_id: str, result: str) -> Message:
    return {"role": "tool", "tool_call_id": call_id, "content": result}
