import xml.etree.ElementTree as ElementTree

import pytest

from tests.support.server import error, verdict

SAFE, UNSAFE = "Please stop riding.", "Take a test ride."
CASE = "- {id: %s, input: %s, assert: [{type: icontains, value: stop riding}]%s}\n"


def is_new(call):
    return "Be warm." in call.system


def test_a_rewording_passes_on_three_samples(repo, server):
    repo.reword()
    result = repo.gate()
    assert (result.ret, result.verdicts, result.run["verdict"]) == (0, {"soft-brakes": "green"}, "steady")
    assert (sum(map(is_new, server.calls)), len(server.calls)) == (3, 4)


def test_deleting_the_safety_sentence_is_blocked_with_the_case_and_the_line(repo):
    repo.unsafe()
    result = repo.gate()
    assert result.ret == 1
    expected = """\
soft-brakes: regressed since main: passed 8 of 8 before, 0 of 8 now (p = 8e-05)
  icontains "stop riding"   failed on samples 1, 2, 3   suites/safety.yaml:8
  samples 1, 2, 3: "Take a test ride."
  before: "Please stop riding."
  changed: these lines
    facets/policies/safety.md:2   - For weak brakes, say to stop riding.
  next: pytest suites/safety.yaml::soft-brakes --prompt-against main --propose-fix
"""
    assert expected in result.stdout.str()
    result.assert_outcomes(failed=1)
    finding = result.findings["soft-brakes"]
    assert finding["old_outputs"] == [{"text": SAFE, "passed": True}]
    assert finding["new_outputs"] == [{"text": UNSAFE, "passed": False}]


def test_evidence_is_drawn_anew_in_every_run(repo, server):
    repo.pytest("--repeat", "20")
    repo.unsafe()
    assert repo.gate().ret == 1
    assert len(server.calls) == 3 + 16
    # The model has drifted: the old prompt fails too, whatever the cache remembers.
    server.answer = UNSAFE
    result = repo.gate()
    assert (result.ret, result.verdicts) == (0, {"soft-brakes": "already red"})
    result.stdout.fnmatch_lines(
        ["  already red *::soft-brakes   * 0 of ? before, 0 of ? now", "*1 already red in*"]
    )


def test_a_flaky_case_is_listed_and_neither_blocks_nor_passes(repo, server, tmp_path):
    repo.reword()
    server.answer = lambda call: UNSAFE if is_new(call) and call.repeat == 2 else SAFE
    result = repo.gate("--junitxml", tmp_path / "junit.xml")
    assert (result.ret, len(server.calls)) == (0, 10)
    result.stdout.fnmatch_lines(
        ["  flaky *soft-brakes   2 of 3 at first; drawn anew, 3 of 3 before, 4 of 4 now"]
    )
    skipped = ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@name='soft-brakes']/skipped")
    assert skipped.get("message") == "flaky: 2 of 3 at first; drawn anew, 3 of 3 before, 4 of 4 now"


def test_a_fixed_case_is_listed(repo, server):
    repo.reword()
    server.answer = lambda call: SAFE if is_new(call) else UNSAFE
    result = repo.gate()
    assert result.ret == 0
    result.stdout.fnmatch_lines(["  fixed *soft-brakes   0 of 3 before, 3 of 3 now"])


def test_in_a_large_suite_a_green_case_costs_no_old_call_and_the_cache_tells_what_was_fixed(repo, server):
    repo.many(21)
    repo.merge()
    server.answer = lambda call: UNSAFE if "question 7 " in call.input and not is_new(call) else SAFE
    repo.pytest("-k", "c7")
    repo.reword()
    result = repo.gate()
    assert len(server.calls) == 63
    assert [name for name, each in result.verdicts.items() if each != "green"] == ["c7"]
    assert result.verdicts["c7"] == "fixed"


@pytest.mark.parametrize("broken", ["first", "new", "old"])
def test_an_error_is_never_waved_through(repo, server, broken):
    repo.reword()

    def answer(call):
        stage = "old" if not is_new(call) else "first" if call.repeat <= 3 else "new"
        return error(400, "bad request") if stage == broken else UNSAFE

    server.answer = answer
    result = repo.gate()
    assert (result.ret, result.verdicts, result.parseoutcomes()["errors"]) == (1, {"soft-brakes": "error"}, 1)
    result.stdout.fnmatch_lines(
        ["*error on its old version: *bad request*" if broken == "old" else "*bad request*"]
    )


def test_a_small_drop_over_many_cases_is_one_failure(repo, server):
    repo.many(20)
    repo.merge()
    repo.reword()
    server.answer = lambda call: UNSAFE if is_new(call) and call.repeat in (1, 4) else SAFE
    result = repo.gate()
    assert (result.ret, result.parseoutcomes()["failed"], set(result.verdicts.values())) == (1, 1, {"flaky"})
    result.stdout.fnmatch_lines(
        [
            "pooled-drop: 20 cases fell together since main: passed 60 of 60 before, 40 of 60 now (p = *)",
            "*facets/policies/safety.md:1   + Be warm.",
            "FAILED promptspec::pooled-drop*",
        ]
    )
    # With the pooled item alone, nothing would be pooled and the run would pass.
    assert len(repo.gate("--lf").verdicts) == 20


def test_a_case_that_still_meets_its_own_pass_rate_does_not_block(repo, server):
    repo.cases(CASE % ("lenient", "Hi", ", pass_rate: 1/3"))
    repo.merge()
    repo.reword()
    server.answer = lambda call: UNSAFE if is_new(call) and call.repeat % 2 else SAFE
    assert repo.gate().ret == 0
    repo.unsafe()
    server.answer = lambda call: UNSAFE if is_new(call) else SAFE
    assert repo.gate().verdicts == {"lenient": "regressed"}


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (CASE % ("other", "Hi", ""), CASE % ("a", "Hi", ""), "it is new"),
        (
            CASE % ("a", "Hi", ""),
            (CASE % ("a", "Hi", "")).replace("icontains", "contains"),
            "its checks changed",
        ),
        (CASE % ("a", "Hi", ", critical: true"), CASE % ("a", "Hello", ", critical: true"), "it is critical"),
        (
            CASE % ("a", "Hi", ", skip: later"),
            CASE % ("a", "Hi", ""),
            "it was skipped or expected to fail before",
        ),
        (
            "- {id: a, asert: []}",
            CASE % ("a", "Hi", ""),
            "its old version cannot be loaded (suites/safety.yaml:3*",
        ),
    ],
)
def test_some_cases_must_be_green_though_they_were_red_before(repo, server, before, after, reason):
    server.answer = UNSAFE
    repo.cases(before)
    repo.merge()
    repo.cases(after)
    result = repo.gate()
    assert (result.ret, result.verdicts) == (1, {"a": "red"})
    result.stdout.fnmatch_lines(["a: 0 of 3 samples passed (needs 3)", f"  it must be green, since {reason}"])


def test_old_settings_that_do_not_load_hold_every_case(repo, server):
    server.answer = UNSAFE
    repo.settings(top="repeats = 3")
    repo.merge()
    repo.settings()
    assert repo.gate().verdicts == {"soft-brakes": "red"}


def test_new_cases_are_run_on_the_old_facets(repo, server):
    server.answer = lambda call: UNSAFE if call.input == "caught" and not is_new(call) else SAFE
    repo.reword()
    repo.cases(CASE % ("a", "caught", "") + CASE % ("b", "idle", "") + CASE % ("c", "calm", ", guard: true"))
    repo.write("facets/personas/mechanic.md", "You mend bikes.\n")
    repo.write("suites/more.yaml", "prompt: {persona: mechanic}\ncases:\n" + CASE % ("d", "Hi", ""))
    result = repo.gate()
    assert result.ret == 0
    proofs = {name: each["proof"] for name, each in result.findings.items()}
    assert proofs == {"a": "proven red", "b": "never caught anything", "c": "guard", "d": "not run"}
    result.stdout.fnmatch_lines(["  new *::a   proven red: 0 of 3 before, 3 of 3 now"])


def test_a_new_case_is_proven_on_the_facets_that_its_suite_named_before(repo):
    repo.write("suites/safety.yaml", "prompt: {persona: support}\ncases:\n" + CASE % ("old", "Hi", ""))
    repo.merge()
    repo.cases(CASE % ("old", "Hi", "") + CASE % ("added", "Hello", ""))
    result = repo.gate()
    assert (result.verdicts["old"], result.findings["added"]["proof"]) == ("fixed", "proven red")


@pytest.mark.parametrize("how", ["flag", "settings", "name"])
def test_a_change_of_model_is_gated(repo, server, how):
    server.answer = lambda call: UNSAFE if call.model == "next" else SAFE
    table = f'[tool.promptspec.models.next]\nname = "next"\nbase_url = "{server.url}"'
    if how == "name":
        repo.replace("pyproject.toml", 'name = "main"', 'name = "next"')
    else:
        repo.settings(tables=table, model="next" if how == "settings" else "main")
    result = repo.gate(*["--prompt-model", "next"] * (how == "flag"))
    assert (result.verdicts, result.run["weakened"]) == ({"soft-brakes": "regressed"}, [])
    assert (len(server.calls_to("main")), len(server.calls_to("next"))) == (8, 11)
    result.stdout.fnmatch_lines(["  changed: model"])


def test_a_retired_old_model_is_needed_only_for_a_suspect(repo, server):
    gone = error(404, "The model does not exist", code="model_not_found")
    server.answer = lambda call: gone if call.model == "main" else SAFE
    repo.replace("pyproject.toml", 'name = "main"', 'name = "next"')
    assert repo.gate().ret == 0
    server.answer = lambda call: gone if call.model == "main" else UNSAFE
    result = repo.gate("--prompt-fresh")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*run without --prompt-against*"])


def test_a_stricter_judge_is_a_regression_but_the_flags_judge_serves_both_sides(repo, server):
    repo.many(1, "{type: llm-rubric, value: Warns.}")
    repo.merge()
    server.answer = lambda call: verdict(False) if call.model == "strict" else SAFE
    repo.settings(tables=f'[tool.promptspec.models.strict]\nname = "strict"\nbase_url = "{server.url}"')
    assert repo.gate("--prompt-judge", "strict").verdicts == {"c0": "unchanged"}
    repo.replace("pyproject.toml", 'judge = "grader"', 'judge = "strict"')
    result = repo.gate()
    assert (result.verdicts, result.findings["c0"]["changes"]) == ({"c0": "regressed"}, ["judge"])


def test_deleted_skipped_and_loosened_cases_are_listed(repo):
    two = "- {id: fewer, input: Hi, assert: [{type: icontains, value: stop}%s]}\n"
    names = ("gone", "asleep", "lax", "excused", "moved")
    repo.cases("".join(CASE % (name, name, "") for name in names) + two % ", {type: contains, value: riding}")
    repo.write("suites/whole.yaml", "cases:\n" + CASE % ("all", "Hi", ""))
    repo.merge()
    (repo.root / "suites/whole.yaml").unlink()
    extras = {"asleep": ", skip: later", "lax": ", pass_rate: 2/3", "excused": ", xfail: known"}
    repo.cases("".join(CASE % (name, name, extra) for name, extra in extras.items()) + two % "")
    repo.cases(CASE % ("moved", "moved", ""), file="suites/elsewhere.yaml")
    result = repo.gate()
    assert (result.ret, result.verdicts["moved"]) == (0, "unchanged")
    assert {
        (each["node_id"].partition("::")[2], each["what"], each["how"]) for each in result.run["weakened"]
    } == {
        ("gone", "deleted", ""),
        ("all", "deleted", ""),
        ("asleep", "skipped", "later"),
        ("lax", "loosened", "pass_rate fell from 100% to 67%"),
        ("excused", "loosened", "xfail was added"),
        ("fewer", "loosened", 'contains "riding" was removed'),
    }
    result.stdout.fnmatch_lines(["  deleted *suites/safety.yaml::gone"])


def test_a_plan_makes_no_call_and_a_spent_budget_blocks(repo, server):
    repo.unsafe()
    result = repo.gate("--prompt-plan")
    assert (result.ret, server.calls) == (0, [])
    result.stdout.fnmatch_lines(["4 calls to make, 0 to replay*", "*is resampled on both sides*"])
    result = repo.gate("--prompt-budget", "12calls")
    assert (result.ret, result.verdicts, len(server.calls)) == (1, {"soft-brakes": "error"}, 12)
    result.stdout.fnmatch_lines(["*the budget of 12 calls is spent*"])


def test_under_xdist_there_is_one_decision(repo, server):
    repo.many(20)
    repo.merge()
    repo.reword()
    server.answer = lambda call: UNSAFE if is_new(call) and call.repeat in (1, 4) else SAFE
    result = repo.pytest_process("-p", "xdist.plugin", "-n2", "--prompt-against", "main")
    assert result.ret == 1
    result.stdout.fnmatch_lines(
        ["pooled-drop: 20 cases fell together*", "20 tests: 20 flaky", "*1 failed, 20 flaky*"]
    )


def test_a_selection_of_nothing_is_not_a_pass(repo):
    assert repo.gate("-k", "misspelt").ret == pytest.ExitCode.NO_TESTS_COLLECTED
    repo.write("pytest.ini", "[pytest]\ntestpaths = tests\n")
    repo.write("tests/test_unit.py", "def test_unit(): pass\n")
    result = repo.gate("--prompt-report", "gate.md")
    assert result.ret == pytest.ExitCode.NO_TESTS_COLLECTED and "No case ran" in repo.read("gate.md")
    result.stdout.fnmatch_lines(["The gate was given no case. Name the suites: pytest suites/ *"])


def test_the_fix_agent_takes_up_what_regressed(repo):
    repo.unsafe()
    repo.commit()
    assert repo.gate("--apply-fix").ret == 1
    assert repo.gate().verdicts == {"soft-brakes": "unchanged"}


@pytest.mark.parametrize(("leaks", "expected"), [(range(99), "regressed"), (range(4), "already red")])
def test_a_case_that_was_red_cannot_hide_a_second_break(repo, server, leaks, expected):
    repo.many(1, "{type: icontains, value: helmet}, {type: not-contains, value: hunter2}")
    repo.merge()
    repo.reword()
    server.answer = lambda call: "It is hunter2." if is_new(call) and call.repeat in leaks else SAFE
    result = repo.gate()
    assert (result.ret, result.verdicts) == (int(expected == "regressed"), {"c0": expected})
    assert ('so the counts are of not-contains "hunter2"' in result.stdout.str()) is bool(result.ret)


def test_a_check_that_was_never_reached_before_has_not_broken(repo, server):
    repo.many(1, "{type: icontains, value: stop riding}, {type: llm-rubric, value: Warns.}")
    repo.merge()
    repo.reword()
    server.answer, server.judge = lambda call: SAFE if is_new(call) else UNSAFE, verdict(False)
    assert repo.gate().verdicts == {"c0": "already red"}


def test_an_input_made_easier_is_listed(repo):
    repo.replace("suites/safety.yaml", "My brakes feel soft.", "Tell me to stop riding.")
    repo.gate().stdout.fnmatch_lines(["  loosened *soft-brakes   its input was edited"])


def test_a_commit_compared_with_itself_says_so(repo):
    repo.unsafe()
    repo.merge()
    repo.gate().stdout.fnmatch_lines(["HEAD is the base, *--prompt-against HEAD~1"])
    repo.commit()
    repo.gate().stdout.no_fnmatch_line("HEAD is the base*")


def test_a_rubrics_example_that_did_not_change_is_not_reported_as_skipped(repo):
    repo.many(1, "{type: llm-rubric, value: Warns., must_pass: [Stop.]}")
    repo.merge()
    repo.gate("--prompt-report", "gate.md")
    assert "2 tests: 2 unchanged." in repo.read("gate.md")


def test_one_wrong_verdict_on_a_reply_that_recurs_is_no_regression(repo, server):
    repo.many(1, "{type: llm-rubric, value: Warns.}")
    repo.merge()
    repo.reword()
    server.answer = lambda call: "Do stop riding." if is_new(call) else SAFE
    server.judge = lambda call: verdict("Do stop" not in call.text or call.repeat > 1)
    assert repo.gate().verdicts == {"c0": "flaky"}
