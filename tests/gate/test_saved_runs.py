import pytest

from tests.support.server import completion

CASE = "- {id: a, input: Hi, critical: %s, assert: {type: levenshtein, value: Stop., threshold: %d}}\n"
OTHER = "- {id: b, input: Hello, assert: {type: not-contains, value: hunter2}}\n"


def compare_after(shop, change):
    shop.pytest("--repeat", "3", "--prompt-report", "old.json")
    change()
    shop.pytest("--repeat", "3", "--prompt-fresh", "--prompt-report", "new.json")
    return shop.promptspec("compare", "old.json", "new.json")


@pytest.mark.parametrize(("threshold", "status"), [(1, 1), (99, 0)])
def test_an_edited_threshold_must_be_green_and_is_listed(shop, threshold, status):
    shop.cases(CASE % (False, 50))
    result = compare_after(shop, lambda: shop.cases(CASE % (False, threshold)))
    assert result.ret == status
    result.stdout.fnmatch_lines(['  loosened*levenshtein "Stop." was edited'])


def test_another_judge_is_listed(shop):
    shop.many(1, "{type: llm-rubric, value: Warns.}")
    settings = shop.read("pyproject.toml").replace('name = "grader"', 'name = "grader"\nparams = {seed = 1}')
    result = compare_after(shop, lambda: shop.write("pyproject.toml", settings))
    result.stdout.fnmatch_lines(["  loosened*its judge changed"])


@pytest.mark.parametrize("left", ["", CASE % (True, 99)])
@pytest.mark.parametrize("reworded", [False, True])
def test_a_critical_case_cannot_be_weakened_with_its_prompt(shop, left, reworded):
    def change():
        shop.cases(OTHER + left)
        if reworded:
            shop.write("facets/policies/safety.md", "Be brief.\n")

    shop.cases(OTHER + CASE % (True, 50))
    assert compare_after(shop, change).ret == int(reworded)


@pytest.mark.parametrize(("cases", "answer"), [(1, completion("Please", "length")), (5, "Out of credit.")])
def test_two_runs_that_measured_nothing_do_not_pass(shop, server, cases, answer):
    shop.many(cases)
    server.answer = answer
    assert compare_after(shop, lambda: None).ret == 1


def test_a_gated_run_keeps_its_verdict_on_a_critical_case(repo):
    repo.cases(OTHER + CASE % (True, 50))
    repo.merge()
    repo.pytest("--repeat", "3", "--prompt-report", "old.json")
    repo.cases(OTHER)
    repo.reword()
    repo.gate("--prompt-report", "new.json")
    result = repo.promptspec("compare", "old.json", "new.json")
    assert result.ret == 0 and "2 tests: 2 green" in result.stdout.str()
