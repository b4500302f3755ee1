"""Drafts a suite for each prompt, then counts the later edits to it that the suite catches.

    python benchmarks/draft/run.py report --work FOLDER --promptpex CLONE --airline airline-policy.md

The prompts are not in this repository. CLONE is of microsoft/promptpex, and the policy is from
sierra-research/tau-bench. Calls are cached under FOLDER, so a run that is interrupted goes on where it was.
"""

import argparse
import contextlib
import csv
import hashlib
import io
import json
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import yaml

from pytest_promptspec import commands
from pytest_promptspec.drafting.cases import SuiteFile, rubric
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.evidence.comparison import Side, first_error
from pytest_promptspec.prompts.template import literal
from pytest_promptspec.suites.project import Project
from pytest_promptspec.suites.settings import Overrides
from pytest_promptspec.targets.series import Series

COMMIT = "2f3bf1637eccb930989aeae14bc73486f525d48e"
HALVES = {"development": slice(0, None, 2), "report": slice(1, None, 2)}
FACET, SUITE = "instructions/prompt", "suites/prompt.yaml"
# The part of the airline policy does not say who speaks. This line is neither drafted for nor edited.
AIRLINE_PERSONA = "You are an airline's agent. Answer in one or two sentences.\n"
SETTINGS = """\
[tool.promptspec]
model = "main"

[tool.promptspec.models.main]
params = {temperature = 0.3, max_tokens = 400}
"""
UNSEEN = Series("benchmark", judged_anew=True)
"""Samples that `draft` has never drawn."""


def stored(clone, path):
    return subprocess.run(
        ["git", "-C", clone, "show", f"{COMMIT}:{path}"], capture_output=True, check=True
    ).stdout


def edited(text, edits, lines=None):
    rows, by_line, kept = text.splitlines(), {each["line"]: each for each in edits}, []
    first, last = lines or (1, len(rows))
    for number in range(first, last + 1):
        row, edit = rows[number - 1], by_line.get(number, {})
        if "words" in edit:
            spans = [each.span() for each in re.finditer(r"\S+", row)]
            row = row[: spans[edit["words"][0] - 1][0]] + edit["with"] + row[spans[edit["words"][1] - 1][1] :]
        else:
            row = edit.get("with", row)
        kept += [] if edit.get("delete") else [row]
        kept += [edit["after"]] if "after" in edit else []
    return "\n".join(kept) + "\n"


def facet(text):
    """A .prompty file less its front matter, its role markers and the placeholder that the input replaces."""
    body = re.sub(r"\A---\n.*?\n---\s*\n", "", text, flags=re.S)
    body = re.sub(r"(?m)^(?:system|user):\s*\n", "", body)
    return literal(re.sub(r"\{\{\s*\w+\s*\}\}\s*\Z", "", body).strip()) + "\n"


def versions_of(prompt, arguments):
    """The text of each version, and under None the unedited one."""
    is_airline = "lines" in prompt
    if not (arguments.airline if is_airline else arguments.promptpex):
        sys.exit(
            f"{prompt['id']} is in {prompt['from']}: pass {'--airline' if is_airline else '--promptpex'}"
        )
    data = arguments.airline.read_bytes() if is_airline else stored(arguments.promptpex, prompt["path"])
    if hashlib.sha256(data).hexdigest() != prompt["sha256"]:
        sys.exit(f"{prompt['path']} is not the file that the edits were written for")
    edits = {None: [], **{each["id"]: each["edits"] for each in prompt["versions"]}}
    return {id: facet(edited(data.decode(), each, prompt.get("lines"))) for id, each in edits.items()}


def draft(folder, text, is_airline, arguments):
    """Runs the command, unless an earlier run came to its end."""
    if (folder / "draft.txt").exists():
        return
    served = f'base_url = "{arguments.base_url}"\nname = "served"\nsmall = true\nconcurrency = 8\n'
    files = {
        "pyproject.toml": SETTINGS + (served if arguments.base_url else "local = true\n"),
        f"facets/{FACET}.md": text,
        SUITE: "prompt:\n  instruction: prompt\n",
    }
    if is_airline:
        files |= {"facets/personas/agent.md": AIRLINE_PERSONA, SUITE: files[SUITE] + "  persona: agent\n"}
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(content, encoding="utf-8")
    chosen = ["--model", arguments.model, "--judge", arguments.model] if arguments.model else []
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as said:
        status = commands.main(["draft", SUITE, FACET, "--yes", "--all", *chosen])
    if status not in (0, 1):
        sys.exit(said.getvalue() or status)
    (folder / "draft.txt").write_text(said.getvalue(), encoding="utf-8")


def promptpex_tests(clone, prompt):
    """Its stored tests in an order that spreads any first few over the rules that it found."""
    text = stored(clone, f"evals/v7/{Path(prompt['path']).stem}/tests.csv").decode()
    rows = list(csv.DictReader(io.StringIO(text), skipinitialspace=True))
    return sorted((row for row in rows if row["testid"].isdigit()), key=lambda row: int(row["testid"]))


class Scorer:
    def __init__(self, engine, texts, versions):
        self.engine, self.texts = engine, texts
        self.breaking, self.harmless = (
            [each["id"] for each in versions if each["label"] == label] for label in ("breaking", "harmless")
        )

    async def failures(self, case, version, count):
        library = self.engine.project.library.with_texts({FACET: self.texts[version]})
        samples = await Side(case, library, UNSEEN).draw(self.engine, count)
        if error := first_error(samples):
            raise RuntimeError(error)
        return sum(not each.passed for each in samples)

    async def is_green(self, case, version):
        """As under --repeat 3."""
        return not (await self.failures(case, version, 1) or await self.failures(case, version, 3))

    async def is_steadily_red(self, case, version):
        """It fails its first sample, as in a plain run, and at least two of three more."""
        if not await self.failures(case, version, 1):
            return False
        failed = await self.failures(case, version, 3)
        return failed == 3 or (failed == 2 and await self.failures(case, version, 4) == 3)

    async def those(self, test, cases, version):
        found = await self.engine.gather(test(case, version) for case in cases)
        return [case for case, holds in zip(cases, found, strict=True) if holds]

    async def score(self, cases, rewordings):
        """A case that is not green on the unedited prompt catches nothing."""
        sound = await self.those(self.is_green, cases, None)

        async def on(version):
            if version in self.breaking:
                red = await self.those(self.is_steadily_red, sound, version)
                return {"steadily red": [case.id for case in red]}
            red = await self.those(self.is_steadily_red, cases, version)
            green = await self.those(self.is_green, cases, version)
            return {
                "steadily red": [case.id for case in red],
                "red": [case.id for case in cases if case not in green],
            }

        versions = self.breaking + (self.harmless if rewordings else [])
        found = dict(zip(versions, await self.engine.gather(map(on, versions)), strict=True))
        harmless = [found[each] for each in versions if each in self.harmless]
        return {
            "counts": {
                "cases": len(cases),
                "red unedited": len(cases) - len(sound),
                "edits": len(self.breaking),
                "caught": sum(bool(found[each]["steadily red"]) for each in self.breaking),
                "runs on rewordings": len(cases) * len(harmless),
                "red": sum(len(each["red"]) for each in harmless),
                "steadily red": sum(len(each["steadily red"]) for each in harmless),
            },
            "versions": found,
        }

    async def promptpex_case(self, number, test):
        """PromptPex has a judge read each reply against the prompt.

        Where the unedited prompt gives just the output that a test expects, that exact check stands in.
        """
        suite = SuiteFile(self.engine.project, SUITE)
        case = {"id": f"promptpex-{number}", "input": test["testinput"]}
        exact = suite.alone(case | {"assert": [{"type": "equals", "value": literal(test["expectedoutput"])}]})
        if await self.is_green(exact[0], None):
            return exact[0]
        complies = rubric(f"Complies with this description of the assistant:\n{self.texts[None]}", ())
        return suite.alone(case | {"assert": [complies]})[0]


def measure(arguments, prompt):
    texts, is_airline = versions_of(prompt, arguments), "lines" in prompt
    folder = arguments.work.resolve() / prompt["id"]
    draft(folder, texts[None], is_airline, arguments)
    project = Project.load(folder, Overrides(arguments.model, arguments.model))
    cases = [case for case in SuiteFile(project, SUITE).cases() if not case.xfail]
    with Engine(project) as engine:
        scorer = Scorer(engine, texts, prompt["versions"])
        scores = {"draft": engine.wait(scorer.score(cases, rewordings=True))}
        if not (is_airline or arguments.draft_only):
            tests = promptpex_tests(arguments.promptpex, prompt)[: max(len(cases), 1)]
            theirs = engine.wait(engine.gather(scorer.promptpex_case(*each) for each in enumerate(tests, 1)))
            scores["promptpex"] = engine.wait(scorer.score(theirs, rewordings=False))
    (folder / "scores.json").write_text(json.dumps(scores, indent=1), encoding="utf-8")
    return scores


def row(name, counts):
    def total(key):
        return sum(each[key] for each in counts)

    said = f"{name}: {total('cases')} cases, {total('red unedited')} red unedited"
    said += f"; caught {total('caught')} of {total('edits')}"
    if runs := total("runs on rewordings"):
        said += f"; on rewordings {total('red')} of {runs} red, {total('steadily red')} steadily"
    return said


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ids", nargs="+", help="development, report, or prompts of the edits file.")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--promptpex", help="A clone of microsoft/promptpex.")
    parser.add_argument("--airline", type=Path, help="airline-policy.md")
    parser.add_argument("--edits", type=Path, default=Path(__file__).with_name("edits.yaml"))
    parser.add_argument("--model", help="In place of the embedded model, such as openai:gpt-5-mini.")
    parser.add_argument("--base-url", help="A server of a small model, in place of the embedded one.")
    parser.add_argument("--draft-only", action="store_true", help="Do not run PromptPex's tests.")
    arguments = parser.parse_args()
    every = yaml.safe_load(arguments.edits.read_bytes())["prompts"]
    named = {each["id"]: [each] for each in every} | {name: every[part] for name, part in HALVES.items()}
    if not named.keys() >= set(arguments.ids):
        parser.error(f"choose among {', '.join(named)}")
    prompts = [prompt for id in arguments.ids for prompt in named[id]]
    # The embedded model takes every core, so its prompts run in turn.
    with ProcessPoolExecutor(len(prompts) if arguments.base_url or arguments.model else 1) as pool:
        found = list(pool.map(partial(measure, arguments), prompts))
    for tool in ("draft", "promptpex"):
        counts = {
            p["id"]: each[tool]["counts"] for p, each in zip(prompts, found, strict=True) if tool in each
        }
        for id, each in counts.items():
            print(row(f"{tool}, {id}", [each]))
        if len(counts) > 1:
            print(row(f"{tool}, all", counts.values()))


if __name__ == "__main__":
    main()
