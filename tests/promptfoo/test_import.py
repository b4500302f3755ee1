import json
import re
import shutil
import textwrap

import pytest

from pytest_promptspec import Project
from tests.support.verdicts import outcomes
from tests.test_docs import blocks

TEST = "- {vars: {q: brakes}, assert: [{type: contains, value: stop}]}"
SECRET = "hunter2hunter2"


def imported(shop, tests=TEST, providers="openai:main", prompts="'Q: {{q}}'", top="", options=()):
    """With no `top`, the first test is on line 4."""
    head = f"prompts: [{prompts}]\nproviders: [{providers}]\n{top}".replace("URL", shop.server.url).rstrip()
    shop.write("evals/promptfooconfig.yaml", f"{head}\ntests:\n{textwrap.dedent(tests).strip()}\n")
    (shop.root / "suites/safety.yaml").unlink(missing_ok=True)
    return shop.promptspec("import", "evals", *options)


def files(shop):
    found = (each for each in shop.root.rglob("*") if each.is_file())
    return {each.relative_to(shop.root).as_posix(): each.read_bytes() for each in found}


def verdicts(shop):
    return list(outcomes(shop.pytest("suites")).values())


@pytest.fixture(autouse=True)
def key(shop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")


def test_the_manuals_example(shop):
    config, suite = blocks("docs/promptfoo.md", "yaml")
    shop.write("promptfooconfig.yaml", config)
    assert shop.promptspec("import", "--name", "support").ret == 0
    assert f"# suites/support.yaml\n{shop.read('suites/support.yaml')}" == suite
    shop.pytest("suites/support.yaml").assert_outcomes(passed=1)


def test_settings_keep_their_comments_their_model_and_their_aliases(shop):
    before = "# Ours.\n" + shop.read("pyproject.toml").replace(
        'judge = "grader"', 'judge = "grader"  # Strict.'
    )
    shop.write("pyproject.toml", before)
    assert imported(shop).ret == 0
    assert shop.read("pyproject.toml").startswith(before.rstrip())
    assert [case.model.alias for case in Project.load().cases()] == ["main-2"]


@pytest.mark.parametrize("taken", ["suites/evals.yaml", "facets/instructions/evals.md"])
def test_nothing_is_overwritten(shop, taken):
    shop.write(taken, "mine")
    before = files(shop)
    result = imported(shop)
    assert (result.ret, result.errlines) == (
        2,
        [f"{taken}: already exists, so nothing was written. Choose another --name."],
    )
    assert all(before[path] == data for path, data in files(shop).items() if not path.startswith("evals/"))
    assert shop.promptspec("import", "evals", "--name", "Second try").ret == 0
    assert shop.read(taken) == "mine"


GAPS = [
    ("assert: [{type: is-sql}]", "Write it with python"),
    ("assert: [{type: not-contains, value: '{{misspelt}}'}]", "is empty"),
    ("assert: [{type: contains, value: x, normalizeUnicode: true}]", "normalizeUnicode"),
    ("assert: [{type: assert-set, threshold: 0.1, assert: [{type: bleu}, {type: not-is-json}]}]", "bleu"),
    ("assert: [{type: javascript, value: '!context.logProbs'}]", "only promptfoo has"),
    ("assert: [{type: javascript, value: 'file://gone.js'}]", "no such file"),
    ("assert: [{type: is-valid-openai-tools-call}]", "needs a provider with tools"),
    ("assert: [{type: is-json, value: {$ref: '#/tests/7/assert/0/value'}}]", "is-json"),
    ("assert: [{$ref: '#/nowhere'}]", 'needs a "type"'),
    ("assert: [{type: llm-rubric, value: Kind., rubricPrompt: Grade it.}]", "rubricPrompt"),
    ("asserts: [{type: is-json}]", "asserts"),
    ("vars: {assert: [{type: is-json}]}", "among the variables"),
    ("providerOutput: stop", "providerOutput"),
    ("options: {transform: 'file://clean.py'}", "only a transform in JavaScript"),
    ("options: {storeOutputAs: last}", "storeOutputAs"),
    ("options: {disableDefaultAsserts: true}", "could never fail"),
    ("options: {repeat: 0}", "repeat"),
    ("vars: {q: 'file://bike.png'}", "attachments"),
    ("vars: {q: 'file://gone.txt'}", "no such file"),
    ("vars: {q: '{{ env.HOME }}'}", "reads the environment"),
    ("providers: [nobody]", "its filters"),
    ("vars: {Q: brakes}", 'the test sets "Q"'),
    ("threshold: 2", "from 0 to 1"),
]


def test_what_is_not_carried_over_is_listed_with_its_line_and_is_an_error(shop):
    tests = "\n".join([*(f"- {{{keys}}}" for keys, _ in GAPS), TEST])
    result = imported(shop, tests, top="defaultTest: {assert: [{type: contains, value: stop}]}")
    assert result.ret == 1
    listed = result.stdout.str().partition("Not carried over:")[2]
    found = outcomes(shop.pytest("suites"))
    by_origin = {case.origin: found[case.node_id] for case in Project.load().cases()}
    for line, (_, words) in enumerate(GAPS, 5):
        place = f"evals/promptfooconfig.yaml:{line}"
        assert re.search(f"{place}: .*{re.escape(words)}", listed), words
        assert by_origin[place][0] == "error" and words in by_origin[place][1], words
    assert [word for word, _ in found.values()].count("pass") == 1
    assert f"of which {len(GAPS)} will be errors" in listed


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"providers": "'watsonx:ibm.granite-v1:0'"}, "[tool.promptspec.models.ibm-granite-v1-0]"),
        ({"providers": "{id: 'openai:main', config: {functions: [1]}}"}, '"functions" has no counterpart'),
        ({"providers": "{id: 'openai:main', config: {tools: [{name: a, input_schema: {}}]}}"}, "its tools"),
        ({"providers": "{id: URL, config: {method: POST, body: 'a={{prompt}}'}}"}, "no JSON body"),
        ({"prompts": "'{{ q | wordcount }}'"}, "wordcount"),
        ({"prompts": "'{% macro a() %}{% endmacro %}'"}, "macro"),
        ({"prompts": "'file://gone.txt'"}, "no such file"),
        ({"top": "redteam: {plugins: [pii]}"}, "redteam"),
        ({"tests": "- file://cases/*.yaml"}, "matches no file"),
        ({"tests": "- file://cases.xlsx"}, "Save it as"),
    ],
)
def test_a_gap_outside_a_test_makes_its_cases_errors(shop, keys, words):
    result = imported(shop, **keys)
    assert result.ret == 1
    assert words in result.stdout.str()
    run = shop.pytest("suites")
    assert "passed" not in run.outlines[-1]
    assert run.ret and words in run.stdout.str()


def test_none_of_the_configs_code_is_run(shop):
    mark = json.dumps(str(shop.root / "ran"))
    shop.write("evals/code.py", f"open({mark}, 'w')\n")
    shop.write("evals/code.js", f"require('fs').writeFileSync({mark}, '')\n")
    tests = f"""
        - file://code.py:generate
        - {{path: 'file://code.js'}}
        - vars: {{q: 'file://code.py', r: 'file://code.js'}}
          options: {{transform: 'file://code.js'}}
          assert:
          - {{type: python, value: 'file://code.py'}}
          - {{type: python, value: 'open({mark}, "w")'}}
          - {{type: javascript, value: 'file://code.js'}}
          - {{type: equals, value: 'file://code.js'}}
        """
    providers = "'file://code.py', 'file://code.js', 'exec: python code.py'"
    prompts = "'file://code.py:prompt', 'exec: python code.py', '{{ q.upper() }}', '{{q}}'"
    result = imported(shop, tests, providers, prompts, "extensions: ['file://code.js:hook']")
    assert (result.ret, "never run" in result.stdout.str()) == (1, True)
    assert "never run" in shop.promptspec("import", "evals/code.js").stderr.str()
    assert not (shop.root / "ran").exists()


def test_no_credential_is_written_or_printed(shop):
    shop.write("evals/app.py", "")
    web = "{{id: URL, config: {{method: POST, body: {{q: '{{{{prompt}}}}'}}, {}}}}}".format
    providers = [
        "{id: 'openai:a', config: {apiKey: SECRET}}",
        "{id: 'openai:b', config: {apiBaseUrl: 'URL?key=SECRET'}}",
        "{id: 'openai:c', config: {headers: {Authorization: Basic SECRET}, passthrough: {api_key: SECRET}}}",
        "{id: 'anthropic:d', env: {ANTHROPIC_API_KEY: SECRET}}",
        "{id: 'bedrock:e', config: {secretAccessKey: SECRET}}",
        "{id: 'file://app.py', config: {auth: {token: SECRET}, db: 'postgres://me:SECRET@127.0.0.1/a'}}",
        "'exec: env APP_TOKEN=SECRET app --api-key SECRET --token=SECRET -H \"X-Api-Key: SECRET\"'",
        "'exec: app -H \"Cookie: id=SECRET\" --url=URL?a=1&sig=SECRET'",
        "'http://me:SECRET@127.0.0.1/'",
        web("headers: {X-Api-Key: SECRET}, queryParams: {code: SECRET}"),
        web("headers: {Cookie: 'session=SECRET; user={{q}}'}"),
        web("headers: {Authorization: 'Bearer {{jwt}}'}"),
        web("headers: {Authorization: \"Bearer {{ env.A | default('SECRET') }}\"}"),
        web("auth: {type: bearer, token: SECRET}"),
    ]
    tests = """
        - vars: {q: brakes, jwt: SECRET, openaiApiKey: SECRET}
          assert:
          - {type: llm-rubric, value: Kind., provider: {id: 'openai:f', config: {apiKey: SECRET}}}
          - {type: moderation, provider: {id: 'openai:g', config: {apiKey: SECRET}}}
          - {type: python, value: 'True', config: {api_key: SECRET}}
        """
    tests, listed = tests.replace("SECRET", SECRET), ", ".join(providers).replace("SECRET", SECRET)
    result = imported(shop, tests, listed, top=f"env: {{SHOP_SECRET: {SECRET}}}")
    assert result.ret == 1
    assert "Set OPENAI_API_KEY to it" in result.stdout.str()
    assert SECRET not in result.stdout.str() + result.stderr.str()
    assert [path for path, data in files(shop).items() if SECRET.encode() in data] == [
        "evals/promptfooconfig.yaml"
    ]


def test_a_script_runs_in_the_configs_folder_and_its_error_is_an_error(shop):
    shop.write("evals/reply.txt", "stop")
    script = """
        def call_api(prompt, options, context):
            return {"output": open("reply.txt").read(), "error": context["vars"].get("error")}
        """
    shop.write("evals/app.py", script)
    imported(shop, TEST + "\n" + TEST.replace("q: brakes", "q: a, error: no credit"), "'file://app.py'")
    [first, second] = verdicts(shop)
    assert (first[0], second[0], "no credit" in second[1]) == ("pass", "error", True)


def test_a_table_as_a_spreadsheet_saves_it(shop):
    table = "Cases;\r\n\r\nq;__expected\r\nCafé, ouvert?;contains: stop\r\n;\r\n"
    shop.write("evals/cases.csv", table.encode("utf-16"))
    assert imported(shop, "- file://cases.csv").ret == 0
    shop.pytest("suites").assert_outcomes(passed=1)
    assert shop.server.calls[0].input == "Q: Café, ouvert?"


def test_a_quote_that_is_never_closed_loses_no_row_in_silence(shop):
    shop.write("evals/cases.csv", 'q,__expected\na,"not-contains: x\nb,contains: y\n')
    assert "evals/cases.csv:2: not valid CSV" in imported(shop, "- file://cases.csv").stdout.str()


def test_a_variable_that_is_not_set_is_named(shop):
    printed = imported(shop, prompts="'{{q}}{{tone}}{% if name %}{{name}}{% endif %}'").stdout.str()
    assert re.findall('do not set "(.*)"', printed) == ["tone"]


def test_a_text_file_is_a_template_only_in_a_file_of_tests(shop):
    test = "- {vars: {q: stop}, assert: [{type: not-contains, value: 'file://word.txt'}]}"
    shop.write("evals/word.txt", "{{q}}")
    shop.write("evals/more.yaml", test)
    imported(shop, f"{test}\n- file://more.yaml")
    assert [word for word, _ in verdicts(shop)] == ["pass", "fail"]


def test_json_and_json_lines_keep_their_lines_numbers_and_refs(shop):
    config = {
        "prompts": ["{{q}}"],
        "providers": ["echo"],
        "definitions": {"a": {"type": "equals", "value": "1.5"}},
    }
    config["tests"] = [{"vars": {"q": 1.5}, "assert": [{"$ref": "#/definitions/a"}]}, "file://more.jsonl"]
    shop.write("promptfooconfig.json", json.dumps(config, indent=1).replace('"q": 1.5', '"q": 1.50'))
    shop.write("more.jsonl", '\n{"vars": {"q": "a"}, "assert": [{"type": "is-sql"}]}\n')
    assert "more.jsonl:2: the type" in shop.promptspec("import").stdout.str()
    assert Project.load().cases("suites/promptfoo.yaml")[0].origin == "promptfooconfig.json:15"
    shop.pytest("suites/promptfoo.yaml").assert_outcomes(passed=1, errors=1)


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_a_schema_that_refers_to_itself_is_sent_as_it_is(shop):
    wanted = {"type": "json_schema", "json_schema": {"a": {"items": {"$ref": "#/json_schema/a"}}}}
    shop.write("evals/format.json", json.dumps(wanted))
    imported(shop, providers="{id: 'openai:main', config: {response_format: 'file://format.json'}}")
    shop.pytest("suites").assert_outcomes(passed=1)
    assert shop.server.calls[0].body["response_format"] == wanted


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        ("- {vars: {q: [}", "evals/promptfooconfig.yaml:4: not valid YAML"),
        (
            "- vars: {" + ", ".join(f"v{n}: [a, b]" for n in range(40)) + "}",
            "yaml:4: the tests expand to over",
        ),
    ],
)
def test_a_config_that_cannot_be_read_writes_nothing(shop, tests, words):
    settings = shop.read("pyproject.toml")
    result = imported(shop, tests)
    assert (result.ret, words in result.stderr.str()) == (2, True)
    assert (shop.read("pyproject.toml"), Project.load().suite_files()) == (settings, [])


@pytest.mark.parametrize(
    ("arguments", "variables"),
    [
        *((each, "") for each in ("-p ", "-password ", "--pass ", "--pw=", "DB_PASS=", "-u me:")),
        *(("", each) for each in ("password: WORD", "dbPassword: WORD", "account: {api_key: WORD}")),
    ],
)
def test_a_password_that_reads_like_a_word_is_not_copied(shop, arguments, variables):
    command = f"'exec: app -p 8080 {arguments and arguments + 'swordfish'}'"
    imported(shop, TEST.replace("brakes", f"brakes, {variables.replace('WORD', 'swordfish')}"), command)
    assert '"8080"' in shop.read("pyproject.toml")
    assert [path for path, data in files(shop).items() if b"swordfish" in data] == [
        "evals/promptfooconfig.yaml"
    ]


def test_models_are_added_beside_dotted_keys(shop):
    shop.write("pyproject.toml", '[tool.promptspec]\nmodels.mine.name = "mine"\njudge = "mine"\n')
    assert imported(shop).ret == 0
    shop.pytest("suites").assert_outcomes(passed=1)
    assert 'models.mine.name = "mine"' in shop.read("pyproject.toml")
