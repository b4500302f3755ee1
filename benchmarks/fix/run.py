"""Repairs planted faults with --apply-fix or with GEPA, and scores each on cases that it did not see.

python benchmarks/fix/run.py --airline-policy wiki.md --url http://127.0.0.1:8080/v1
"""

import argparse
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import faults
from peer import run_gepa
from server import OutOfTime, Recorder, serve

from pytest_promptspec.text import differences, words


def run_promptspec(fault, recorder, url, budget):
    seen = fault.spec["seen"]
    # The test run counts towards the budget, as GEPA's first pass over the same cases does.
    with fault.project(fault.files, seen, url, budget - len(seen), bool(recorder.fixer_upstream)) as root:
        output = faults.pytest(root, "--apply-fix")
        histories = [json.loads(file.read_bytes()) for file in root.glob(".promptspec/fixes/*.json")]
        files = {name: (root / name).read_text("utf-8") for name in fault.files}
        files |= {
            each.relative_to(root).as_posix(): each.read_text("utf-8") for each in root.glob("facets/**/*.md")
        }
    outcome = histories[0]["outcome"] if histories else "no search"
    return {"files": files, "outcome": outcome, "output": output, "history": histories}


TOOLS = {
    "promptspec": run_promptspec,
    "gepa": lambda *given: run_gepa(*given, "round_robin"),
    "gepa-all": lambda *given: run_gepa(*given, "all"),
    "reference": lambda fault, *_: {"files": fault.repaired},
}


def attempt(tool, fault, recorder, budget):
    with serve(recorder) as url:
        found = TOOLS[tool](fault, recorder, url, budget)
        spent = {"calls": recorder.calls, "tokens": recorder.tokens}
        recorder.start("scoring")
        scored = score(found.pop("fault", fault), found["files"], url)
    about = {"tool": tool, "fault": fault.spec["id"], "kind": fault.spec["kind"], "budget": budget}
    return about | spent | scored | found


def score(fault, files, url):
    """Repaired: every unseen target passes, and no near miss fails that passes with the fault."""
    changed = sum(
        max(i2 - i1, j2 - j1)
        for name, text in files.items()
        for i1, i2, j1, j2 in differences(words(fault.files.get(name, "")), words(text))
    )
    if not changed:
        return {"words": 0, "repaired": False}
    targets, near_misses = fault.spec["targets"], fault.spec["near_misses"]
    passed = fault.passes(files, targets + near_misses, url)
    failed = [case for case, ok in zip(near_misses, passed[len(targets) :], strict=True) if not ok]
    hits, broken = sum(passed[: len(targets)]), sum(fault.passes(fault.files, failed, url))
    counts = {"targets": [hits, len(targets)], "broken": [broken, len(near_misses)]}
    return {"words": changed, "repaired": hits == len(targets) > 0 and not broken} | counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("ids", nargs="*", help="default: all")
    parser.add_argument("--faults", type=Path, default=Path(__file__).with_name("faults.yaml"))
    parser.add_argument("--airline-policy", type=Path, help="the path of tau-bench's airline policy")
    parser.add_argument("--url", required=True, help="an OpenAI-style endpoint that needs no key")
    parser.add_argument("--fixer-url", help="another such endpoint, of a capable fixer")
    parser.add_argument("--tool", default="promptspec", choices=TOOLS)
    parser.add_argument("--budget", type=int, default=220, help="model calls for a tool on a fault")
    parser.add_argument("--jobs", type=int, default=1, help="faults at once, for a server that batches")
    parser.add_argument("--seconds", type=float, default=1e9, help="stop after this; run again to resume")
    parser.add_argument("--out", type=Path, default=Path(".promptspec/fix-benchmark"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.seconds

    def run(fault):
        file = options.out / f"{options.tool}.{fault.spec['id']}.json"
        if not file.exists() and time.monotonic() < deadline:
            recorder = Recorder(options.url, options.out / "calls.db", deadline, options.fixer_url)
            result = attempt(options.tool, fault, recorder, options.budget)
            file.write_text(json.dumps(result, indent=1), "utf-8")
            print(f"finished {file.stem}", flush=True)
        return file.exists()

    every = faults.load(options.faults, options.airline_policy)
    with ThreadPoolExecutor(options.jobs) as pool:
        jobs = [pool.submit(run, each) for each in every if each.spec["id"] in options.ids or not options.ids]
    finished = [not isinstance(job.exception(), OutOfTime) and job.result() for job in jobs]
    if not all(finished):
        sys.exit("Out of time. Run the same command again to carry on.")


if __name__ == "__main__":
    main()
