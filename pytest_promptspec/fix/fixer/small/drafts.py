"""A patch's neighbours, as far as a small model can write and check them."""

from collections.abc import Sequence

from pytest_promptspec.drafting.inputs import TEXT
from pytest_promptspec.errors import SampleError
from pytest_promptspec.fix.fixer.small.asking import Asker, cut
from pytest_promptspec.fix.sentences import Sentence
from pytest_promptspec.targets.calling.ask import all_of
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.model import Model

NEIGHBOURS = 2
"""Of each kind. Its further rewordings repeat the first."""


async def near_misses(caller: Caller, model: Model, nearest: Sequence[Sentence]) -> list[str]:
    """Asked for a near miss, it rewords the input. So it writes what another line of the prompt answers."""
    asker = Asker(caller, model)
    asked = (asker("other", f"Line: {each.text.strip()}", message=TEXT) for each in nearest[:NEIGHBOURS])
    return [answer.text("message") for answer in await all_of(asked)]


async def is_same_need(caller: Caller, judge: Model, message: str, drafted: str) -> bool | None:
    """Shown the behaviour too, it says no to most rewordings."""
    choice = {"type": "string", "enum": ["yes", "no"]}
    try:
        answer = await Asker(caller, judge, 0)("same", f"{cut(message)}\n{cut(drafted)}", same=choice)
    except SampleError:
        return None
    return {"yes": True, "no": False}.get(answer.text("same"))
