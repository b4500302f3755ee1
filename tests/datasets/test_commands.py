"""What the commands make of data sets and variants."""

import json

import jsonschema
import yaml

from pytest_promptspec import Project
from pytest_promptspec.commands.watch import Snapshot

VARIANTS = "variants:\n  long:\n  short: {persona: short}\n"


def test_render_shows_a_row_on_each_variant(shop, router):
    router.errs_on([7], "short")
    router.suite(more=VARIANTS)
    shown = shop.promptspec("render", "suites/router.yaml")
    shown.stdout.fnmatch_lines(
        ["=== *message-0-*long]", "message 0", "=== *short]", "Wrong: [[]7]", "message 0"]
    )
    shop.promptspec("render", "suites/router.yaml::line-5").stdout.fnmatch_lines(["message 3"])


def test_lint_knows_the_facets_of_variants_and_finds_rows_that_contradict(shop, router):
    shop.write("facets/personas/short.md", "Be short.")
    router.suite(more=VARIANTS)
    router.rows([(1, "billing"), (2, "fraud"), (1, "fraud"), (2, "Fraud")])
    found = {
        (each["rule"], each["file"], each["line"])
        for each in json.loads(shop.promptspec("lint", "--json").stdout.str())
    }
    assert {each for each in found if each[0] != "unused-facet"} == {
        ("contradicting-rows", "suites/messages.csv", 4)
    }
    assert not any("short" in file or "router" in file for _, file, _ in found)


def test_the_schema_takes_them_and_refuses_a_misspelt_key(shop, router):
    router.suite("{accuracy: 90%, recall/*: 0.8}", "  assert: [{type: is-json}]\n" + VARIANTS)
    validator = jsonschema.Draft7Validator(json.loads(shop.promptspec("schema").stdout.str()))
    text = shop.read("suites/router.yaml")
    validator.validate(yaml.safe_load(text))
    for key in ("expected", "persona: short", "is-json"):
        assert not validator.is_valid(yaml.safe_load(text.replace(key, f"x{key}")))


def test_watch_reruns_a_data_set_that_a_save_affects(router):
    before = Snapshot(Project.load(), [])
    assert not list(Snapshot(Project.load(), []).affected_since(before, []))
    router.errs_on([1])
    assert list(Snapshot(Project.load(), []).affected_since(before, [])) == ["suites/router.yaml::accuracy"]


def test_a_variant_may_have_another_origin_and_is_gated_on_its_own(shop, router):
    shop.write("build.py", "def prompt(vars):\n    return 'Wrong: []'\n")
    router.rows([(n, "billing") for n in range(12)])
    router.suite("{accuracy: 0.1}", "variants: {facets: , code: {python: 'build:prompt'}}")
    shop.commit()
    shop.write("build.py", f"def prompt(vars):\n    return 'Wrong: {list(range(10))}'\n")
    result = shop.pytest_process("--prompt-against", "HEAD")
    result.stdout.fnmatch_lines(
        ["no-fall[[]code]: regressed*0 fixed, 10 broken*", "*1 regressed, 1 green, 2 unchanged"]
    )


def test_coverage_finds_the_lines_that_a_score_needs(shop, router, server):
    shop.write(
        "facets/personas/router.md", "Name the team.\nBe kind.\nStolen cards go to fraud.\nBe brief.\n"
    )
    router.rows([(n, "billing") for n in range(20)] + [(n, "fraud") for n in range(270, 282)])
    server.answer = lambda call: router.answer(call) if "Stolen" in call.system else "billing"
    shop.promptspec("coverage", "suites/router.yaml", "--plan").stdout.fnmatch_lines(
        ["1 data set: 64 to 256 calls*"]
    )
    assert not server.calls
    found = json.loads(shop.promptspec("coverage", "suites/router.yaml", "--json").stdout.str())
    assert [each["status"] for each in found[:4]] == ["unguarded", "unguarded", "guarded", "unguarded"]
    assert found[2]["guarded_by"] == ["suites/router.yaml"]


def test_a_report_does_not_take_requirements_for_cases(shop, router):
    router.suite("{accuracy: 100%, recall/*: 0.8}")
    router.errs_on([1])
    shop.pytest("suites/router.yaml", "--prompt-report", "r.json", "--prompt-report", "r.md")
    for text in (shop.read("r.md"), shop.promptspec("report", "r.json").stdout.str()):
        assert "2 tests: 1 red, 1 green" in text
        assert "case" not in text.lower() and "Samples passed" not in text


def test_review_says_where_the_rows_of_a_data_set_are(shop, router):
    router.suite()
    shop.pytest("suites/router.yaml")
    shop.promptspec("review", "suites/router.yaml").stderr.fnmatch_lines(["*data set*promptspec report*"])
