"""The tasks, and each as a project. The reported ones were fixed before any was run."""

import csv
import json
import random
from dataclasses import dataclass

FACET = "instructions/task"
ROWS = 250
"""Of a task: 25% to learn from, 35% to choose on, and 40% that neither tool sees."""
FRESH_ROWS = 15
"""Of each intent, at most. Where the data has more rows, both tools are measured on these others."""
GEPA_CALLS = 800
FIX_CALLS = 450
"""Of these, 200 are kept for the unseen rows. The rest and the test run's 150 are half of GEPA's calls."""

_SETTINGS = """\
[tool.promptspec]
model = "assistant"
fixer = "writer"
fix_calls = CALLS

[tool.promptspec.models.assistant]
name = "any"
base_url = "URL"
concurrency = 12
params = { temperature = 0, max_tokens = 24, stop = ["\\n"] }

[tool.promptspec.models.writer]
name = "any"
base_url = "URL"
concurrency = 12
small = SMALL
"""
_SUITE = "prompt: {instruction: task}\ndataset: {file: rows.json, require: {accuracy: 1}}\n"


@dataclass(frozen=True)
class Intents:
    """Ten of banking77, in the file's order."""

    first: int
    source = "banking77"

    def read(self, file):
        with file.open(encoding="utf-8", newline="") as lines:
            every = [(each["text"], each["category"]) for each in csv.DictReader(lines)]
        intents = list(dict.fromkeys(intent for _, intent in every))[self.first - 1 :][:10]
        lots, own = random.Random(0), [[row for row in every if row[1] == each] for each in intents]
        rows = [row for some in own for row in lots.sample(some, ROWS // len(intents))]
        left = ([row for row in some if row not in rows] for some in own)
        fresh = [row for some in left for row in lots.sample(some, min(len(some), FRESH_ROWS))]
        prompt = "Classify a bank customer's message. Reply with one intent alone."
        return f"{prompt}\nIntents: {', '.join(intents)}.\n", rows, fresh


@dataclass(frozen=True)
class Puzzles:
    """All the rows of a task of BIG-Bench Hard."""

    name: str
    form: str
    source = "bbh"

    def read(self, folder):
        examples = json.loads((folder / f"{self.name}.json").read_bytes())["examples"]
        rows = [(each["input"], each["target"]) for each in examples]
        return f"Answer the question. Reply with {self.form}.\n", rows, []


_LETTER = "the option's letter alone, such as (A)"
REPORTED = {
    "intents-11-20": Intents(11),
    "sports_understanding": Puzzles("sports_understanding", "yes or no alone"),
    "hyperbaton": Puzzles("hyperbaton", _LETTER),
}
DEVELOPMENT = {
    "intents-1-10": Intents(1),
    "intents-21-30": Intents(21),
    "boolean_expressions": Puzzles("boolean_expressions", "True or False alone"),
    "navigate": Puzzles("navigate", "Yes or No alone"),
    "snarks": Puzzles("snarks", _LETTER),
    "object_counting": Puzzles("object_counting", "the number alone"),
}


def write_project(root, prompt, rows, url, small):
    settings = _SETTINGS.replace("SMALL", json.dumps(small)).replace("CALLS", str(FIX_CALLS))
    files = {
        "pyproject.toml": settings.replace("URL", url),
        f"facets/{FACET}.md": prompt,
        "suites/task.yaml": _SUITE,
        "suites/rows.json": json.dumps([{"input": text, "expected": answer} for text, answer in rows]),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
