"""A patch's neighbours, as far as a small model can write and check them."""

from collections.abc import Sequence
from contextlib import suppress

from pytest_promptspec.drafting.inputs import TEXT, distinct, list_of_texts
from pytest_promptspec.errors import SampleError
from pytest_promptspec.fix.fixer.small.asking import YES_OR_NO, Asker, cut
from pytest_promptspec.fix.sentences import Sentence
from pytest_promptspec.targets.calling.ask import paragraphs

_REWORDINGS = 2  # Further ones repeat the first.
_NEAR_MISSES = 3
MOST_CALLS = 2 + 2 * _REWORDINGS + 3 * _NEAR_MISSES
"""To draft them and check them."""


async def neighbours(
    ask: Asker, message: str, spared: Sequence[Sentence]
) -> tuple[list[str], dict[str, Sentence]]:
    """Rewordings, and near misses with their lines.

    Asked for a near miss, it rewords the message. So it writes what another line of the prompt answers.
    """
    language, rewordings, misses = "", list[str](), dict[str, Sentence]()
    with suppress(SampleError):
        language = await ask.order_to_write_like(message)
        shape = list_of_texts(_REWORDINGS, _REWORDINGS)
        rewordings = (await ask("reword", paragraphs(cut(message), language), rewordings=shape)).texts(
            "rewordings"
        )
    for line in spared[:_NEAR_MISSES]:
        with suppress(SampleError):
            shown = paragraphs(f"Line: {line.text.strip()}", language)
            misses[(await ask("other", shown, subject=TEXT, answer=TEXT, message=TEXT)).text("message")] = (
                line
            )
    return distinct(rewordings, message), {text: misses[text] for text in distinct(misses, message)}


async def is_same_need(ask: Asker, message: str, drafted: str) -> bool | None:
    """Shown the behaviour too, it says no to most rewordings."""
    try:
        answer = await ask("same", f"{cut(message)}\n{cut(drafted)}", same=YES_OR_NO)
    except SampleError:
        return None
    return {"yes": True, "no": False}.get(answer.text("same"))
