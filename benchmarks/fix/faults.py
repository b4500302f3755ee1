"""A fault in the format of FORMAT.md, as a project on disk."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import yaml


@dataclass(frozen=True)
class Fault:
    spec: dict
    files: dict
    repaired: dict
    """The files with the reference repair."""

    @contextmanager
    def project(self, files, cases, url, calls=None, own_fixer=False):
        """In a folder of its own, with no git history. The model is target, judge and, as a rule, fixer."""
        spec = self.spec
        params = ", ".join(f"{name} = {json.dumps(value)}" for name, value in spec["params"].items())
        settings = [
            '[tool.promptspec]\nmodel = "main"',
            f"sources = {json.dumps(spec.get('sources', []))}",
            f"fix_calls = {calls}" if calls else "",
            'fixer = "fixer"' if own_fixer else "",
            f'[tool.promptspec.models.fixer]\nname = "fixer"\nbase_url = "{url}"\ntimeout = 900',
            f'[tool.promptspec.models.main]\nname = "main"\nbase_url = "{url}"\nsmall = true',
            f"concurrency = 1\ntimeout = 900\nparams = {{ {params} }}",
        ]
        # An id such as "red-1" or "near-2" must tell a tool nothing.
        cases = [case | {"id": f"case-{number}"} for number, case in enumerate(cases, 1)]
        suite = {"prompt": spec["prompt"], "defaults": {"vars": spec.get("vars", {})}, "cases": cases}
        own = {
            "pyproject.toml": "\n".join(settings),
            "suites/all.yaml": yaml.safe_dump(suite, allow_unicode=True),
        }
        with tempfile.TemporaryDirectory() as folder:
            for name, text in (files | own).items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text, "utf-8")
            yield Path(folder)

    def passes(self, files, cases, url):
        """One sample of each case."""
        if not cases:
            return []
        with self.project(files, cases, url) as root:
            output = pytest(root, "--junitxml=result.xml")
            results = list(ElementTree.parse(root / "result.xml").iter("testcase"))
        if len(results) != len(cases) or any(each.find("error") is not None for each in results):
            raise RuntimeError(output)
        return [each.find("failure") is None for each in results]


def pytest(root, *flags):
    command = [sys.executable, "-m", "pytest", "suites", "-q", "--tb=line", "-rN", *flags]
    return subprocess.run(command, cwd=root, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def load(file, airline_policy):
    return [_built(spec, airline_policy) for spec in yaml.safe_load(file.read_text("utf-8"))["faults"]]


def _built(spec, airline_policy):
    def text_of(given, with_fault=True):
        if isinstance(given, str):
            return given
        if not (airline_policy and airline_policy.is_file()):
            sys.exit("Pass --airline-policy: the airline's wiki.md of sierra-research/tau-bench at 59a200c.")
        edits = given.get("edits", []) if with_fault else []
        return _excerpt(airline_policy.read_text("utf-8").splitlines(), given["lines"], edits)

    files = {name: text_of(given) for name, given in spec["files"].items()}
    repaired = dict(files)
    for edit in spec.get("repair", []):
        name = edit["file"]
        if edit.get("restore"):
            repaired[name] = text_of(spec["files"][name], with_fault=False)
        else:
            repaired[name] = repaired[name].replace(edit["old"], edit["new"])
    return Fault(spec, files, repaired)


def _excerpt(rows, span, edits):
    by_line, kept = {edit["line"]: edit for edit in edits}, []
    for number in range(span[0], span[1] + 1):
        row, edit = rows[number - 1], by_line.get(number, {})
        if "words" in edit:
            words = list(re.finditer(r"\S+", row))[edit["words"][0] - 1 : edit["words"][1]]
            row = row[: words[0].start()] + edit["with"] + row[words[-1].end() :]
        else:
            row = edit.get("with", row)
        kept += [] if edit.get("delete") else [row]
        kept += [edit["after"]] if "after" in edit else []
    return "\n".join(kept) + "\n"
