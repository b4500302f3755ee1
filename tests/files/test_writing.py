import tomllib

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pytest_promptspec.errors import InputError
from pytest_promptspec.files.data import as_json
from pytest_promptspec.files.writing import create_files, with_settings
from pytest_promptspec.files.yaml import dump_yaml, parse_yaml

TEXT = st.text() | st.text(" \n\t\r#:-'\"a1.\x85\u2028") | st.sampled_from(["no", "1.10", "null", "<<", "~"])
DATA = st.recursive(
    TEXT | st.booleans() | st.integers(-(10**9), 10**9) | st.floats(-1e4, 1e4, width=16) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
MODEL = {"model": "main", "models": {"main": {"name": "m", "params": {"stop": ["a"], "deep": {"x": 1}}}}}


@settings(max_examples=300)
@given(DATA)
@example({"<<": ["true", "010", "1e3", "", "a\n\n", " a\nb", "\n"]})
def test_yaml_reads_back_exactly_and_can_be_added_to(data):
    text = dump_yaml({"data": data}) + "more: 1\n"
    assert as_json(parse_yaml(text, "f")) == {"data": data, "more": 1}


def test_a_spelling_is_kept():
    assert dump_yaml(parse_yaml("a: 1.10\nb: '1.10'\n", "f")) == "a: 1.10\nb: '1.10'\n"


@pytest.mark.parametrize(
    "before",
    [
        "",
        '# mine\n[project]\nname = "x"  # why',
        "# mine\r\n[tool.ruff]\r\nx = 1\r\n[other]\r\n[tool.mypy]\r\n",
        "[tool.promptspec]\nrepeat = 3 # mine\n[tool.x]\n[tool.promptspec.models.old]\nlocal = true\n",
        "[tool.promptspec.models.old]\nlocal = true\n",
        "[tool]\npromptspec = { repeat = 3 }\n",
        "[tool.promptspec]\nmodels.old.local = true # mine\nrepeat = 3\n[tool.ruff]\nx = 1",
        "[tool.promptspec]\nmodels.old = { local = true }\n[tool.promptspec.models.other]\nlocal = true\n",
        "[tool.promptspec.models]\nold.local = true\n",
        "[tool]\npromptspec.models.old.local = true\nruff.x = 1\n",
        "tool.promptspec.repeat = 3\nother = 1\n",
        "tool.ruff.x = 1\nother = 1\n",
    ],
)
def test_settings_are_added_and_the_rest_is_kept(before):
    after = with_settings(before, MODEL)
    wanted = tomllib.loads(before)
    ours = wanted.setdefault("tool", {}).setdefault("promptspec", {})
    ours |= {"model": "main", "models": ours.get("models", {}) | MODEL["models"]}
    assert tomllib.loads(after) == wanted
    assert all(line in after for line in before.splitlines(keepends=True) if "#" in line)


def test_a_key_that_is_set_stays():
    before = '[tool.promptspec]\nmodel = "x"\n[tool.promptspec.models.main]\nlocal = true\n'
    assert with_settings(before, MODEL) == before


@pytest.mark.parametrize(("name", "text"), [("b.md", "mine"), ("pyproject.toml", "[oops"), ("c", "a file")])
def test_files_are_created_all_or_none(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError):
        create_files(tmp_path, {"a/deep/a.md": "a", "b.md": "b", "c/d.md": "d"}, MODEL)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {name: text}
