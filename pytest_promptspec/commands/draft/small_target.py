"""What differs when the model under test is small: it is slow to write, and it wavers."""

from collections.abc import Sequence
from dataclasses import replace

from pytest_promptspec.engine.results import Sample
from pytest_promptspec.suites.case import Case
from pytest_promptspec.targets.calling.budget import CAP_NAMES
from pytest_promptspec.targets.model import Model
from pytest_promptspec.text import words

_MOST_SAMPLES = 15
_CHEAP_WORDS = 200


def wants_more_samples(case: Case, drawn: Sequence[Sample]) -> bool:
    """Six samples can miss that it wavers. More cost little while its replies are short."""
    written = sum(len(words(each.reply.text)) for each in drawn if each.reply)
    is_cheap = not case.judges and written < _CHEAP_WORDS and len(drawn) < _MOST_SAMPLES
    return case.model.settings.is_small and is_cheap


class ReplyCaps:
    """Without its line, a small model may write for minutes. It is stopped well past the case's limit."""

    def __init__(self) -> None:
        self._models: dict[tuple[Model, int], Model] = {}

    def capped(self, case: Case, most_words: int | None) -> Case:
        model = case.model
        if most_words is None or not (model.settings.is_small and model.settings.is_bare_model):
            return case
        # In steps, since each cap is a model of its own to the engine.
        cap, params = 32 * (most_words // 20 + 1), model.settings.params
        name = next((each for each in CAP_NAMES if each in params), CAP_NAMES[0])
        if params.get(name) and params[name] <= cap:
            return case
        capped = replace(model, settings=model.settings.model_copy(update={"params": params | {name: cap}}))
        return replace(case, model=self._models.setdefault((model, cap), capped))
