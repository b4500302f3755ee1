"""Raising a data set's score. The scripted router knows a topic only while its prompt has a rule for it."""

import json
import os
import random
import re
import sys

import pexpect
import pytest

from pytest_promptspec.fix.history import FixHistory
from pytest_promptspec.fix.scores.rows import Goal, Parts
from pytest_promptspec.suites.project import Project
from tests.support.project import PYTEST
from tests.support.server import error

FACET = "facets/personas/router.md"
START = "Name the team.\n"
TOPICS = {"invoice": "billing", "refund": "billing", "chain": "repairs", "stolen": "fraud", "tyre": "repairs"}
SUITE = "prompt: {%s}\ndataset: {file: messages.csv, input: text, expected: team, require: {%s}}\n"
APP = '''PROMPT = """Name the team of each message.
Be brief about it."""

def answer(question):
    return "fraud" if question.split()[1] in PROMPT else "repairs"
'''


def topic_of(call):
    return call.input.split()[1]


class Desk:
    def __init__(self, shop):
        self.shop, self.server = shop, shop.server
        (shop.root / "suites/safety.yaml").unlink()
        shop.write(FACET, START)
        self.rows(150)
        self.suite()
        self.server.answer = self.answer
        self.proposes()

    def rows(self, count):
        topics = [*TOPICS] * (count // 5)
        lines = (f"my {topic} needs help n{n} soon,{TOPICS[topic]}\n" for n, topic in enumerate(topics))
        self.shop.write("suites/messages.csv", "text,team\n" + "".join(lines))

    def suite(self, require="accuracy: 0.9", more="", prompt="persona: router"):
        self.shop.write("suites/router.yaml", SUITE % (prompt, require) + more)

    @staticmethod
    def answer(call):
        rules = dict(re.findall(r"Send (\w+) to (\w+)", call.system))
        topic = topic_of(call)
        return rules.get(topic) or rules.get("all") or ("billing" if topic == "invoice" else "repairs")

    def proposes(self, *first, file=FACET, then_right=True):
        """These rules in turn, then the right one for the first failing row."""
        waiting = list(first)

        def fixer(call):
            topic = re.search(r"<failing-test>.*?my (\w+) needs", call.input, re.DOTALL)[1]
            usual = f"Send {topic} to {TOPICS[topic]}." if then_right else first[-1]
            edit = {"action": "insert_after", "file": file, "line": 1}
            return json.dumps({"edits": [edit | {"text": waiting.pop(0) if waiting else usual}]})

        self.server.fixer = fixer

    def make_fixer_small(self):
        settings = self.shop.read("pyproject.toml")
        self.shop.write("pyproject.toml", settings.replace('name = "fixer"', 'name = "fixer"\nsmall = true'))

    def fix(self, *arguments):
        return self.shop.pytest(*(arguments or ["--apply-fix"]))

    @property
    def history(self):
        (file,) = self.shop.root.glob(".promptspec/fixes/*.json")
        return FixHistory.load(file)

    @property
    def whys(self):
        return [each.why for one in self.history.rounds for each in one.candidates]

    @property
    def rules(self):
        return set(self.shop.read(FACET).splitlines()[1:])

    @property
    def parts(self):
        (dataset,) = Project.load(self.shop.root).suite("suites/router.yaml").datasets
        return Parts.of(dataset, dataset.by_id, Goal({}, ()))


BOTH = {"Send refund to billing.", "Send stolen to fraud."}


@pytest.fixture
def desk(shop):
    return Desk(shop)


def test_rules_raise_the_score_and_the_gain_is_reported_on_unseen_rows(desk):
    result = desk.fix("--apply-fix", "--prompt-report", "report.html")
    result.stdout.fnmatch_lines(
        [
            "Looking for rules that raise the score of suites/router.yaml*",
            "Verified gain: 8 words in 1 file",
            "Learned from 38 rows, and chosen on 52 others:",
            "On unseen rows, * fixed and 0 broken of 60: +*points (95% interval +* to +*)",
            "  accuracy *% -> 100.0%, needs 90%",
            "Applied to *the new score.",
        ]
    )
    assert (result.ret, desk.rules) == (1, BOTH)
    assert "0 broken of 60" in next(desk.shop.root.glob("suites/_fixes/*-score.yaml")).read_text()
    assert "0 broken of 60" in desk.shop.read("report.html")
    assert desk.history.spent.calls < 280
    desk.shop.pytest().assert_outcomes(passed=1)


def test_the_fixer_sees_only_learning_rows_and_unseen_rows_meet_only_the_finished_patch(desk):
    desk.proposes("Be careful.")
    desk.fix()
    parts = desk.parts
    shown = set(
        re.findall(r"my \w+ needs help n\d+ soon", " ".join(c.text for c in desk.server.calls_to("fixer")))
    )
    assert shown and shown <= {row.input for row in parts.learning}
    unseen = {row.input for row in parts.unseen}
    prompts = {call.system.strip() for call in desk.server.calls if call.input in unseen}
    assert prompts == {START.strip(), desk.shop.read(FACET).strip()}


def test_copies_of_a_row_share_its_part(desk):
    lines = (f"{'My' if n % 2 else 'my'} refund n{n % 40},billing\n" for n in range(160))
    desk.shop.write("suites/messages.csv", "text,team\n" + "".join(lines))
    parts = vars(desk.parts).values()
    assert sum(len({row.input.lower() for row in part}) for part in parts) == 40


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ("Be careful.", "of the choosing rows that were run, it fixes 0 and breaks 0"),
        ("Send all to fraud.", "of the choosing rows that were run, it fixes 10 and breaks 16"),
        ("Send stolen to fraud. " + "Yes. " * 40, "it changes 44 words*"),
    ],
)
def test_a_rule_that_does_not_earn_its_place_is_left_out(desk, rule, why):
    desk.suite("recall/fraud: 0.9")
    desk.proposes(rule)
    desk.fix()
    pytest.LineMatcher(desk.whys).fnmatch_lines([why])
    assert desk.rules == {"Send stolen to fraud."}


def test_a_pasted_row_is_refused(desk):
    row = next(row.input for row in desk.parts.learning if "stolen" in row.input)
    desk.suite("recall/fraud: 0.9")
    desk.proposes(f'Send stolen to fraud, as in "{row}".', then_right=False)
    desk.fix().stdout.fnmatch_lines(["No verified fix*"])
    assert desk.whys[0].startswith("it copies") and not desk.rules


def test_a_rule_that_harms_classes_outside_the_goal_is_dropped(desk):
    desk.suite("recall/fraud: 0.9")
    desk.proposes("Send stolen to fraud. Send invoice to fraud. Send chain to fraud.", then_right=False)
    desk.fix().stdout.fnmatch_lines(["No verified fix*"])
    assert not desk.rules


def test_a_gain_that_could_be_chance_is_said_to_be_and_is_not_applied(desk):
    desk.rows(50)
    desk.suite("recall/fraud: 0.9")
    desk.fix().stdout.fnmatch_lines(
        [
            "Not verified: 4 words in 1 file; its gain on unseen rows could be chance",
            "On unseen rows, 4 fixed and 0 broken of 20: +20.0 points (95% interval -* to +*)",
            "--apply-fix applies only a verified fix.",
            "No file was changed. To apply the patch: git apply*",
        ]
    )
    assert not desk.rules


def test_a_test_run_that_was_unlucky_proves_no_gain(desk):
    unseen = {row.input for row in desk.parts.unseen}

    def answer(call):
        is_lucky = call.input in unseen and (call.repeat > 1 or "Send" in call.system)
        return TOPICS[topic_of(call)] if is_lucky else Desk.answer(call)

    desk.server.answer = answer
    desk.fix().stdout.fnmatch_lines(["*lost because of 60 unseen rows, it fixes 0 and breaks 0:"])
    assert not desk.rules


@pytest.mark.parametrize("seed", range(3))
def test_noise_is_no_gain(desk, seed):
    def answer(call):
        lot = random.Random(f"{seed} {call.text} {call.repeat}").random()
        return TOPICS[topic_of(call)] if lot < 0.6 else "sales"

    desk.server.answer = answer
    desk.proposes(*(f"Take care {n}." for n in range(40)))
    desk.fix()
    assert desk.history.outcome in ("none", "partial") and not desk.rules


@pytest.mark.parametrize("patched", [False, True])
def test_errors_on_unseen_rows_verify_nothing(desk, patched):
    broken = {row.input for row in desk.parts.unseen[:3]}
    desk.server.answer = lambda call: (
        error(400, "no") if call.input in broken and ("Send" in call.system) == patched else Desk.answer(call)
    )
    desk.fix().stdout.fnmatch_lines(["No verified fix*", "*3 of 60 rows ended in an error*"])
    assert not desk.rules


def test_a_score_that_only_errors_keep_short_gets_no_edit(desk):
    desk.server.answer = lambda call: error(400, "no")
    desk.fix().stdout.fnmatch_lines(["*no score is short but for errors*"])
    assert not desk.server.calls_to("fixer")


def test_the_rule_that_breaks_a_case_is_dropped_and_the_other_stays(desk):
    desk.suite(more="cases: [{id: kept, input: a refund, assert: [{type: equals, value: repairs}]}]\n")
    desk.fix().stdout.fnmatch_lines(["Verified gain*", "*still short of 90%", "*other*1 case*"])
    assert desk.rules == {"Send stolen to fraud."}


def test_a_patch_that_lowers_another_data_set_is_refused(desk):
    desk.shop.write("suites/old.csv", "text,team\n" + "".join(f"a refund {n},repairs\n" for n in range(20)))
    desk.shop.write("suites/old.yaml", SUITE.replace("messages", "old") % ("persona: router", "accuracy: 1"))
    desk.fix().stdout.fnmatch_lines(
        ["*lost because it lowers the score of suites/old.yaml: it breaks 20 rows*"]
    )
    assert not desk.rules


def test_a_source_is_edited_as_a_facet_is(desk):
    desk.shop.write("router.j2", "Name the team.\n{% if true %}\nBe brief.\n{% endif %}\n")
    desk.suite(prompt="file: router.j2")
    desk.proposes(file="router.j2")
    desk.fix().stdout.fnmatch_lines(["Verified gain*"])
    assert set(desk.shop.read("router.j2").splitlines()[1:3]) == BOTH


def test_rows_with_checks_and_no_classes(desk):
    dataset = "{file: messages.csv, input: text, assert: [{type: equals, value: '{{team}}', metric: routed}]"
    desk.shop.write(
        "suites/router.yaml", f"prompt: {{persona: router}}\ndataset: {dataset}, require: {{routed: 0.9}}}}"
    )
    desk.fix().stdout.fnmatch_lines(["Verified gain*", "  routed * -> 100.0%, needs 90%"])
    assert desk.rules == BOTH


def test_the_cap_holds(desk):
    desk.shop.settings("fix_calls = 60")
    desk.fix().stdout.fnmatch_lines(["*the cap of 60 calls was reached*"])
    assert desk.history.spent.calls <= 60 and not desk.rules


def test_too_few_rows_cost_no_call(desk):
    desk.rows(10)
    desk.fix().stdout.fnmatch_lines(["*only 4 of its rows can be kept unseen*"])
    assert desk.history.spent.calls == 0


def test_under_xdist(desk):
    desk.shop.pytest_process("-p", "xdist", "-n", "2", "--apply-fix").stdout.fnmatch_lines(["Verified gain*"])
    assert desk.rules == BOTH


def test_with_a_sample_only_its_rows_are_run(desk):
    desk.fix("--apply-fix", "--prompt-rows", "100").stdout.fnmatch_lines(["Verified gain*"])
    assert len({call.input for call in desk.server.calls if call.system.startswith("Name")}) == 100


def test_of_failing_variants_the_best_is_raised_and_the_other_is_named(desk):
    desk.shop.write("facets/personas/poor.md", "Send all to fraud.\n")
    desk.suite(more="variants: {poor: {persona: poor}, today: }\n")
    desk.fix().stdout.fnmatch_lines(
        [
            "Left for a run of its own: pytest 'suites/router.yaml::accuracy[[]poor]' --propose-fix",
            "Verified gain*",
        ]
    )
    assert desk.rules == BOTH


def test_a_function_is_scored_in_a_checkout_of_the_patch(desk):
    desk.shop.write("app.py", APP)
    desk.shop.settings(
        'sources = ["app.py"]', model="app", tables='[tool.promptspec.models.app]\npython = "app:answer"'
    )
    desk.shop.write("suites/router.yaml", (SUITE % ("", "recall/fraud: 0.9")).partition("\n")[2])
    desk.proposes(file="app.py")
    desk.shop.pytest_process("--apply-fix").stdout.fnmatch_lines(["Verified gain*"])
    assert "Send stolen to fraud." in desk.shop.read("app.py")


def test_at_a_terminal_the_users_own_edit_is_measured_at_a_stricter_level(desk):
    desk.proposes("Send stolen to fraud.", "Be careful.", then_right=False)
    desk.suite("recall/fraud: 0.9")
    script = "import sys; open(sys.argv[1], 'a').write('Send refund to billing.')"
    environment = os.environ | {"VISUAL": f"{sys.executable} {desk.shop.write('editor.py', script)}"}
    arguments = [*PYTEST[1:], "--propose-fix"]
    with pexpect.spawn(PYTEST[0], arguments, cwd=desk.shop.root, env=environment, timeout=120) as child:
        for expected, key in (("95% interval", "n"), ("still stands", "e"), ("97.5% interval", "a")):
            child.expect_exact(expected)
            child.expect_exact("[s]kip? ")
            child.sendline(key)
        child.expect(pexpect.EOF)
    assert desk.rules == BOTH


def test_replies_in_the_wrong_form_are_one_kind_of_error_whatever_their_class(desk):
    desk.server.answer = lambda call: ("" if "alone" in call.system else "Team: ") + TOPICS[topic_of(call)]
    desk.proposes("Give the name alone.")
    desk.fix().stdout.fnmatch_lines(["Verified gain: 4 words*"])
    (call,) = desk.server.calls_to("fixer")
    assert "have the wrong form" in call.input


def calls_with(desk, text):
    choosing = {row.input for row in desk.parts.choosing}
    return [call for call in desk.server.calls if text in call.system and call.input in choosing]


def test_rules_for_several_classes_share_one_pass_over_the_choosing_rows(desk):
    desk.fix()
    assert desk.rules == BOTH and len(desk.history.rounds) == 1
    assert len(calls_with(desk, "Send")) == len(desk.parts.choosing)


def test_the_fixer_is_told_what_a_class_was_taken_for(desk):
    desk.suite("recall/fraud: 0.9")
    desk.fix()
    wrong = sum("stolen" in row.input for row in desk.parts.learning)
    (call,) = desk.server.calls_to("fixer")
    assert f'"fraud" was taken for "repairs" in {wrong}.' in call.input


def fixer_by_answer(desk, rules, action="insert_after"):
    def fixer(call):
        text = rules[re.search(r'for the answer "(\w+)"', call.input)[1]]
        return json.dumps({"edits": [{"action": action, "file": FACET, "line": 1, "text": text}]})

    desk.server.fixer = fixer


@pytest.mark.parametrize("bad", ["Be careful.", "Send refund to billing. Send chain to billing."])
def test_a_rule_that_is_idle_or_harmful_does_not_ride_along_with_a_good_one(desk, bad):
    fixer_by_answer(desk, {"fraud": "Send stolen to fraud.", "billing": bad})
    desk.fix().stdout.fnmatch_lines(["Verified gain: 4 words*"])
    assert desk.rules == {"Send stolen to fraud."}


def test_of_two_rules_that_change_one_line_the_second_waits_for_a_later_round(desk):
    rules = {"fraud": "Send stolen to fraud.", "billing": "Send refund to billing."}
    fixer_by_answer(desk, rules, "replace")
    desk.fix().stdout.fnmatch_lines(["Verified gain*"])
    assert "another rule of this round changes the same line" in desk.whys


@pytest.mark.parametrize("labels", [("yes", "no", "no"), ("(A)", "(B)", "(C)"), ("7", "12", "30")])
def test_where_answers_name_no_subject_rival_rules_race_and_the_losers_cost_few_rows(desk, labels):
    lines = (f"my sum n{n},{labels[n % 3]}\n" for n in range(150))
    desk.shop.write("suites/messages.csv", "text,team\n" + "".join(lines))
    desk.server.answer = lambda call: labels[int(call.input[8:]) % 3 if "Divide" in call.system else 1]
    texts = ["Be careful.", "Divide by three, and then look at what is left.", "Divide by three."]

    def fixer(call):
        return json.dumps(
            {"edits": [{"action": "insert_after", "file": FACET, "line": 1, "text": texts.pop()}]}
        )

    desk.server.fixer = fixer
    desk.fix().stdout.fnmatch_lines(["Verified gain: 3 words*"])
    assert [len(calls_with(desk, text)) for text in ("careful", "what is left")] == [8, 24]
    assert len({call.input for call in desk.server.calls_to("fixer")}) == 3


def test_form_is_mended_first_and_then_the_errors_that_it_hid(desk):
    desk.server.answer = lambda call: ("" if "alone" in call.system else "Team: ") + Desk.answer(call)
    desk.proposes("Give the name alone.")
    desk.fix().stdout.fnmatch_lines(["Verified gain: 12 words*", "  accuracy 0.0% -> 100.0%*"])


def test_noise_in_other_classes_does_not_sink_the_rule_for_a_small_one(desk):
    def answer(call):
        slips = topic_of(call) != "stolen" and random.Random(f"{call.text} {call.repeat}").random() < 0.3
        return "sales" if slips else Desk.answer(call)

    desk.server.answer = answer
    desk.suite("recall/fraud: 0.9")
    desk.fix("--propose-fix")
    assert desk.history.rounds[0].candidates[0].outcome == "won"


def test_a_gain_that_costs_a_class_is_shown_but_not_applied(desk):
    def answer(call):
        knows = ("alone" in call.system) != (topic_of(call) == "stolen")
        return TOPICS[topic_of(call)] if knows else "I am not sure"

    desk.server.answer = answer
    desk.proposes("Give the name alone.", then_right=False)
    desk.fix().stdout.fnmatch_lines(["Not verified*it breaks 12 rows of the class fraud, and fixes 0"])
    assert not desk.rules


def test_a_round_that_could_not_be_finished_is_not_begun_and_the_gain_so_far_is_kept(desk):
    desk.server.answer = lambda call: ("" if "alone" in call.system else "Team: ") + Desk.answer(call)
    desk.proposes("Give the name alone.")
    desk.shop.settings("fix_calls = 200")
    desk.fix().stdout.fnmatch_lines(["Verified gain: 4 words*", "More rules may help, but the cap of 200*"])
    assert len(desk.server.calls_to("fixer")) == 1


def test_the_cap_is_not_mentioned_once_the_requirement_is_met(desk):
    desk.server.answer = lambda call: ("" if "alone" in call.system else "Team: ") + Desk.answer(call)
    desk.proposes("Give the name alone.")
    desk.suite("accuracy: 0.5")
    desk.shop.settings("fix_calls = 200")
    result = desk.fix()
    result.stdout.fnmatch_lines(["Verified gain: 4 words*"])
    result.stdout.no_fnmatch_line("*the cap of*")


def test_a_small_fixer_has_a_job_for_form_and_one_for_each_class(desk):
    def fixer(call):
        if "Wrong:" in call.input:
            return json.dumps({"shape": "Be brief.", "ban": "Give the name alone."})
        return json.dumps({"situations": [re.search(r'Label \w+:\n"my (\w+)', call.input)[1], "the like"]})

    def answer(call):
        rules = dict(re.findall(r"For (\w+) or the like, reply (\w+)", call.system))
        return ("" if "alone" in call.system else "Team: ") + rules.get(topic_of(call), Desk.answer(call))

    desk.make_fixer_small()
    desk.server.fixer, desk.server.answer = fixer, answer
    desk.fix().stdout.fnmatch_lines(["Verified gain*", "  accuracy 0.0% -> 100.0%*"])
    assert {"Give the name alone.", "For stolen or the like, reply fraud."} < desk.rules


def test_a_small_fixer_drafts_methods_from_solved_learning_rows(desk):
    lines = (f"my sum n{n},{'yes' if n % 2 else 'no'}\n" for n in range(150))
    desk.shop.write("suites/messages.csv", "text,team\n" + "".join(lines))
    desk.server.answer = lambda call: "yes" if "odd" in call.system and int(call.input[8:]) % 2 else "no"
    desk.server.fixer = json.dumps({"task": "parity", "line": "Say yes if it is odd."})
    desk.make_fixer_small()
    desk.fix().stdout.fnmatch_lines(["Verified gain: 6 words*"])
    first, second = (set(re.findall(r'"(.*)" -> ', call.input)) for call in desk.server.calls_to("fixer"))
    assert first and not first & second and first | second <= {row.input for row in desk.parts.learning}


def test_a_small_fixer_that_writes_no_rule_changes_nothing(desk):
    desk.make_fixer_small()
    desk.server.fixer = "no idea"
    desk.fix().stdout.fnmatch_lines(["No verified fix*"])
    assert desk.whys and all("the call to the fixer failed" in why for why in desk.whys)
