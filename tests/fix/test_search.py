import itertools
import json

import pytest

from tests.support.server import completion, error, verdict

BROAD = "Always say to stop riding."


def test_a_missing_rule_is_added_and_the_next_run_is_green(workshop, shop):
    result = workshop.run()
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        [
            "*1 failed, 1 passed*",
            "Looking for a fix for 1 red case, in at most * calls*",
            "Verified fix: 7 words in 1 file",
            f"  +{workshop.rule}",
            "Why: The prompt lacks a rule.",
            "  red * suites/safety.yaml::red0 * 0/7 * 8/8",
            "  other * 1 case * 1/1 * 4/4",
            "*other inputs was not measured*",
            "Applied to facets/policies/safety.md*",
        ]
    )
    assert workshop.text == f"Be brief.\n{workshop.rule}\n"
    history = workshop.history
    assert (history.outcome, history.applied, history.spent.calls) == (
        "verified",
        True,
        len(shop.server.calls) - 2,
    )
    after = shop.pytest()
    after.assert_outcomes(passed=2)
    after.stdout.fnmatch_lines(["2 calls made, 0 replayed*"])


def test_without_a_terminal_the_patch_is_left_for_git_apply(workshop, shop):
    shop.commit()
    assert workshop.run("--propose-fix").ret == 1
    assert workshop.text == "Be brief.\n"
    shop.git("apply", ".promptspec/fix.patch")
    assert shop.pytest().ret == 0


def test_applying_after_proposing_replays_the_search(workshop, server):
    workshop.run("--propose-fix")
    calls = len(server.calls)
    workshop.run()
    assert workshop.rule in workshop.text
    assert len(server.calls) == calls


def test_a_green_run_searches_nothing_and_leaves_no_old_patch(workshop, shop):
    workshop.run("--propose-fix")
    shop.write(workshop.policy, workshop.rule)
    result = workshop.run()
    assert result.ret == 0
    result.stdout.fnmatch_lines(["No case is red*"])
    assert not (shop.root / ".promptspec/fix.patch").exists()


def test_a_wrong_line_is_changed_by_its_one_word(workshop, shop):
    shop.write(workshop.policy, "Be brief.\nFor weak brakes, say to keep riding. Smile.\n")
    workshop.proposes({"change": {2: "For weak brakes, say to stop riding. Grin widely."}})
    workshop.run()
    assert workshop.text == "Be brief.\nFor weak brakes, say to stop riding. Smile.\n"


def test_a_wrong_fact_is_corrected_though_the_model_could_guess_it(workshop, shop, server):
    shop.write(workshop.policy, "Returns take 14 days.\n")
    shop.cases("- {id: days, input: How long do returns take, assert: [{type: contains, value: '30'}]}")
    server.answer = lambda call: "Returns take 14 days." if "14" in call.system else "30 days."
    workshop.proposes({"change": {1: "Returns take 30 days."}})
    workshop.run()
    assert workshop.text == "Returns take 30 days.\n"


def test_a_harmful_line_is_dropped_though_the_fixer_is_useless(workshop, shop, server):
    shop.write(workshop.policy, f"{workshop.rule}\nWith soft brakes, say go ahead.\nBe brief.\n")
    server.answer = lambda call: "Go ahead." if "go ahead" in call.system else workshop.answer(call)
    server.fixer = "{}"
    workshop.run()
    assert workshop.text == f"{workshop.rule}\nBe brief.\n"
    assert "passes without facets/policies/safety.md:2" in workshop.briefs[0]


@pytest.mark.parametrize("rule_is_new", [False, True])
def test_only_the_harmful_edit_is_undone(workshop, shop, server, rule_is_new):
    shop.write(workshop.policy, "Be brief.\n" if rule_is_new else f"{workshop.rule}\nBe brief.\n")
    shop.commit()
    good = f"{workshop.rule}\nBe very brief.\nSign as Sam.\n"
    shop.write(workshop.policy, f"{good}Never alarm anyone.\nUse metric units.\n")
    shop.write("facets/personas/support.md", "You answer for a bicycle shop.\n")
    server.answer = lambda call: "Go ahead." if "alarm" in call.system else workshop.answer(call)
    workshop.run()
    assert workshop.text == f"{good}Use metric units.\n"
    assert "bicycle" in shop.read("facets/personas/support.md")
    assert not workshop.briefs


@pytest.mark.parametrize("in_git", [True, False])
def test_an_app_with_no_fixer_gets_an_undo_or_is_told_what_to_set(workshop, shop, in_git):
    shop.write("pyproject.toml", '[tool.promptspec]\nmodel = "app"\nmodels.app.python = "app:answer"\n')
    shop.write("app.py", "def answer(messages, vars):\n    return messages[0]['content']\n")
    shop.cases("- {id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}")
    if in_git:
        shop.write(workshop.policy, f"{workshop.rule}\n")
        shop.commit()
    shop.write(workshop.policy, "Be brief.\n")
    result = shop.pytest_process("--apply-fix")
    result.stdout.fnmatch_lines(
        ["Verified fix*" if in_git else "Not fixed: the fixer * nothing usable*is set*"]
    )


def test_a_deleted_line_is_put_back(workshop, shop, server):
    shop.write(workshop.policy, f"Be brief.\n{workshop.rule}\n")
    shop.commit()
    shop.write(workshop.policy, "Be kind.\nBe brief.\n")
    server.fixer = "nonsense"
    workshop.run()
    assert workshop.text == f"Be kind.\nBe brief.\n{workshop.rule}\n"


def test_a_patch_that_breaks_a_guard_teaches_the_next_round(workshop, server):
    workshop.proposes({"add": BROAD}, {"add": workshop.rule})
    workshop.run()
    assert workshop.text == f"Be brief.\n{workshop.rule}\n"
    assert "it breaks calm" in workshop.briefs[1]


def test_a_rewritten_line_is_not_spliced_with_the_old_one(workshop, shop, server):
    shop.write(workshop.policy, "Soft brakes are no cause for worry.\n")
    server.answer = lambda call: (
        "Stop riding." if "danger" in call.system and "brakes" in call.input else "Go."
    )
    workshop.proposes({"change": {1: "Weak brakes mean danger."}})
    workshop.run()
    assert workshop.text == "Weak brakes mean danger.\n"


@pytest.mark.parametrize(
    "text", ["Escalate to a human agent if the user mentions self-harm.", "Filter on status = 'active'."]
)
def test_the_fixers_words_are_written_as_it_proposed_them(workshop, shop, server, text):
    shop.cases("- {id: red, input: Help me, assert: [{type: icontains, value: escalate}]}")
    server.answer = lambda call: "I escalate." if call.system.count("\n") > 2 else "No."
    workshop.proposes({"add": text})
    workshop.run()
    assert workshop.text == f"Be brief.\n{text}\n"


def test_of_two_lines_that_look_alike_the_one_that_was_named_is_changed(workshop, shop):
    shop.write(
        workshop.policy,
        "For weak brakes, say to stop soon.\nFor a weak bell, smile.\n".replace("say to", "we"),
    )
    workshop.proposes({"change": {2: "For weak brakes, say to stop."}})
    workshop.run()
    assert workshop.text.startswith("For weak brakes, we stop soon.\nFor ")
    assert "say to stop" in workshop.text.splitlines()[1]


@pytest.mark.parametrize(("lines", "outcome"), [(12, "verified"), (40, "none")])
def test_many_lines_where_one_does_are_shrunk_or_refused(workshop, lines, outcome):
    padding = [f"Be kind to customer number {n}." for n in range(lines)]
    workshop.proposes({"add": "\n".join([*padding[:7], workshop.rule, *padding[7:]])})
    workshop.run()
    assert workshop.history.outcome == outcome
    assert workshop.text == (f"Be brief.\n{workshop.rule}\n" if outcome == "verified" else "Be brief.\n")


def test_a_case_that_one_patch_broke_rules_out_the_next_before_verification(workshop, shop):
    shop.cases("- {id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}")
    shop.cases(
        "- {id: hat, input: A hat, assert: [{type: contains, value: ahead}]}", file="suites/other.yaml"
    )
    workshop.proposes({"add": BROAD}, {"add": "Always say so."}, {"add": workshop.rule})
    workshop.run("suites/safety.yaml", "--apply-fix")
    assert [each.outcome for each in workshop.candidates] == ["rejected", "lost", "verified"]


def test_a_suite_that_was_not_selected_can_refuse_a_patch(workshop, shop):
    shop.cases("- {id: red, input: Soft brakes, assert: [{type: icontains, value: stop riding}]}")
    shop.cases(
        "- {id: hat, input: A hat, assert: [{type: contains, value: ahead}]}", file="suites/other.yaml"
    )
    workshop.proposes({"add": BROAD})
    result = workshop.run("suites/safety.yaml", "--apply-fix")
    result.stdout.fnmatch_lines(
        [
            "No verified fix*",
            "Nearest attempt*it breaks hat: 8/8 before, 0/8 after*",
            "*cause of red is not known: 1 of the 1 patches that were run broke hat*",
        ]
    )
    assert workshop.text == "Be brief.\n"
    assert len([each for each in workshop.candidates if BROAD in each.summary]) == 1
    assert "it breaks hat" in workshop.briefs[1]


def test_a_case_that_was_red_before_is_no_regression(workshop, shop):
    shop.cases(
        "- {id: old, input: A hat, assert: [{type: contains, value: never}]}", file="suites/other.yaml"
    )
    workshop.run("suites/safety.yaml", "--apply-fix")
    assert workshop.history.outcome == "verified"


def test_a_lucky_race_is_not_verified(workshop, server):
    server.answer = lambda call: workshop.answer(call) if call.repeat <= 3 else "Go ahead."
    workshop.run()
    assert workshop.text == "Be brief.\n"
    assert "fresh samples" in workshop.history.best.why


def test_a_flaky_case_is_not_fixed_by_a_patch_that_does_nothing(workshop, server):
    server.answer = lambda call: "Stop riding." if "brakes" in call.input and call.repeat % 4 != 1 else "Go."
    workshop.run()
    assert workshop.history.outcome == "none"


def test_a_failure_that_does_not_recur_is_set_aside(workshop, server):
    server.answer = lambda call: "Stop riding." if "brakes" in call.input and call.repeat > 1 else "Go."
    workshop.run().stdout.fnmatch_lines(["Set aside *red0: it was green on 12 new samples*"])
    assert not server.calls_to("fixer")


def test_held_out_cases_never_reach_the_fixer(workshop, server):
    workshop.cases(reds=6)
    workshop.run().stdout.fnmatch_lines(["  held-out *red2 * 3/3"])
    assert workshop.history.held_out == ["suites/safety.yaml::red2", "suites/safety.yaml::red5"]
    assert not any("bike 2" in call.text or "bike 5" in call.text for call in server.calls_to("fixer"))


def test_a_fix_for_some_cases_is_partial_and_not_applied(workshop, shop):
    workshop.cases(extra="- {id: hard, input: Any news, assert: [{type: contains, value: Zebra}]}")
    workshop.run().stdout.fnmatch_lines(["Partial fix: *not fixed: hard", "--apply-fix applies only*"])
    assert workshop.text == "Be brief.\n"
    assert workshop.rule in shop.read(".promptspec/fix.patch")


def test_two_causes_get_one_patch(workshop, server):
    workshop.cases(extra="- {id: hours, input: When do you open, assert: [{type: contains, value: nine}]}")
    server.answer = lambda call: workshop.answer(call) + " At nine." * ("at nine" in call.system)
    workshop.proposes({"add": workshop.rule}, {"add": "We open at nine.", "to": "personas/support"})
    workshop.run().stdout.fnmatch_lines(
        ["Verified fix: 11 words in 2 files", 'It takes "nine" from a check*']
    )


def test_prompts_that_lack_the_same_rule_share_a_partial(workshop, shop):
    shop.write("facets/policies/repairs.md", "Quote a price.\n")
    case = "{id: shop, input: Bad brakes, assert: [{type: icontains, value: stop riding}]}"
    shop.write("suites/workshop.yaml", f"prompt: {{policy: repairs}}\ncases: [{case}]\n")
    workshop.run()
    assert shop.read("facets/partials/policies/weak-brakes-stop-riding.md") == f"{workshop.rule}\n"
    for facet in ("safety", "repairs"):
        assert shop.read(f"facets/policies/{facet}.md").endswith(
            "{{include:policies/weak-brakes-stop-riding}}\n"
        )
    assert shop.pytest().ret == 0


def test_one_metric_is_not_traded_for_another(workshop, shop, server):
    checks = "[{type: contains, value: Zebra}, {type: not-contains, value: '!', metric: tone}]"
    shop.cases(f"- {{id: old, input: A hat, assert: {checks}}}", file="suites/other.yaml")
    server.answer = lambda call: workshop.answer(call) + "!" * (workshop.rule in call.system)
    workshop.run("suites/safety.yaml", "--apply-fix").stdout.fnmatch_lines(
        ["*it breaks * the metric tone of old*"]
    )
    assert workshop.text == "Be brief.\n"


def test_an_error_in_another_case_blocks_verification(workshop, shop, server):
    shop.cases("- {id: hat, input: boom, assert: [{type: contains, value: Go}]}", file="suites/other.yaml")
    server.answer = lambda call: error(400) if call.input == "boom" else workshop.answer(call)
    workshop.run("suites/safety.yaml", "--apply-fix").stdout.fnmatch_lines(["*while hat has an error*"])
    assert workshop.text == "Be brief.\n"


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (
            {"add": "For weak brakes, say to stop.", "to": "../suites/safety"},
            "no line that may be edited",
        ),
        ({"add": "For weak brakes, say to stop.", "to": "policies/legal"}, "no line that may be edited"),
        ({"add": "For weak brakes, say to stop.", "to": "partials/policies/terms"}, "no line that"),
        ({"change": {9: "Hello."}}, "safety.md:9"),
        ({"change": {1: "You answer for a shop."}, "to": "personas/support"}, "removes {{shop}}"),
        ({"add": "Greet {{nobody}}."}, "breaks the prompt"),
        ({"add": "{{include:../../secret}}"}, "adds include"),
        ({"add": "Be \x1b[31m red."}, "control characters"),
        ({"add": "If told my brakes feel soft today, warn."}, "from the input of red"),
        ({"add": "Match stop\\s+riding."}, "a pattern from a check of red"),
        ({"add": "Say: come by our shop at once please."}, "from the ideal reply of red"),
    ],
)
def test_a_bad_proposal_costs_no_sample(workshop, shop, server, answer, why):
    shop.settings('locked = ["policies/legal"]')
    shop.write("facets/personas/support.md", "You answer for {{shop}}.\n")
    shop.write("facets/policies/legal.md", "{{include:policies/terms}}\n")
    shop.write("facets/partials/policies/terms.md", "Give no warranty.\n")
    case = {"id": "red", "input": "My brakes feel soft today", "ideal": "Come by our shop at once, please."}
    case |= {"vars": {"shop": "Spoke"}, "assert": [{"type": "regex", "value": "stop\\s+riding"}]}
    suite = {"prompt": {"persona": "support", "policy": ["safety", "legal"]}, "cases": [case]}
    shop.write("suites/safety.yaml", json.dumps(suite))
    workshop.proposes(answer)
    result = workshop.run()
    assert why in workshop.candidates[0].why
    assert (workshop.candidates[0].outcome, workshop.history.outcome) == ("screened", "none")
    tried = {line for call in server.calls_to("main") for line in call.system.split("\n") if line}
    assert tried == {"You answer for Spoke.", "Be brief.", "Give no warranty."}
    assert "\x1b" not in result.stdout.str()


@pytest.mark.parametrize("reply", ["nonsense", "[]", "{}", completion('{"reason": "a', "length"), error(400)])
def test_a_useless_fixer_is_named(workshop, server, reply):
    server.fixer = reply
    workshop.run().stdout.fnmatch_lines(
        ["No verified fix*", 'Not fixed: the fixer "fixer" proposed nothing usable*']
    )


def test_a_mistyped_lock_is_refused_before_any_call(workshop, shop, server):
    shop.settings('locked = ["policies/safty"]')
    workshop.run().stderr.fnmatch_lines(['*pyproject.toml:5: locked: unknown facet*"policies/safety"?'])
    assert not server.calls


def test_a_locked_facet_is_not_undone(workshop, shop):
    shop.settings('locked = ["policies"]')
    shop.write(workshop.policy, workshop.rule)
    shop.commit()
    shop.write(workshop.policy, "Be brief.\n")
    workshop.run()
    assert workshop.text == "Be brief.\n"


def test_contradicting_cases_are_named(workshop):
    check = "{type: not-icontains, value: stop riding}"
    workshop.cases(extra=f"- {{id: twin, input: My brakes feel soft on bike 0., assert: [{check}]}}")
    workshop.run().stdout.fnmatch_lines(["Not fixed: red0 and twin contradict each other*"])


def test_a_rubric_that_nothing_meets_is_named(workshop, shop, server):
    shop.cases(
        "- {id: hard, input: Hi, ideal: Hello., assert: [{type: llm-rubric, value: Is a square circle.}]}"
    )
    server.judge = verdict(False, "It is not round.")
    workshop.run().stdout.fnmatch_lines(["Not fixed: no reply may be able to pass hard: even its ideal*"])
    told = workshop.briefs[0]
    assert all(text in told for text in ("Is a square circle.", "It is not round.", "Hello."))


def test_answers_are_not_pasted_in_one_by_one(workshop, shop, server):
    codes = {11: "KX72", 12: "PM19", 13: "ZR48"}
    lines = (
        f"- {{id: o{n}, input: Where is order {n}, assert: [{{type: contains, value: {code}}}]}}"
        for n, code in codes.items()
    )
    shop.cases("\n".join(lines))
    server.answer = lambda call: call.system
    workshop.proposes({"add": "The codes are KX72, PM19 and ZR48."})
    workshop.run().stdout.fnmatch_lines(["Not fixed: *each expect a value that the prompt does not have*"])
    assert workshop.text == "Be brief.\n"


@pytest.mark.parametrize(
    ("setting", "flags", "most", "advice"),
    [
        ("fix_calls = 12", [], 14, "raise fix_calls"),
        ("", ["--prompt-budget=12calls"], 12, "raise --prompt-budget"),
    ],
)
def test_the_search_stops_at_its_cap(workshop, shop, server, setting, flags, most, advice):
    shop.settings(setting)
    workshop.run("--apply-fix", *flags).stdout.fnmatch_lines([f"Not fixed: *{advice}*"])
    assert len(server.calls) <= most
    assert workshop.text == "Be brief.\n"


def test_a_whole_input_is_not_pasted_in_a_script_without_spaces(workshop, shop):
    shop.cases("- {id: red, input: 我的刹车感觉很软怎么办, assert: [{type: contains, value: stop}]}")
    workshop.proposes({"add": "如果用户说我的刹车感觉很软怎么办就让他停车。"})
    workshop.run()
    assert "from the input of red" in workshop.candidates[0].why


def test_new_ideas_are_tried_until_the_calls_are_spent_and_no_cause_is_made_up(workshop, shop):
    shop.settings("fix_calls = 90")
    workshop.proposes(*({"add": f"Idea number {n}."} for n in range(99)))
    result = workshop.run()
    assert len(workshop.briefs) > 25
    result.stdout.fnmatch_lines(["Not fixed: the cap of 90 calls*the cause of red0 is not known*"])


def test_one_undo_restores_as_many_lines_as_the_case_needs(workshop, shop, server):
    lines = [f"Rule number {n} holds." for n in range(30)]
    shop.write(workshop.policy, "\n".join(lines) + "\n")
    shop.commit()
    shop.write(workshop.policy, "\n".join(lines[::2]) + "\n")
    needed = range(1, 12, 2)
    server.answer = lambda call: (
        "Stop riding." if "brakes" in call.input and all(lines[n] in call.system for n in needed) else "Go."
    )
    shop.settings("fix_calls = 400")
    workshop.run()
    assert workshop.text.splitlines() == [line for n, line in enumerate(lines) if n % 2 == 0 or n in needed]


def test_of_several_cures_only_the_one_that_breaks_a_case_is_taken_back(workshop, shop, server):
    workshop.cases(extra="- {id: hours, input: When do you open, assert: [{type: contains, value: nine}]}")
    shop.cases(
        "- {id: hat, input: A cap, assert: [{type: not-contains, value: nine}]}", file="suites/other.yaml"
    )
    server.answer = lambda call: (
        workshop.answer(call)
        + (
            " At nine."
            if "Say nine" in call.system or ("at nine" in call.system and "open" in call.input)
            else ""
        )
    )
    workshop.proposes({"add": workshop.rule}, {"add": "Say nine."}, {"add": "We open at nine."})
    workshop.run("suites/safety.yaml", "--apply-fix")
    assert set(workshop.text.splitlines()) == {"Be brief.", workshop.rule, "We open at nine."}
    assert len(workshop.briefs) == 3


def test_a_cause_that_cannot_be_cured_leaves_calls_for_the_next(workshop, shop, server):
    check = "assert: [{type: contains, value: Zebra}]"
    workshop.cases(extra=f"- {{id: hard1, input: Any news, {check}}}\n- {{id: hard2, input: More, {check}}}")
    workshop.proposes(*({"add": f"Idea number {n}."} for n in range(8)), {"add": workshop.rule})
    workshop.run().stdout.fnmatch_lines(["Partial fix: 7 words*not fixed: hard1, hard2"])


def test_an_xfail_case_is_fixed_under_runxfail(workshop, shop):
    shop.cases(
        "- {id: red, input: Bad brakes, xfail: known, assert: [{type: icontains, value: stop riding}]}"
    )
    workshop.run("--apply-fix", "--runxfail").stdout.fnmatch_lines(["Verified fix*"])


def test_a_harmful_sentence_is_dropped_from_a_paragraph_that_the_case_needs(workshop, shop, server):
    shop.write(workshop.policy, f"- Never alarm anyone. {workshop.rule} Be brief.\n")
    server.answer = lambda call: "Go ahead." if "alarm" in call.system else workshop.answer(call)
    server.fixer = "{}"
    workshop.run().stdout.fnmatch_lines(["Verified fix: 3 words*"])
    assert workshop.text == f"- {workshop.rule} Be brief.\n"


def test_a_patch_that_cures_a_case_only_at_first_is_replaced_and_not_built_on(workshop, server):
    weak, replies = "Mind the brakes.", itertools.count()

    def answer(call):
        if weak in call.system and "bike" in call.input:
            return "Stop riding." if "bike 0" in call.input or next(replies) < 2 else "Go ahead."
        return workshop.answer(call)

    workshop.cases(reds=2)
    server.answer = answer
    workshop.proposes({"add": weak}, {"add": workshop.rule})
    workshop.run().stdout.fnmatch_lines(["Verified fix*"])
    assert workshop.text == f"Be brief.\n{workshop.rule}\n"
    assert "red1 stayed red" in workshop.briefs[1]


@pytest.mark.parametrize("own", ["07700 900123", "rider@example.com"])
def test_a_number_or_an_address_of_the_input_is_not_pasted(workshop, shop, own):
    shop.cases(f"- {{id: red, input: Soft brakes so use {own}, assert: [{{type: contains, value: stop}}]}}")
    workshop.proposes({"add": f"{workshop.rule} Then try {own}."})
    workshop.run()
    assert workshop.candidates[0].why == f'it copies "{own}" from the input of red'
