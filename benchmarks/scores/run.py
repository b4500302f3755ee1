"""Raises scores with --propose-fix and with GEPA, on the same rows, and measures both on unseen ones.

python benchmarks/scores/run.py --banking77 train.csv --bbh BIG-Bench-Hard/bbh --url http://127.0.0.1:8080/v1

GEPA trains on our learning rows and validates on our choosing rows. A run that is stopped resumes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from tasks import DEVELOPMENT, FACET, GEPA_CALLS, REPORTED, write_project

from pytest_promptspec.datasets.scoring import score_rows
from pytest_promptspec.engine.engine import Engine
from pytest_promptspec.evidence.paired import Flips
from pytest_promptspec.fix.scores.rows import Goal, Parts
from pytest_promptspec.suites.project import Project
from pytest_promptspec.targets.series import Series
from pytest_promptspec.text import words

sys.path.append(str(Path(__file__).parents[1] / "fix"))
from peer import REFLECTION
from server import OutOfTime, Recorder, serve


class Task:
    """It is GEPA's adapter too."""

    propose_new_texts = None

    def __init__(self, engine, recorder):
        self.engine, self.project, self.recorder = engine, engine.project, recorder
        (self.dataset,) = self.project.suite("suites/task.yaml").datasets
        self.parts = Parts.of(self.dataset, self.dataset.by_id, Goal({}, ()))
        self.prompt = self.project.library[FACET]

    def score(self, rows, prompt):
        library = self.project.library.with_texts({FACET: prompt.replace("{{", "{ {")})
        score = self.engine.wait(score_rows(self.engine, self.dataset, rows, library, Series.fresh()))
        if self.recorder.out_of_time:
            raise OutOfTime
        if score.errored:
            raise RuntimeError(score.errored[0].reason)
        return score

    def evaluate(self, batch, candidate, capture_traces=False):
        import gepa

        rows = self.score(batch, candidate[FACET]).rows
        traces = [
            {
                "Inputs": row.input,
                "Generated Outputs": row.output or "",
                "Feedback": "Correct." if row.passed else f"Wrong. The reply must be: {row.expected}",
            }
            for row in rows
        ]
        return gepa.EvaluationBatch(
            traces, [float(row.passed) for row in rows], traces if capture_traces else None
        )

    def make_reflective_dataset(self, candidate, eval_batch, components_to_update):
        return dict.fromkeys(components_to_update, eval_batch.trajectories)


def with_promptspec(task):
    """The finished patch is taken whatever the unseen rows said of it, so they choose nothing."""
    root, command = task.project.root, [sys.executable, "-m", "pytest", "--propose-fix"]
    run = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if task.recorder.out_of_time:
        raise OutOfTime
    (history,) = (json.loads(file.read_bytes()) for file in root.glob(".promptspec/fixes/*.json"))
    if measured := [each for one in history["rounds"] for each in one["candidates"] if each["gain"]]:
        diff = measured[0]["diff"] + "\n"
        subprocess.run(["git", "apply", "-p0"], input=diff, text=True, cwd=root, check=True)
    unseen = {row.input for row in task.parts.unseen}
    on_unseen = sum(
        n for text, n in task.recorder.seen.items() if json.loads(text)["messages"][-1]["content"] in unseen
    )
    return {
        "prompt": (root / f"facets/{FACET}.md").read_text("utf-8"),
        "calls": task.recorder.calls - on_unseen,
        "calls on unseen rows": on_unseen,
        "outcome": history["outcome"],
        "output": run.stdout,
        "history": history,
    }


def with_gepa(task):
    import gepa

    def reflect(text):
        reply = task.recorder.complete({"messages": [{"role": "user", "content": text}], **REFLECTION})
        return reply["choices"][0]["message"]["content"]

    result = gepa.optimize(
        seed_candidate={FACET: task.prompt},
        trainset=list(task.parts.learning),
        valset=list(task.parts.choosing),
        adapter=task,
        reflection_lm=reflect,
        stop_callbacks=lambda _: task.recorder.calls >= GEPA_CALLS,
        logger=SimpleNamespace(log=lambda _: None),
    )
    prompt = result.best_candidate[FACET]
    return {"prompt": prompt, "calls": task.recorder.calls, "validation": result.val_aggregate_scores}


TOOLS = {"promptspec": with_promptspec, "gepa": with_gepa}
TASKS = REPORTED | DEVELOPMENT


@contextmanager
def task_of(prompt, rows, options, recorder):
    with serve(recorder) as url, tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), prompt, rows, url, not options.capable)
        with Engine(Project.load(Path(folder))) as engine:
            yield Task(engine, recorder)


def attempt(name, tool, options, recorder):
    prompt, rows, fresh = TASKS[name].read(getattr(options, TASKS[name].source))
    with task_of(prompt, rows, options, recorder) as task:
        found = TOOLS[tool](task)
    with task_of(prompt, fresh or rows, options, recorder) as task:
        unseen = task.dataset.rows if fresh else task.parts.unseen
        old, new = (task.score(unseen, each) for each in (prompt, found["prompt"]))
    return found | {
        "added words": len(words(found["prompt"])) - len(words(prompt)),
        "before": [row.passed for row in old.rows],
        "after": [row.passed for row in new.rows],
        "replies": [[was.expected, was.output, now.output] for was, now in new.pairs_with(old)],
    }


def result_of(name, tool, options, deadline):
    """None if the time ran out."""
    file = options.out / f"{name}.{tool}.json"
    if not file.exists():
        recorder = Recorder(options.url, options.out / "calls.db", deadline)
        try:
            file.write_text(json.dumps(attempt(name, tool, options, recorder), indent=1), "utf-8")
        except OutOfTime:
            print(f"{name}: out of time at call {recorder.calls} of {tool}. Run again to carry on.")
            return None
    return json.loads(file.read_bytes())


def difference(old, new):
    flips = Flips.of(zip(old, new, strict=True))
    low, high = flips.interval()
    return f"{100 * flips.difference:+.1f} points ({100 * low:+.1f} to {100 * high:+.1f})"


def report(name, results):
    print(name)
    for tool, each in results.items():
        old, new = each["before"], each["after"]
        notes = {key: each[key] for key in ("added words", "calls", "calls on unseen rows") if key in each}
        scores = f"{sum(old)} -> {sum(new)} of {len(old)}, {difference(old, new)}"
        print(f"  {tool}: {scores}", *(f"{key} {n}" for key, n in notes.items()), sep="; ")
    if len(results) == len(TOOLS):
        print("  promptspec less gepa:", difference(results["gepa"]["after"], results["promptspec"]["after"]))


def together(results):
    """The tasks as one. Adding joins the lists of rows, and sums the counts."""
    return {
        key: sum((each[key] for each in results[1:]), results[0][key])
        for key in ("before", "after", "added words", "calls")
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--banking77", type=Path, help="its file train.csv")
    parser.add_argument("--bbh", type=Path, help="the folder bbh of BIG-Bench Hard")
    parser.add_argument("--url", required=True, help="an OpenAI-style endpoint that needs no key")
    parser.add_argument("--capable", action="store_true", help="the model is no small one")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(REPORTED))
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--seconds", type=float, default=1e9, help="stop after this; run again to resume")
    parser.add_argument("--out", type=Path, default=Path(".promptspec/scores-benchmark"))
    options = parser.parse_args()
    for source in {TASKS[name].source for name in options.tasks}:
        if not (path := getattr(options, source)) or not path.exists():
            parser.error(f"--{source} must name the data, which is not part of this project.")
    options.out.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.seconds
    runs = [(name, tool) for name in options.tasks for tool in options.tools]
    with ThreadPoolExecutor(len(runs)) as pool:
        results = dict(zip(runs, pool.map(lambda run: result_of(*run, options, deadline), runs), strict=True))
    for name in options.tasks:
        report(name, {tool: each for tool in options.tools if (each := results[name, tool])})
    if not all(results.values()):
        sys.exit(1)
    report("all", {tool: together([results[name, tool] for name in options.tasks]) for tool in options.tools})


if __name__ == "__main__":
    main()
