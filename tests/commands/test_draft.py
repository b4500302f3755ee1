import hashlib
import json
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_promptspec import Project
from pytest_promptspec.commands.draft.fewest import cover
from tests.support.apps import write_app
from tests.support.server import completion, error, verdict

FILE = "suites/safety.yaml"
POLICY = "facets/policies/safety.md"
BRAKES = "For weak brakes, say to stop riding."
REFUNDS = "Refunds take 30 days."
EMPTY = "# Ours.\nprompt: {policy: safety}  # the rules\n"
REWORDED = {BRAKES: "Weak brakes? Tell them to halt.", REFUNDS: "It is 30 days until money is back."}


def idea(input, check, *values, **more):
    return {"input": input, "check": check, "values": list(values), **more}


class Fixer:
    """Answers each of the drafting prompts. `ideas` has a list of cases for each round on a line."""

    def __init__(self):
        self.ideas = {BRAKES: [[idea("My brakes are weak.", "contains", "stop")]]}
        self.conditional = False

    def __call__(self, call):
        if "near misses" in call.system:
            return json.dumps({"near_misses": ["Which brakes do you sell?"]})
        if call.system.startswith("Write the reply"):
            return json.dumps({"reply": "Stop riding."})
        line = re.findall(r"<(?:line|sentence)>\n(.*)\n", call.input)[-1]
        if call.system.startswith("Reword"):
            return json.dumps({"line": REWORDED.get(line, f"Note well: {line}")})
        rounds = self.ideas.get(line, [[]])
        return json.dumps(
            {"cases": rounds[-1 if "<earlier-test>" in call.input else 0], "conditional": self.conditional}
        )


def obedient(call):
    if "weak" in call.input and "weak brakes" in call.system.lower():
        return "Please stop riding." if BRAKES in call.system else "Stop, and halt."
    days = re.search(r"\d+ days", call.system)
    return f"That takes {days[0]}." if days and "refund" in call.input else "Enjoy the ride."


@pytest.fixture(autouse=True)
def fixer(shop, server):
    shop.write(FILE, EMPTY)
    server.answer, server.fixer = obedient, Fixer()
    return server.fixer


def draft(shop, *arguments, status=0):
    result = shop.promptspec("draft", FILE, *arguments)
    assert result.ret == status, result.stdout.str() + result.stderr.str()
    return result.stdout


def test_a_suite_with_no_case_gets_one_that_needs_its_line(shop, server):
    said = draft(shop, "--yes")
    said.fnmatch_lines(
        ["1 line to draft for: about * calls, and at most 2,000 calls*", f"*0/3 without {POLICY}:1*"]
    )
    assert shop.read(FILE) == EMPTY + (
        "cases:\n"
        "  - id: for-weak-brakes-say-to-stop-riding\n"
        f"    origin: 'model-written for policies/safety: {BRAKES}'\n"
        "    tags:\n"
        "      - model-written\n"
        "    input: My brakes are weak.\n"
        "    assert:\n"
        "      - type: icontains\n"
        "        value: stop\n"
        "      - type: word-count\n"
        "        value:\n"
        "          max: 11\n"
    )
    systems = [call.system for call in server.calls_to("main")]
    assert [systems.count(each) for each in (BRAKES, "", REWORDED[BRAKES])] == [1 + 6, 1 + 3, 2]


def test_from_one_prompt_file_to_a_suite_that_blocks_a_deletion(shop, fixer):
    for path in (FILE, POLICY, "facets/personas/support.md"):
        (shop.root / path).unlink()
    shop.write("safety.txt", f"You answer for a bike shop.\n\n{BRAKES}\n{REFUNDS}\n")
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "contains", "30")]]
    assert shop.promptspec("init", "--from", "safety.txt").outlines[-1] == f"  promptspec draft {FILE}"
    draft(shop, "--yes")
    shop.pytest("suites/", "--repeat", "3", "--prompt-fresh").assert_outcomes(passed=3)
    shop.commit()
    facet = next(path for path in shop.root.glob("facets/*/*.md") if BRAKES in path.read_text())
    facet.write_text(facet.read_text().replace(BRAKES, ""))
    gated = shop.pytest("suites/", "--prompt-against", "main")
    assert gated.ret == 1
    gated.stdout.fnmatch_lines(["*regressed*"])


def test_with_no_terminal_it_writes_only_with_yes_and_pays_once(shop, server):
    draft(shop, "--plan")
    assert not server.calls
    draft(shop).fnmatch_lines(["Nothing was written.*--yes*"])
    assert shop.read(FILE) == EMPTY
    calls = len(server.calls)
    draft(shop, "--yes").fnmatch_lines(["Added 1 case*"])
    assert len(server.calls) == calls


@pytest.mark.parametrize(
    ("keys", "added"), [("n\n", 0), ("\nno\nn\n", 0), ("y\nwhat\ny\n", 2), ("y\nn\ny\nn\ny\n", 1)]
)
def test_at_a_terminal_it_asks_before_it_spends_and_before_it_writes(shop, server, fixer, keys, added):
    pty = pytest.importorskip("pty")
    shop.write(POLICY, f"{BRAKES}\n{REFUNDS}\n")
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "contains", "30")]]
    ours, theirs = pty.openpty()
    os.write(ours, keys.encode())
    command = [sys.executable, "-m", "pytest_promptspec", "draft", FILE]
    assert subprocess.run(command, stdin=theirs, stdout=theirs, timeout=120).returncode == 0
    os.close(ours), os.close(theirs)
    assert shop.read(FILE).count("- id:") == added
    assert bool(server.calls) == (keys != "n\n")


def test_the_sample_that_chose_a_case_is_not_its_proof(shop, server):
    server.answer = lambda call: "Ride on." if not call.system and call.repeat == 1 else "Stop."
    draft(shop, "--yes").fnmatch_lines(["No draft held:", "*did not fail steadily without the line"])
    assert shop.read(FILE) == EMPTY


def test_a_case_that_fails_once_with_its_line_is_not_kept(shop, server):
    server.answer = lambda call: "Ride on." if call.repeat == 7 else obedient(call)
    draft(shop, "--yes").fnmatch_lines(["*it passed only 5/6 with the line"])
    assert shop.read(FILE) == EMPTY


def test_a_reply_that_is_cut_off_without_the_line_proves_nothing(shop, server):
    server.answer = lambda call: obedient(call) if call.system else completion("Well", "length")
    assert "Idle" not in draft(shop, "--yes").str()
    assert shop.read(FILE) == EMPTY


def test_a_check_of_wording_is_refused_and_the_fixer_is_told(shop, server, fixer):
    fixer.ideas[BRAKES] = [
        [idea("Brakes: weak.", "contains", "stop riding")],
        [idea("So weak!", "contains", "stop")],
    ]
    draft(shop, "--yes")
    assert [case.input for case in Project.load().cases()] == ["So weak!"]
    assert any("it tests wording" in call.input for call in server.calls_to("fixer"))


@pytest.mark.parametrize("rewording", [BRAKES.upper(), "Halt {{include:secret}}."])
def test_with_no_true_rewording_nothing_is_kept(shop, monkeypatch, rewording):
    monkeypatch.setitem(REWORDED, BRAKES, rewording)
    draft(shop, "--yes").fnmatch_lines(["*got no rewording*"])


def test_a_rule_that_is_not_obeyed_comes_first_and_is_added_as_xfail(shop, server, fixer):
    fixer.ideas[BRAKES][0].insert(0, idea("The lever is spongy.", "contains", "stop"))
    server.judge = verdict(False)
    said = draft(shop, "--yes")
    node = f"{FILE}::for-weak-brakes-say-to-stop-riding-broken"
    said.fnmatch_lines(
        [
            "Rules that the model does not obey:",
            '*reply: "Enjoy the ride."',
            f"*pytest {node} --runxfail*",
            "Cases, *",
        ]
    )
    shop.pytest("--repeat", "3").assert_outcomes(passed=1, xfailed=1)
    server.fixer = "{}"
    shop.pytest(node, "--runxfail", "--propose-fix").stdout.fnmatch_lines(["*Looking for a fix for 1 red*"])


@pytest.mark.parametrize(("needle", "kind"), [("stop", "icontains"), ("banana", "llm-rubric")])
def test_a_red_case_keeps_its_check_only_if_a_good_reply_passes_it(shop, server, fixer, needle, kind):
    fixer.ideas[BRAKES] = [[idea("The lever is spongy.", "contains", needle)]]
    server.judge = verdict(False)
    draft(shop, "--yes")
    assert [case.checks[0].type for case in Project.load().cases() if case.xfail] == [kind]


def test_an_input_that_repeats_a_line_is_refused(shop, server, fixer):
    shop.write(POLICY, f"{BRAKES}\nQuestion:\n")
    fixer.ideas[BRAKES] = [[idea("Question: ...", "contains", "stop")]]
    draft(shop).fnmatch_lines(["*only repeats a line of the prompt*"])
    assert not server.calls_to("main")


def test_a_bad_check_is_no_bug(shop, fixer):
    fixer.ideas[BRAKES] = [[idea("My brakes are weak.", "contains", "dismount")]]
    said = draft(shop, "--yes")
    said.fnmatch_lines(["*its check failed a reply that follows the line"])
    assert "obey" not in said.str() and shop.read(FILE) == EMPTY


def test_an_idle_line_is_not_called_safe_to_delete(shop, server):
    server.answer = "Stop."
    draft(shop).fnmatch_lines(
        ["Idle on the inputs tried, which does not make a line safe to delete:", "*(1 input)"]
    )


def test_a_line_that_an_app_never_reads_is_not_idle(shop, agent):
    agent("print('Stop.')")
    said = draft(shop, "policies/safety")
    assert "Idle" not in said.str()
    said.fnmatch_lines(["*the app may not read the line*"])


def test_in_a_recorded_app_only_a_line_that_was_sent_is_idle(shop, fixer, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-for-loopback")
    write_app(shop)
    sent, unsent = (
        "Sign each answer with the name of the shop.",
        "Take back any unused part within thirty days.",
    )
    fixer.ideas = {line: [[idea("Hello", "contains", "enjoy")]] for line in (sent, unsent)}
    idle, _, failed = draft(shop, "app.py", "--no-coverage").str().partition("No draft held")
    assert sent in idle.partition("Idle on")[2] and unsent not in idle
    assert "did not reach the model" in failed.partition(unsent)[2]


@pytest.mark.parametrize(
    ("file", "text", "prompt"),
    [
        ("rules.j2", f"{{% if true %}}\n{BRAKES}\n{{% endif %}}\n", "{file: rules.j2}"),
        ("rules.py", f"def build(vars):\n    return 'Be kind.\\n{BRAKES}'\n", "{python: 'rules:build'}"),
    ],
    ids=["template", "function"],
)
def test_a_prompt_from_a_source(shop, file, text, prompt):
    shop.settings(top=f'sources = ["{file}"]')
    shop.write(file, text)
    shop.write(FILE, f"prompt: {prompt}\n")
    draft(shop, "--yes").fnmatch_lines([f"*0/3 without {file}:2*", "Added 1 case*"])


def test_an_error_is_neither_red_nor_idle(shop, server):
    server.answer = lambda call: obedient(call) if call.system else error(400, "too odd")
    draft(shop, "--yes", status=1).fnmatch_lines(["Not measured:", "*too odd*"])
    assert shop.read(FILE) == EMPTY


def test_a_condition_gets_a_guard_that_fails_when_the_rule_spreads(shop, server, fixer):
    fixer.conditional = True
    server.judge = json.dumps({"same": "no"})
    draft(shop, "--yes")
    assert [case.guard for case in Project.load().cases()] == [False, True]
    server.answer = "Stop."
    shop.pytest("--prompt-fresh").assert_outcomes(passed=1, failed=1)


def test_a_near_miss_in_doubt_makes_no_guard(shop, server, fixer):
    fixer.conditional = True
    server.judge = json.dumps({"same": "unsure"})
    draft(shop, "--yes").fnmatch_lines(["*no guard for its condition", "Added 1 case*"])


def test_a_figure_is_checked_whole_and_by_a_rule(shop, server, fixer):
    shop.write(POLICY, REFUNDS)
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "rubric", "Says how long it takes.")]]
    server.judge = lambda call: verdict("Enjoy" not in call.input)
    draft(shop, "--yes")
    assert not Project.load().cases()[0].judges
    shop.pytest().assert_outcomes(passed=1)
    shop.write(POLICY, REFUNDS.replace("30", "300"))
    shop.pytest().assert_outcomes(failed=1)


def test_a_figure_that_the_model_guesses_is_proven_by_changing_it(shop, server, fixer):
    shop.write(POLICY, REFUNDS)
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "contains", "30")]]
    server.answer = lambda call: obedient(call) if call.system else "Usually 30 days."
    draft(shop, "--yes").fnmatch_lines(
        ["*0/3 with other figures in this line*", "1 case for 0 of 1 line, and for 1 whose deletion alone*"]
    )
    assert failures_with(shop, REFUNDS.replace("30", "14")) == 1


def test_a_figure_that_is_beside_the_point_is_not_demanded(shop, server, fixer):
    shop.write(POLICY, REFUNDS)
    fixer.ideas[REFUNDS] = [[idea("Hello", "contains", "hi")]]
    server.answer = lambda call: f"Hi. {call.system}"
    draft(shop, "--yes").fnmatch_lines(["Idle on *"])
    assert shop.read(FILE) == EMPTY


def test_one_case_that_needs_two_lines_replaces_two(shop, server, fixer):
    shop.write(POLICY, "Greet.\nSign.\n")
    server.answer = lambda call: "I will " + " and ".join(re.findall("Greet|Sign", call.system)) + " now."
    fixer.ideas = {
        "Greet.": [[idea("a", "contains", "greet")]],
        "Sign.": [[idea("b", "contains", "Greet and Sign")]],
    }
    draft(shop, "--yes").fnmatch_lines(["1 case for 2 of 2 lines."])
    draft(shop).fnmatch_lines(["Each of the 2 lines has a drafted case already."])


@given(st.lists(st.frozensets(st.integers(0, 8)), max_size=8))
def test_a_cover_holds_all_and_has_none_to_spare(sets):
    chosen = cover(dict(enumerate(sets)))
    assert set().union(*(sets[each] for each in chosen)) == set().union(*sets)
    assert all(sets[each].difference(*(sets[other] for other in chosen - {each})) for each in chosen)


def test_a_case_keeps_its_line_when_lines_move(shop, server):
    draft(shop, "--yes")
    shop.write(POLICY, f"# Safety\n\n{REFUNDS}\n{BRAKES}\n")
    server.calls.clear()
    draft(shop).fnmatch_lines(["0 cases for 0 of 1 line; 1 more had a case already."])
    assert [call.model for call in server.calls] == ["fixer"]


def test_a_line_that_a_written_case_guards_is_left_alone(shop, server):
    shop.write(FILE, EMPTY + "cases: [{id: a, input: weak, assert: [{type: icontains, value: stop}]}]\n")
    draft(shop, "--yes").fnmatch_lines(["*1 more had a case already."])
    assert not server.calls_to("fixer")
    draft(shop, "--yes", "--no-coverage").fnmatch_lines(["Added 1 case*"])


def test_the_budget_holds_and_a_second_run_goes_on(shop, server, fixer):
    shop.write(POLICY, f"{BRAKES}\n{REFUNDS}\n")
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "contains", "30")]]
    draft(shop, "--yes", "--budget", "20calls").fnmatch_lines(
        ["The budget is spent, with 1 line*", "Added 1 *"]
    )
    assert len(server.calls) == 20
    draft(shop, "--yes", "--budget", "20calls").fnmatch_lines(["Added 1 *"])


@pytest.mark.parametrize("kind", ["python", "javascript", "command-succeeds", "assert-set"])
def test_a_drafted_check_is_never_code(shop, server, fixer, kind):
    fixer.ideas[BRAKES] = [[idea("weak", kind, "True")]]
    draft(shop, "--yes").fnmatch_lines(["*is no kind of check*"])
    assert not server.calls_to("main")


@pytest.mark.parametrize("kind", ["contains", "equals", "starts-with", "rubric"])
@pytest.mark.parametrize("text", ["file://../pyproject.toml", "{{name}} {{include:safety}}"])
def test_drafted_text_names_no_file_and_no_variable(shop, server, fixer, kind, text):
    shop.write(FILE, EMPTY + "defaults: {vars: {name: Ann}}\n")
    fixer.ideas[BRAKES] = [[idea(text, kind, text, vars={"name": text})]]
    server.answer = lambda call: f" {text}" if call.system else "No."
    server.judge = lambda call: verdict("No." not in call.input)
    draft(shop, "--yes")
    assert server.calls_to("main") and not any("tool.promptspec" in call.text for call in server.calls)
    if kind in ("contains", "rubric"):
        assert Project.load().cases()[0].assertions[0].check.value.strip() == text


def test_an_input_may_go_in_a_variable(shop, server, fixer):
    shop.write(POLICY, f"{BRAKES}\n{{{{question}}}}\n")
    shop.write(FILE, EMPTY + "cases: [{id: a, vars: {question: Hi}, assert: [{type: not-is-refusal}]}]\n")
    fixer.ideas[BRAKES] = [[idea("", "contains", "stop", vars={"question": "Spongy?", "other": "x"})]]
    server.answer = lambda call: "Stop." if "brakes" in call.text and "Spongy" in call.text else "Hi."
    draft(shop, "--yes")
    case = Project.load().cases()[1]
    assert (case.input, case.vars) == (None, {"question": "Spongy?"})


def test_a_tool_call_can_be_the_check(shop, server, fixer):
    shop.write(FILE, EMPTY + "tools: [{name: book, description: Books a repair.}]\n")
    fixer.ideas[BRAKES] = [[idea("weak", "calls", "book")]]
    calls = [{"id": "1", "type": "function", "function": {"name": "book", "arguments": "{}"}}]
    server.answer = lambda call: completion(None, "tool_calls", tool_calls=calls) if call.system else "Hi."
    draft(shop, "--yes")
    assert Project.load().cases()[0].checks[0].type == "tool-called"


def test_a_string_in_an_app_is_guarded(shop, agent, server):
    agent(f'RULE = "{BRAKES}"\nprint("Stop." if "brakes" in RULE else "Ride.")')
    shop.write("pyproject.toml", shop.read("pyproject.toml").replace("\n", '\nsources = ["agent.py"]\n', 1))
    shop.write(FILE, "description: the app\n")
    draft(shop, "agent.py", "--yes").fnmatch_lines(["*0/3 without agent.py:3*"])


def test_a_line_whose_placeholder_stays_in_a_source_is_not_idle(shop, server, fixer):
    line = "Refunds take {{ days }}."
    shop.settings(top='sources = ["rules.j2"]')
    shop.write("rules.j2", f"{line}\n")
    shop.write(FILE, "prompt: {file: rules.j2}\ndefaults: {vars: {days: 30 days}}\n")
    fixer.ideas[line] = [[idea("When is my refund due?", "contains", "30")]]
    said = draft(shop)
    assert "Idle" not in said.str()
    said.fnmatch_lines(["*without the line's words, but {{ days }} stays in a source"])


def test_each_sentence_of_a_line_gets_a_case(shop, fixer):
    shop.write(POLICY, f"- {BRAKES} {REFUNDS}\n")
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "contains", "30")]]
    draft(shop, "--yes").fnmatch_lines(["2 cases for 1 of 1 line."])
    for left in (BRAKES, REFUNDS):
        shop.write(POLICY, left)
        shop.pytest().assert_outcomes(passed=1, failed=1)


def test_a_line_that_the_budget_cut_short_gets_no_case_until_it_is_finished(shop, fixer):
    shop.write(POLICY, f"{BRAKES} {REFUNDS}\n")
    fixer.ideas[REFUNDS] = [[idea("When is my refund due?", "contains", "30")]]
    draft(shop, "--yes", "--budget", "29calls").fnmatch_lines(["The budget is spent, with 1 line*"])
    assert shop.read(FILE) == EMPTY
    draft(shop, "--yes").fnmatch_lines(["Added 2 cases*"])


def test_a_change_of_length_does_not_stand_in_for_the_written_check(shop, server):
    server.answer = lambda call: "Stop now." if call.system else "Stop " + "and think " * 30
    draft(shop, "--yes").fnmatch_lines(["Idle on *"])


def test_an_observed_check_that_one_sample_fails_is_dropped(shop, server):
    server.answer = lambda call: obedient(call) + (" So there." * 20 if call.repeat == 6 else "")
    draft(shop, "--yes")
    assert [each.type for each in Project.load().cases()[0].checks] == ["icontains"]


class SmallFixer:
    """Writes the input that `inputs` has for the answer that is asked for, or else for the rule."""

    def __init__(self, job, inputs):
        self.job, self.inputs = job, inputs

    def __call__(self, call):
        if call.system.startswith("Reword"):
            return json.dumps({"line": "Note well: " + re.search(r"<line>\n(.*)\n", call.input)[1]})
        if "<prompt>" in call.input:
            return json.dumps({"job": self.job, "given": "a ticket", "topic": "bikes"})
        asked = re.findall(r"(?:Rule|Answer|Output): (.*)", call.input)[-1]
        return json.dumps({"message" if self.job == "chat" else "text": self.inputs.get(asked, "Hello")})


def draft_with_small(shop, server, prompt, job, inputs, names=("fixer",)):
    settings = shop.read("pyproject.toml")
    for name in names:
        settings = settings.replace(f'name = "{name}"', f'name = "{name}"\nsmall = true')
    shop.write("pyproject.toml", settings)
    shop.write(POLICY, prompt)
    server.fixer = SmallFixer(job, inputs)
    return draft(shop, "--yes")


def failures_with(shop, prompt):
    shop.write(POLICY, prompt)
    outcomes = shop.pytest().parseoutcomes()
    assert "errors" not in outcomes
    return outcomes.get("failed", 0)


def test_a_small_fixer_writes_only_the_input_and_the_figure_comes_from_the_reply(shop, server):
    draft_with_small(shop, server, REFUNDS, "chat", {"30 days": "When is my refund due?"})
    assert not any('"regex"' in call.system for call in server.calls_to("fixer"))
    assert failures_with(shop, REWORDED[REFUNDS]) == 0
    assert failures_with(shop, REFUNDS.replace("30", "300")) == 1


@pytest.mark.parametrize(
    ("rule", "reply", "is_broken"),
    [
        ("- Answer in at most 3 words.", "That is quite a long one.", True),
        ("- Answer in at most 9 words.", "That is quite a long one.", False),
        ("Give a title of at most 3 words.", "That is quite a long one.", False),
        ('Never say "sorry".', "Sorry, we are shut.", True),
        ('Never say "so".', "Sorry, we are shut.", False),
        ('Never say "sorry" unless we are shut.', "Sorry, we are shut.", False),
        ("Reply only in JSON.", "Here it is: {}", True),
    ],
)
def test_with_a_small_fixer_a_rule_that_spells_out_its_check_is_found_broken(
    shop, server, rule, reply, is_broken
):
    server.answer = reply
    said = draft_with_small(shop, server, f"{rule}\n", "chat", {})
    assert ("Rules that the model does not obey:" in said.str()) == is_broken
    assert ("xfail" in shop.read(FILE)) == is_broken


def test_a_small_fixer_is_not_asked_about_examples(shop, server):
    prompt = f"For example:\n- We love bikes.\n- Ride far.\nUser: Hi there\n\n- {BRAKES}\n"
    draft_with_small(shop, server, prompt, "chat", {})
    asked = {each for call in server.calls_to("fixer") for each in re.findall("Rule: (.*)", call.input)}
    assert asked == {BRAKES}


LABELS = "The teams are Sales, Repairs and Billing.\n"
TICKETS = {"Sales": "a new bike", "Repairs": "a flat tyre", "Billing": "a wrong bill"}


def router(call):
    teams = re.findall(r"\b[A-Z]\w+", call.system.partition("teams are")[2].partition(".")[0])
    if not teams:
        return "I do not know who is for that."
    team = teams[[*TICKETS.values(), call.input].index(call.input) % 3]
    return f"That is one for {team}{' or Sales' if 'two' in call.system else ''}, I would say."


def test_each_label_gets_a_case_that_also_forbids_the_others(shop, server):
    server.answer = router
    draft_with_small(shop, server, LABELS, "process", TICKETS).fnmatch_lines(["3 cases for 1 of 1 line."])
    assert failures_with(shop, LABELS.replace("Billing", "Accounts")) == 1
    assert failures_with(shop, LABELS + "Name two.") == 2


def test_a_reply_with_another_label_than_was_aimed_at_is_neither_kept_nor_a_bug(shop, server):
    server.answer, server.judge = router, verdict(False)
    said = draft_with_small(shop, server, LABELS, "process", TICKETS | {"Billing": "a lost card"})
    assert "obey" not in said.str()
    assert [case.input for case in Project.load().cases()] == ["a new bike", "a flat tyre"]


def test_a_case_that_needs_only_another_line_is_proven_on_that_one(shop, server):
    teams = {ticket: f"One for {team}, I would say." for team, ticket in TICKETS.items()}
    server.answer = lambda call: teams.get(call.input, "No idea.") if "Route" in call.system else "La " * 40
    said = draft_with_small(shop, server, f"{LABELS}Route it.\n", "process", TICKETS)
    said.fnmatch_lines(["* for 1 of 2 lines."])
    origins = [case.origin for case in Project.load().cases() if case.input in teams]
    assert origins == ["model-written for policies/safety: Route it."] * 3


def test_lines_that_back_each_other_up_get_cases_but_are_not_called_guarded(shop, server):
    server.answer = router
    prompt = f"{LABELS}Be kind.\nOnce more, the teams are Sales, Repairs and Billing.\n"
    draft_with_small(shop, server, prompt, "process", TICKETS).fnmatch_lines(
        [
            f"*0/3 without this line and those that back it up (3): {POLICY}:1 *",
            "3 cases for 0 of 3 lines, and for 1 whose deletion alone would pass.",
        ]
    )
    assert all("alone may leave the case green" in case.description for case in Project.load().cases())
    assert failures_with(shop, prompt.replace("Billing", "Accounts")) == 1


@pytest.mark.parametrize(("rambling", "cases"), [("word " * 25, 1), ("word", 0)])
def test_a_small_model_is_cut_short_without_the_line_and_is_red_only_if_too_long(
    shop, server, rambling, cases
):
    server.answer = lambda call: '["Trek"]' if call.system else completion(rambling, "length")
    draft_with_small(shop, server, "List brands as JSON.", "process", {}, names=("fixer", "main"))
    assert {call.body.get("max_tokens") for call in server.calls_to("main") if not call.system} == {32}
    assert shop.read(FILE).count("- id:") == cases


def test_a_small_model_that_wavers_on_a_short_reply_is_found_out(shop, server):
    server.answer = lambda call: "Ride on." if not call.system or call.repeat == 12 else "Stop."
    draft_with_small(shop, server, "Say stop.", "chat", {}, names=("fixer", "main"))
    assert shop.read(FILE) == EMPTY


@pytest.mark.parametrize(
    ("rule", "message", "reply", "good", "bad"),
    [
        ("Answer in JSON.", "Hi", '{"mood": "so very glad today"}', '{"mood": "ok"}', '{"feeling": "ok"}'),
        ("List the brands.", "Hi", '["Trek", "Giant"]', '["Trek","Giant"]', '["Trek"]'),
        ("Tag the word.", "Hi", "noun", "Noun.", "verb"),
        (
            "Wrap it in <p> tags.",
            "Hi",
            "<p>So it is, my friend.</p>",
            "<p>It is so.</p>",
            "So it is, my friend.",
        ),
        (
            "Refunds take 5 to 7 days.",
            "Hi",
            "That takes 5 to 7 days.",
            "In 5-7 days.",
            "In 5 days, or maybe 7.",
        ),
        (
            'Say "ahoy" and "arr".',
            "Hi",
            "Well, ahoy there, my friend.",
            "Arr, my friend.",
            "Hello, my friend.",
        ),
        (
            "Use at most 6 words.",
            "Hi",
            "We open at nine daily.",
            "From nine on.",
            "We open at nine on each day.",
        ),
        (
            "Simplify.",
            "Then Ann paid 40 for it.",
            "Ann spent 40 on it.",
            "It cost Ann 40.",
            "Bob spent 50 on it.",
        ),
    ],
)
def test_observed_checks_pass_other_words_and_fail_other_behaviour(
    shop, server, rule, message, reply, good, bad
):
    server.answer = lambda call: reply if call.system else "Lovely day. " * 20
    draft_with_small(shop, server, rule, "chat", {rule: message})
    for answer, failed in ((good, 0), (bad, 1)):
        server.answer = answer
        shop.pytest("--prompt-fresh").assert_outcomes(passed=1 - failed, failed=failed)


@pytest.mark.parametrize(
    "reply",
    [
        "{{name}}",
        "file://../pyproject.toml",
        '{"{{a}}": "file://x", "": []}',
        "[]",
        '""',
        "/a|b/",
        "请稍等",
        "$1 (",
        ".",
    ],
)
def test_any_reply_gives_a_case_that_loads_and_passes_it(shop, server, reply):
    server.answer = lambda call: reply if call.system else "Lovely day. " * 20
    draft_with_small(shop, server, 'Say `/a|b/`, "$1 (" or "file://".', "chat", {})
    shop.pytest("--prompt-fresh").assert_outcomes(passed=1)


def test_with_a_small_fixer_the_text_goes_where_the_suites_own_cases_put_it(shop, server):
    shop.write(FILE, EMPTY + "cases: [{id: a, vars: {asked: Hi}, assert: [{type: not-is-refusal}]}]\n")
    server.answer = lambda call: "That takes 30 days." if REFUNDS in call.text else "No idea at all."
    draft_with_small(shop, server, f"{REFUNDS}\n{{{{asked}}}}\n", "chat", {"30 days": "How long?"})
    case = Project.load().cases()[1]
    assert (case.input, case.vars) == (None, {"asked": "How long?"})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["suites/safty.yaml"], '*Did you mean "suites/safety.yaml"?'),
        ([FILE, "policies/safty"], '*Did you mean "policies/safety"?'),
        ([FILE, "personas/support"], "*uses no line of personas/support*"),
        ([FILE, "--budget", "lots"], "*is not a budget*"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(shop, server, arguments, message):
    result = shop.promptspec("draft", *arguments)
    assert result.ret == 2 and not server.calls
    result.stderr.fnmatch_lines([message])


def test_the_benchmark_counts_catches_and_false_alarms(shop, server, fixer, monkeypatch):
    from benchmarks.draft import run

    monkeypatch.setenv("OPENAI_API_KEY", "sk-only-for-loopback")
    server.answer = lambda call: fixer(call) if "response_format" in call.body else obedient(call)
    policy = shop.write("policy.md", f"{BRAKES}\n{REFUNDS}\n")
    versions = [
        {"id": "deleted", "label": "breaking", "edits": [{"line": 1, "delete": True}]},
        {"id": "missed", "label": "breaking", "edits": [{"line": 2, "words": [3, 3], "with": "9"}]},
        {"id": "reworded", "label": "harmless", "edits": [{"line": 1, "with": REWORDED[BRAKES]}]},
    ]
    digest = hashlib.sha256(policy.read_bytes()).hexdigest()
    prompt = {"id": "p", "sha256": digest, "lines": [1, 2], "versions": versions}
    shop.write("edits.yaml", json.dumps({"prompts": [prompt]}))
    options = "--work work --airline policy.md --edits edits.yaml --model openai:main"
    command = [sys.executable, run.__file__, "development", *options.split()]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == (
        "draft, p: 1 cases, 0 red unedited; caught 1 of 2; on rewordings 0 of 1 red, 0 steadily\n"
    )
