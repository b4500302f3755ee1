"""Prints the results of run.py as Markdown tables.

python benchmarks/fix/table.py [FOLDER]
"""

import json
import sys
from pathlib import Path
from statistics import median


def main(folder=".promptspec/fix-benchmark"):
    results = [json.loads(file.read_bytes()) for file in sorted(Path(folder).glob("*.json"))]
    groups = {}
    for each in results:
        groups.setdefault((each["tool"], each["budget"]), []).append(each)
    _print([_summary(*key, group) for key, group in sorted(groups.items())])
    _print([_detail(each) for each in results])


def _summary(tool, budget, results):
    changed = [each for each in results if each["words"]]
    return {
        "Tool": tool,
        "Budget": budget,
        "Repaired": f"{sum(each['repaired'] for each in results)} of {len(results)}",
        "Broke a near miss": f"{sum(bool(each['broken'][0]) for each in changed)} of {len(changed)}",
        "Words changed": f"{median(each['words'] for each in changed):g}" if changed else "-",
        "Calls": f"{median(each['calls'] for each in results):g}",
    }


def _detail(result):
    return {
        "Tool": result["tool"],
        "Fault": result["fault"],
        "Kind": ", ".join(result["kind"]),
        "Outcome": result.get("outcome", "-"),
        "Targets passed": "{}/{}".format(*result["targets"]) if result["words"] else "-",
        "Near misses broken": "{}/{}".format(*result["broken"]) if result["words"] else "-",
        "Words": result["words"],
        "Calls": result["calls"],
    }


def _print(rows):
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")
    print()


if __name__ == "__main__":
    main(*sys.argv[1:])
