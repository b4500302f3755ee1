"""The gate runs a program's old code with its old prompt, or says why it cannot."""

import json
import os
import sys

import pytest

from tests.gate.conftest import SAFE, UNSAFE
from tests.support.apps import obedient, write_app

APP = f"""
    PROMPT = "Be kind. For weak brakes, say to stop riding."

    def answer(question):
        return {SAFE!r} if "stop riding" in PROMPT else {UNSAFE!r}
"""
SUITE = "cases:\n- {id: brakes, input: Soft brakes., assert: [{type: icontains, value: stop riding}]}\n"
REGRESSED, RED = (1, {"brakes": "regressed"}), (1, {"brakes": "red"})
TEST = """
    def test_warns(promptspec):
        samples = promptspec.sample(promptspec.compose(policy="safety"), "Soft brakes.")
        {}
"""
CHECK, ASSERT = 'samples.check("contains", "stop riding")', 'assert "stop" in samples.replies[0].text'


def use(repo, table='python = "app:answer"', top=""):
    repo.write("suites/safety.yaml", SUITE)
    repo.settings(top, model="app", tables=f"[tool.promptspec.models.app]\n{table}")


def command(*arguments):
    return f"command = {json.dumps(arguments)}"


def outcome(repo, *arguments):
    result = repo.gate(*arguments)
    return result.ret, result.verdicts


def break_prompt(repo, file="app.py"):
    repo.replace(file, " For weak brakes, say to stop riding.", "")


def test_a_case_that_was_red_with_the_prompt_in_code_does_not_block_a_rewording(repo):
    use(repo, top='sources = ["app.py"]')
    repo.write("app.py", APP)
    break_prompt(repo)
    repo.merge()
    repo.replace("app.py", "Be kind", "Be warm")
    assert outcome(repo) == (0, {"brakes": "already red"})


def test_a_function_that_takes_the_library_and_reads_the_disk_regresses(repo):
    use(repo, 'python = "app:answer"\ndepends_on = "app.py"')
    source = (
        "def answer(messages, vars, library): return library and open('facets/policies/safety.md').read()"
    )
    repo.write("app.py", source)
    repo.merge()
    repo.unsafe()
    assert outcome(repo) == REGRESSED
    repo.git("checkout", "facets")
    repo.pytest().assert_outcomes(passed=1)


@pytest.mark.parametrize("file", ["app.py", "backend/app.py"])
def test_a_module_that_depends_on_leaves_out_still_counts(repo, file):
    use(repo, 'python = "glue:answer"\ndepends_on = "glue.py"')
    repo.write("glue.py", "import sys\nsys.path.append('backend')\nfrom app import answer")
    repo.write(file, APP)
    repo.merge()
    repo.pytest().assert_outcomes(passed=1)
    assert outcome(repo) == (0, {"brakes": "unchanged"})
    break_prompt(repo, file)
    assert outcome(repo) == REGRESSED
    repo.pytest().assert_outcomes(failed=1)


FINDER = """
    import importlib.util, sys

    class Editable:
        def find_spec(name, path=None, target=None):
            return importlib.util.spec_from_file_location(name, {!r}) if name == "app" else None

    sys.meta_path.append(Editable)
"""


@pytest.mark.parametrize("way", ["a path", "a finder", "a path that the app adds", "an installed copy"])
def test_imports_of_the_working_tree_go_to_the_checkout(repo, monkeypatch, tmp_path, way):
    site, source = tmp_path / "site-packages", repo.root / "src"
    site.mkdir()
    head = f"import sys\nsys.path.insert(0, {str(source)!r})\n" if way == "a path that the app adds" else ""
    repo.write("run.py", f"{head}import app\nprint(app.answer(''))")
    repo.write("src/app.py", APP)
    use(repo, command(sys.executable, "run.py"))
    repo.merge()
    break_prompt(repo, "src/app.py")
    if way == "a path":
        (site / "sitecustomize.py").write_text(f"import sys\nsys.path.append({str(source)!r})")
    elif way == "a finder":
        repo.write(site / "sitecustomize.py", FINDER.format(str(source / "app.py")))
    elif way == "an installed copy":
        repo.write(site / "app.py", repo.read("src/app.py"))
        repo.write(site / "app-1.dist-info/direct_url.json", json.dumps({"url": repo.root.as_uri()}))
        repo.write(site / "app-1.dist-info/RECORD", "app.py,,\n")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    assert outcome(repo) == REGRESSED


def test_a_function_that_reads_the_working_tree_gets_the_ordinary_verdict(repo):
    use(repo)
    repo.write(
        "app.py", f"def answer(text): return open({str(repo.root / 'facets/policies/safety.md')!r}).read()"
    )
    repo.merge()
    repo.unsafe()
    result = repo.gate()
    assert (result.ret, result.verdicts) == RED
    assert "safety.md, which is outside the checkout" in result.findings["brakes"]["held"]


def test_a_script_that_is_not_seen_to_read_the_old_prompt_gets_the_ordinary_verdict(repo):
    use(repo, command("sh", "app.sh"))
    repo.write("app.sh", f"cat '{repo.root}/facets/policies/safety.md'")
    repo.merge()
    repo.unsafe()
    result = repo.gate()
    assert (result.ret, result.verdicts) == RED
    assert "not seen to read the old facets/policies/safety.md" in result.findings["brakes"]["held"]


def test_a_build_that_git_ignores_does_not_pass_for_the_old_version(repo):
    use(repo, 'python = "built.app:answer"')
    repo.write(".gitignore", repo.read(".gitignore") + "built\n")
    repo.write("app.template", APP)
    repo.merge()
    break_prompt(repo, "app.template")
    repo.write("built/app.py", repo.read("app.template"))
    result = repo.gate()
    assert (result.ret, result.verdicts) == RED
    assert "built/app.py, which git ignores" in result.findings["brakes"]["held"]


@pytest.mark.parametrize("old", ["import a_package_that_is_gone", "import os\nos._exit(3)"])
def test_an_old_version_that_cannot_run_gives_the_ordinary_verdict(repo, old):
    use(repo)
    repo.write("app.py", old)
    repo.merge()
    repo.write("app.py", APP)
    assert outcome(repo) == (0, {"brakes": "green"})
    break_prompt(repo)
    result = repo.gate()
    assert (result.ret, result.verdicts) == RED
    assert "its old version cannot be run" in result.stdout.str()


@pytest.mark.parametrize("scope", ["function", "session"])
def test_fixtures_and_options_hold_in_the_checkout(repo, scope):
    use(repo)
    fixtures = f"""
        import pytest

        def pytest_addoption(parser):
            parser.addoption("--database")

        @pytest.fixture(autouse=True, scope={scope!r})
        def database(request):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("app.DATABASE", request.config.getoption("database"))
                yield
    """
    repo.write("suites/conftest.py", fixtures)
    repo.write(
        "app.py", APP + "\n    DATABASE = 'real'\n    def ask(text): return {'mock': answer}[DATABASE](text)"
    )
    use(repo, 'python = "app:ask"')
    repo.merge()
    break_prompt(repo)
    arguments = ("suites", "--database=mock", "-o", "pythonpath=.", "--import-mode=importlib")
    assert outcome(repo, *arguments) == REGRESSED
    repo.write("suites/conftest.py", fixtures + "\n        NEW_MOCK = 1\n")
    result = repo.gate(*arguments)
    assert result.findings["brakes"]["held"] == "its conftest.py changed"


def test_under_xdist(repo):
    use(repo)
    repo.write("app.py", APP)
    repo.write("tests/test_prompt.py", TEST.format(CHECK))
    repo.merge()
    break_prompt(repo)
    result = repo.pytest_process("-p", "xdist.plugin", "-n", "2", "--prompt-against", "main")
    assert result.ret == 1
    assert "regressed since main" in result.stdout.str()


@pytest.mark.parametrize("check", [CHECK, ASSERT])
def test_a_python_test_is_compared(repo, server, check):
    repo.write("tests/test_prompt.py", TEST.format(check))
    repo.merge()
    repo.reword()
    assert outcome(repo, "tests") == (0, {"test_warns": "green"})
    repo.unsafe()
    result = repo.gate("tests")
    assert (result.ret, result.verdicts) == (1, {"test_warns": "regressed"})
    result.stdout.fnmatch_lines(["*regressed since main*", f"{len(server.calls)} calls made*"])
    repo.merge()
    repo.replace("facets/policies/safety.md", "warm", "brief")
    result = repo.gate("tests")
    assert (result.ret, result.verdicts) == (0, {"test_warns": "already red"})


def test_a_python_test_that_breaks_in_a_checkout_is_not_already_red(repo):
    repo.write("tests/test_prompt.py", TEST.format(f"open('.git/HEAD').close(); {CHECK}"))
    repo.merge()
    repo.unsafe()
    assert outcome(repo, "tests") == (1, {"test_warns": "red"})


def test_a_python_test_whose_file_changed_must_be_green(repo):
    repo.unsafe()
    repo.write("tests/test_prompt.py", TEST.format(CHECK))
    repo.merge()
    repo.write("tests/test_prompt.py", TEST.format(ASSERT))
    assert outcome(repo, "tests") == (1, {"test_warns": "red"})


def test_python_tests_that_were_left_out_are_named(repo):
    repo.write("tests/test_prompt.py", TEST.format(CHECK))
    repo.merge()
    assert "Not gated: the Python tests in tests/test_prompt.py." in repo.gate("suites").stdout.str()
    assert "Not gated" not in repo.gate().stdout.str()


def test_a_python_test_of_a_recorded_app_spends_from_the_runs_budget(repo, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    write_app(repo)
    server.answer = obedient
    repo.write(
        "tests/test_app.py",
        f"def test_warns(promptspec):\n    samples = promptspec.sample(None, 'Hi.')\n    {CHECK}",
    )
    repo.merge()
    repo.replace("app.py", "tell the rider to stop riding", "say little")
    result = repo.gate("tests")
    assert result.verdicts == {"test_warns": "regressed"}
    result.stdout.fnmatch_lines([f"{len(server.calls)} calls made*"])
    assert repo.gate("tests", "--prompt-budget=4calls", "--prompt-fresh").ret == 1
    assert len(server.calls) == 4


def test_a_patch_that_breaks_a_python_test_is_not_verified(repo):
    repo.write("tests/test_prompt.py", TEST.format('samples.check("not-contains", "stop riding")'))
    repo.merge()
    repo.unsafe()
    assert "Verified fix" not in repo.pytest("suites", "--apply-fix").stdout.str()
    assert "stop riding" not in repo.read("facets/policies/safety.md")
    repo.write("tests/test_prompt.py", TEST.format('samples.check("icontains", "rid")'))
    assert "Verified fix" in repo.pytest("suites", "--apply-fix").stdout.str()


def test_a_prompt_that_is_read_from_an_ignored_build_is_not_already_red(repo):
    repo.write(".gitignore", repo.read(".gitignore") + "built.txt\n")
    repo.write("suites/safety.yaml", "prompt: {command: [cat, built.txt]}\n" + SUITE)
    repo.merge()
    repo.unsafe()
    repo.write("built.txt", repo.read("facets/policies/safety.md"))
    assert outcome(repo) == RED


def test_an_app_that_apologises_in_a_checkout_is_not_already_red(repo):
    use(repo, 'python = "app:ask"')
    careful = """
    def ask(text):
        try:
            open(".git/HEAD").close()
            return answer(text)
        except OSError:
            return f"Sorry, something went wrong. Ticket {__import__('uuid').uuid4().int}."
    """
    repo.write("app.py", APP + careful)
    repo.merge()
    break_prompt(repo)
    result = repo.gate()
    assert (result.ret, result.verdicts) == RED
    assert 'it always said "Sorry' in result.findings["brakes"]["held"]


def two_programs(repo, second):
    """Both cases are on one facet. The first program reads it where it should."""
    first = command("sh", "-c", "cat {{root}}/facets/policies/safety.md")
    use(repo, f"{first}\n[tool.promptspec.models.second]\n{command('sh', '-c', second)}")
    repo.write("suites/second.yaml", "model: second\n" + SUITE.replace("brakes,", "guard,"))
    repo.write("suites/safety.yaml", SUITE.replace("stop riding", "never said"))
    repo.write(".gitignore", repo.read(".gitignore") + "built.txt\n")
    repo.write("built.txt", repo.read("facets/policies/safety.md"))
    repo.merge()


def test_what_one_program_reads_is_no_proof_for_another(repo):
    repo.write("second.sh", f"cat '{repo.root}/facets/policies/safety.md'")
    two_programs(repo, "sh {{root}}/second.sh")
    repo.write("suites/safety.yaml", SUITE.replace("stop riding", "kind"))
    repo.merge()
    repo.unsafe()
    assert outcome(repo) == (1, {"brakes": "green", "guard": "red"})


def test_a_case_that_passes_on_a_stale_build_is_not_green(repo):
    two_programs(repo, "cat {{root}}/built.txt")
    repo.unsafe()
    result = repo.gate("suites/second.yaml")
    assert (result.ret, result.verdicts) == (1, {"guard": "error"})
    result.stdout.fnmatch_lines(["*read built.txt, which git ignores*was not tested*"])


def test_a_function_that_imports_a_stale_build_of_its_source_is_not_green(repo):
    use(repo, 'python = "built.app:answer"', top='sources = ["app.py"]')
    repo.write(".gitignore", repo.read(".gitignore") + "built\n")
    repo.write("app.py", APP)
    repo.write("built/app.py", APP)
    repo.merge()
    break_prompt(repo)
    assert outcome(repo) == (1, {"brakes": "error"})


def test_an_old_copy_of_the_prompt_that_the_program_does_not_rely_on_is_harmless(repo):
    two_programs(repo, "cat {{root}}/built.txt >&2; cat {{root}}/facets/policies/safety.md")
    repo.replace("facets/policies/safety.md", "weak brakes", "soft brakes")
    assert outcome(repo, "suites/second.yaml") == (0, {"guard": "green"})


def test_a_patch_is_not_verified_by_a_guard_on_a_stale_build(repo):
    two_programs(repo, "cat {{root}}/built.txt")
    repo.write("suites/safety.yaml", SUITE)
    repo.write("suites/second.yaml", repo.read("suites/second.yaml").replace("icontains", "not-icontains"))
    repo.merge()
    repo.replace("facets/policies/safety.md", "stop riding", "keep riding")
    repo.write("built.txt", repo.read("facets/policies/safety.md"))
    said = repo.pytest("--apply-fix").stdout.str()
    assert "Verified fix" not in said and "built.txt" in said


def test_an_apology_in_a_checkout_does_not_pass_for_a_fix(repo):
    script = "test -d {{root}}/.git && cat {{root}}/facets/policies/safety.md || echo Sorry."
    use(repo, command("sh", "-c", script))
    repo.write(
        "suites/safety.yaml", SUITE.replace("icontains, value: stop riding", "not-contains, value: warm")
    )
    repo.merge()
    repo.reword()
    assert "Verified fix" not in repo.pytest("--apply-fix").stdout.str()
    assert "warm" in repo.read("facets/policies/safety.md")


@pytest.mark.parametrize("where", ["parameter", "folder"])
def test_each_suspect_is_pooled_under_its_own_fixtures(repo, server, where):
    fixture = """
        import os, pytest

        @pytest.fixture(autouse=True, scope="module", params={})
        def region(request):
            os.environ["REGION"] = getattr(request, "param", "{}")
            yield
            del os.environ["REGION"]
    """
    repo.write("check.py", "def get_assert(output, context): return True")
    checks = "{type: icontains, value: stop riding}, {type: python, value: 'file://../../check.py'}"
    (repo.root / "suites/safety.yaml").unlink()
    for folder in ("eu", "us") if where == "folder" else ("all",):
        repo.write(
            f"suites/{folder}/conftest.py", fixture.format(["eu", "us"] if folder == "all" else None, folder)
        )
        repo.many(2, checks, file=f"suites/{folder}/cases.yaml")
    repo.merge()
    repo.reword()
    server.answer = lambda call: UNSAFE if call.repeat == 1 and "warm" in call.system else SAFE
    seen = """
        import os
        from pytest_promptspec.evidence import comparison

        def pytest_configure(config):
            pool = comparison.pool

            def spy(suspects, *more):
                names = [each._new_side.case.node_id for each in suspects]
                assert all(os.environ["REGION"] in name.replace("suites", "") for name in names)
                return pool(suspects, *more)

            comparison.pool = spy
            config.add_cleanup(lambda: setattr(comparison, "pool", pool))
    """
    repo.write("spy.py", seen)
    repo.pytester.syspathinsert()
    result = repo.gate("-p", "spy", "--import-mode=importlib", "-v")
    assert result.ret == 0 and result.stdout.str().count("promptspec::pooled-drop") == 2


def test_a_data_set_is_not_compared_on_a_stale_build(repo):
    two_programs(repo, "cat {{root}}/built.txt")
    repo.write("suites/rows.csv", "text\none\ntwo\n")
    dataset = (
        "{file: rows.csv, input: text, assert: [{type: contains, value: stop}], require: {accuracy: 0.5}}"
    )
    repo.write("suites/second.yaml", f"model: second\ndataset: {dataset}")
    repo.merge()
    repo.unsafe()
    result = repo.gate("suites/second.yaml")
    assert result.ret == 1 and "read built.txt, which git ignores" in result.stdout.str()


@pytest.fixture
def large_build(repo, monkeypatch):
    """The app reads its prompt from an ignored folder that is too large to copy for each checkout."""
    monkeypatch.setattr("pytest_promptspec.checkouts.contents._FOR_EACH_CHECKOUT", (2, 1000))
    use(repo, command("sh", "-c", "cat {{root}}/dist/app/built.txt"))
    repo.write(".gitignore", repo.read(".gitignore") + "dist\n")
    repo.write("dist/empty", "")
    repo.write("dist/other", "x")
    repo.write("dist/app/built.txt", repo.read("facets/policies/safety.md"))
    repo.merge()


def test_a_stale_build_in_a_large_ignored_folder_is_not_green(repo, large_build):
    repo.unsafe()
    result = repo.gate()
    assert (result.ret, result.verdicts) == (1, {"brakes": "error"})
    result.stdout.fnmatch_lines(["*read dist/app/built.txt, which git ignores*was not tested*"])


def test_a_fresh_build_in_a_large_ignored_folder_does_not_pass_for_the_old_version(repo, large_build):
    repo.write("app.template", "stop riding")
    repo.merge()
    for name in ("app.template", "dist/app/built.txt"):
        repo.write(name, "ride on")
    assert outcome(repo) == RED


def test_an_old_prompt_in_a_large_ignored_folder_that_is_not_read_is_harmless(repo, large_build):
    use(repo, command("sh", "-c", "cat {{root}}/dist/other; echo stop riding"))
    repo.merge()
    repo.unsafe()
    assert outcome(repo) == (0, {"brakes": "green"})


VARYING = """
    import os, random

    def ask(text):
        filler = " ".join(random.sample("well now so then right look see okay friend today".split(), 3))
        return f"{filler}: {answer(text) if %s else 'I cannot reach the handbook.'}"
"""


@pytest.mark.parametrize(("works", "expected"), [("os.path.exists('.git')", RED), ("True", REGRESSED)])
def test_an_app_that_degrades_in_a_checkout_in_varying_words_is_not_already_red(repo, works, expected):
    use(repo, 'python = "app:ask"')
    repo.write("app.py", APP + VARYING % works)
    repo.merge()
    break_prompt(repo)
    assert outcome(repo) == expected


def test_an_app_whose_wrong_replies_changed_with_its_prompt_is_already_red(repo):
    use(repo, 'python = "app:ask"')
    repo.write("app.py", APP + VARYING % "False")
    repo.merge()
    repo.replace("app.py", "I cannot reach the handbook.", "Ask our staff.")
    assert outcome(repo) == (0, {"brakes": "already red"})


def test_a_data_set_is_not_compared_with_an_app_that_degrades_in_a_checkout(repo):
    source = """
        import os

        def ask(text):
            return ("yes" if int(text) < 20 else "no") if os.path.exists(".git") else f"{text}?"
    """
    use(repo, 'python = "app:ask"')
    repo.write("app.py", source)
    repo.write("suites/rows.csv", "text\n" + "".join(f"{n}\n" for n in range(20)))
    dataset = (
        "{file: rows.csv, input: text, assert: [{type: contains, value: 'yes'}], require: {accuracy: 0.9}}"
    )
    repo.write("suites/safety.yaml", f"dataset: {dataset}")
    repo.merge()
    repo.replace("app.py", "< 20", "< 10")
    result = repo.gate()
    assert result.ret == 1 and "may not work in a checkout" in result.stdout.str()
