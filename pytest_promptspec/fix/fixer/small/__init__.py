"""All that a small fixer needs, and no other gets.

It cannot find the faulty line in a prompt, keep count of lines, or pick a file. So the prompt is read for it
(reading.py), it is given one narrow job at a time (moves.py), and its words are put in place (placing.py).
"""

from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from itertools import chain, cycle, islice

from pytest_promptspec.fix.fixer.brief import Brief, Proposal, or_flaw
from pytest_promptspec.fix.fixer.small.asking import Asker
from pytest_promptspec.fix.fixer.small.moves import Moves
from pytest_promptspec.fix.fixer.small.reading import Item, Reading
from pytest_promptspec.targets.calling.caller import Caller
from pytest_promptspec.targets.model import Model

ROUNDS_A_TURN = 8
"""About one of each move."""
LIKELIEST = 4
"""The sentences that are taken out one by one before it is asked, in a long prompt."""

Move = Callable[[], Awaitable[list[Proposal]]]


async def propose(caller: Caller, model: Model, brief: Brief) -> list[Proposal]:
    """Attempts take the moves in turn. The last attempt's patch is mended too, if it nearly held."""
    read, asker = Reading(brief), Asker(caller, model, sample=brief.attempt, hint=brief.hint)
    moves, bolder = Moves(asker, read), Moves(asker.bolder, read)
    plan = chain(_plan(moves, bolder, read), cycle(_plan(bolder, bolder, read)))
    planned = next(islice(plan, brief.attempt - 1, None))
    near = [each for each in brief.lessons if each.cured_at == brief.attempt - 1]
    mending: list[Move] = [partial(moves.mend, each) for each in near[-1:]]
    return [proposal for move in (*mending, planned) for proposal in await or_flaw(move())]


def _plan(moves: Moves, bolder: Moves, read: Reading) -> Iterator[Move]:
    """Likeliest first. What changes a line that may be true comes after what only adds to the prompt."""
    supplies = list(_supplies(moves, read))
    suspect = read.suspect
    corrections: list[Move] = []
    if suspect:
        narrow = partial(moves.narrow, suspect)
        corrections += [narrow, partial(moves.both, narrow, supplies[0])] if read.wanted else [narrow]
    if read.wrong_figures_on_subject:
        yield partial(moves.exchange, read.wrong_figures_on_subject)
    if suspect and read.relying_on(suspect) and (read.is_guilty(suspect) or read.is_on_subject(suspect)):
        yield from corrections
        corrections = []
    elif suspect and read.is_guilty(suspect):
        # Without a wrong fact the model may guess the right one, which is no repair.
        alike = list(dict.fromkeys([*read.brief.guilty, *read.misleading]))
        yield partial(moves.delete, alike) if read.is_in_the_prompt else partial(moves.correct, [suspect])
    elif len(read.misleading) > 1 and not read.is_new:
        yield partial(moves.delete, read.misleading)
    if read.is_about_form:
        yield from (partial(moves.correct, [each]) for each in read.on_the_field[:-3:-1])
        yield partial(moves.correct, read.likeliest)
    yield from supplies
    if read.misleading and read.wanted:
        yield partial(moves.both, partial(moves.delete, read.misleading), supplies[0])
    if read.wanted and not read.is_about_form:
        yield from list(_supplies(bolder, read))[:2]
    if read.likeliest:
        yield partial(moves.correct, read.likeliest)
    if suspect:
        yield partial(moves.correct, [suspect])
    yield from corrections
    yield from (partial(moves.exchange, [each]) for each in read.wrong_figures[:2])


def _supplies(moves: Moves, read: Reading) -> Iterator[Move]:
    """The ways to give the prompt what it lacks."""
    if read.holder:
        yield partial(moves.widen, read.holder)
        if item := Item.of(read.holder):
            yield partial(moves.extend, read.holder, item)
    elif read.sibling:
        yield partial(moves.item, *read.sibling)
    if read.wants_a_fact:
        yield moves.fact
    yield moves.rule
