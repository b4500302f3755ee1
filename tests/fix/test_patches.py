import asyncio
import os
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_promptspec.errors import InputError
from pytest_promptspec.files.writing import write
from pytest_promptspec.fix import patch_files as writing
from pytest_promptspec.fix.cases.shrinking import fewest_edits, shrink
from pytest_promptspec.fix.history import FixHistory
from pytest_promptspec.fix.patch import Patch
from pytest_promptspec.fix.sentences import sentences_of, without
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.prose import Edit

TEXTS = st.lists(st.sampled_from(["", "a b", "a c", "One. Two.", "x\fy"]), max_size=8).map("\n".join)
NAME = "policies/f"


@given(TEXTS, TEXTS)
def test_the_edits_of_a_patch_make_that_patch(old, new):
    empty = Patch.empty(Library({NAME: old}))
    patch = empty.with_texts({NAME: new})
    assert empty.then(patch.edits) == patch
    assert bool(patch.texts) == (old != new)


@given(st.sets(st.integers(1, 20), min_size=1, max_size=4))
def test_exactly_the_edits_that_are_needed_stay(needed):
    async def works(edits):
        return needed <= {edit.line.number for edit in edits}

    whole = tuple(map(Edit.delete, Library({NAME: "old\n" * 20}).lines(NAME)))
    assert {edit.line.number for edit in asyncio.run(fewest_edits(whole, works))} == needed


@pytest.mark.parametrize(
    ("old", "new", "smallest"),
    [
        ("", "Be kind. Say to stop if the brakes are weak.", "Say to stop if the brakes are weak."),
        ("Tell them to go on.", "Tell them to stop only when wet.", "Tell them to stop only when wet."),
        ("Tell our guests to go on now.", "Tell the guests to stop now.", "Tell our guests to stop now."),
    ],
)
def test_shrinking_drops_a_sentence_but_never_a_condition(old, new, smallest):
    async def works(edits):
        return "stop" in edits[0].new

    line = Library({NAME: old}).lines(NAME, every=True)[0]
    assert asyncio.run(shrink((Edit.replace(line, new),), works))[0].new == smallest


def changes(root, files, texts):
    for name, data in files.items():
        (root / "facets/policies").mkdir(parents=True, exist_ok=True)
        (root / f"facets/policies/{name}.md").write_bytes(data)
    return writing.file_changes(Patch.empty(Library.load(root / "facets")).with_texts(texts))


@pytest.mark.parametrize("with_git", [False, True])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encoding_and_line_ends_are_kept(tmp_path, encoding, end, with_git):
    root, old = tmp_path / "my app", f"Le café est très bon.{end}Déjà vu."
    found = changes(
        root,
        {"é": old.encode(encoding)},
        {"policies/é": "Le café est très bon.\nDéjà vu.\nVoilà.", "partials/policies/new": "New.\n"},
    )
    if with_git:
        subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
        subprocess.run(["git", "apply"], cwd=tmp_path, input=writing.git_patch(found, root), check=True)
    else:
        write(found, root)
    assert (root / "facets/policies/é.md").read_bytes() == f"{old}{end}Voilà.".encode(encoding)
    assert (root / "facets/partials/policies/new.md").read_bytes() == b"New.\n"


@pytest.mark.parametrize("problem", [KeyboardInterrupt, PermissionError])
def test_all_files_are_written_or_none(tmp_path, monkeypatch, problem):
    texts = dict.fromkeys(("partials/policies/new", "policies/a", "policies/b"), "New.\n")
    found = changes(tmp_path, {"a": b"A\n", "b": b"B\n"}, texts)
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    replace = os.replace

    def failing(source, target):
        if target.name == "b.md":
            raise problem
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises((KeyboardInterrupt, InputError)):
        write(found, tmp_path)
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


def test_a_history_of_version_1_opens(tmp_path):
    file = tmp_path / "history.json"
    candidate = '{"source": "swap", "summary": "add", "outcome": "lost", "race": {"passed": 0, "samples": 1}}'
    file.write_text(
        f'{{"version": 1, "started": "", "rounds": [{{"number": 1, "candidates": [{candidate}]}}]}}'
    )
    assert str(FixHistory.load(file).rounds[0].candidates[0].race) == "0/1"


def test_a_patch_counts_the_words_of_any_script():
    assert Patch.empty(Library({NAME: ""})).with_texts({NAME: "我们可以退款。"}).words == 3


def test_the_same_correction_in_two_files_is_not_halved():
    async def works(edits):
        return any(edit.name == NAME for edit in edits)

    library = Library({NAME: "Gates shut at 9.\n", "policies/g": "Say that we shut at 9.\nSmile.\n"})
    (first,), (second, idle) = library.lines(NAME), library.lines("policies/g")
    both = (Edit.replace(first, "Gates shut at 11."), Edit.replace(second, "Say that we shut at 11."))
    assert asyncio.run(fewest_edits((*both, Edit.delete(idle)), works)) == both


@given(st.sampled_from(["", "- ", "  12. "]), st.sets(st.integers(0, 2), min_size=1))
def test_a_line_keeps_its_bullet_and_its_other_sentences(bullet, deleted):
    texts = ["Ask Dr. Lee.", "Is it 3.5?", "Then stop."]
    library = Library({NAME: f"{bullet}{' '.join(texts)}\nEnd.\n"})
    found = sentences_of(library.lines(NAME))
    kept = " ".join(text for at, text in enumerate(texts) if at not in deleted)
    assert (
        library.edited(without(found[at] for at in deleted))[NAME]
        == (kept and f"{bullet}{kept}\n") + "End.\n"
    )
