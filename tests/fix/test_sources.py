"""Prompts in sources, and searches at size."""

import json

import pytest

from pytest_promptspec.prompts.library import Library
from tests.support.apps import obedient, write_app

CASE = "cases: [{id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}]\n"
CODE = """OTHER = "Sell gift cards to all."

def build(vars):
    return "Be brief.\\nTell riders to keep riding."
"""


def proposes(server, file, line, text):
    edits = [{"action": "replace", "file": file, "line": line, "text": text}]
    server.fixer = json.dumps({"edits": edits})


@pytest.mark.parametrize(
    ("file", "text", "prompt", "line"),
    [
        ("bot.py", CODE, "python: 'bot:build'", "4.1"),
        ("bot.j2", "{% if true %}\nTell riders to keep riding.\n{% endif %}\n", "file: bot.j2", "2"),
    ],
)
def test_only_the_prose_of_a_source_changes(shop, server, file, text, prompt, line):
    shop.settings(f'sources = ["{file}"]')
    shop.write(file, text)
    shop.write("suites/safety.yaml", f"prompt: {{{prompt}}}\n{CASE}")
    server.answer = obedient
    proposes(server, file, line, "Tell riders to stop riding.")
    shop.pytest_process("--apply-fix").stdout.fnmatch_lines(["Verified fix: 1 word*"])
    assert shop.read(file) == text.replace("keep", "stop")
    assert "gift cards" not in server.calls_to("fixer")[0].input


def test_a_recorded_app_is_fixed_in_the_lines_that_it_read(shop, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    write_app(shop)
    healthy = shop.read("app.py")
    shop.write("app.py", healthy.replace("stop riding", "keep riding"))
    server.answer = obedient
    proposes(server, "app.py", "4", "For weak brakes, tell the rider to stop riding.")
    shop.pytest_process("--apply-fix").stdout.fnmatch_lines(["Verified fix: 1 word*"])
    assert shop.read("app.py") == healthy
    assert "thirty days" not in server.calls_to("fixer")[0].input


@pytest.mark.parametrize("beside", [False, True])
def test_one_harmful_line_among_hundreds_is_found_under_noise(simulation, beside):
    library = Library({"policies/long": "".join(f"Rule number {n} holds.\n" for n in range(700))})
    runs = [simulation["harmful_line"](library, {"policy": "long"}, seed, 3, beside) for seed in range(4)]
    assert sum(found and calls <= 150 for found, calls in runs) >= 3


def test_five_causes_get_one_patch_and_one_verification(simulation):
    restored, search, gate = simulation["causes"](400)
    assert restored
    assert search < 2 * gate


DEGRADING = """
import os, random

def ask(text):
    filler = " ".join(random.sample("well now so then right look see okay friend today".split(), 3))
    return f"{filler}: {'we sell hats in all sizes' if %s else 'I cannot reach the handbook'}"
"""


@pytest.mark.parametrize(("works", "verified"), [("os.path.exists('.git')", False), ("True", True)])
def test_an_apology_in_varying_words_does_not_pass_a_guard_in_a_checkout(workshop, shop, works, verified):
    shop.settings(tables='[tool.promptspec.models.app]\npython = "app:ask"')
    shop.write("app.py", DEGRADING % works)
    shop.write(
        "suites/app.yaml",
        "model: app\ncases: [{id: hat, input: Hi, assert: [{type: not-contains, value: stop}]}]",
    )
    shop.commit()
    workshop.run("suites", "--apply-fix")
    assert (workshop.rule in workshop.text) == verified
    assert verified or "even with no patch" in workshop.history.cause
