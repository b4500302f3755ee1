"""Works out the suites, facets and settings for a config. It writes nothing."""

import fnmatch
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_promptspec.checks.scope import CheckScope
from pytest_promptspec.errors import InputError, Location, quoted
from pytest_promptspec.files.fields import listed
from pytest_promptspec.files.table import column_key
from pytest_promptspec.files.tree import WorkingTree
from pytest_promptspec.files.yaml import dump_yaml
from pytest_promptspec.promptfoo.agents import AGENT
from pytest_promptspec.promptfoo.credentials import holds_a_credential, known_secrets, names_a_credential
from pytest_promptspec.promptfoo.facets import Layout, Sent, layout_of
from pytest_promptspec.promptfoo.nunjucks import js_text
from pytest_promptspec.promptfoo.prompts import Template, templates_of
from pytest_promptspec.promptfoo.providers import Output, Provider, Providers
from pytest_promptspec.promptfoo.rows import Row, rows_of
from pytest_promptspec.promptfoo.source import Names, Source
from pytest_promptspec.promptfoo.suites import SuiteWriter
from pytest_promptspec.prompts.library import Library
from pytest_promptspec.prompts.template import Variable, parse
from pytest_promptspec.suites.settings import MOST_REPEATS, load_settings
from pytest_promptspec.suites.writing import slug
from pytest_promptspec.targets.model import Model

_READ = ("description", "prompts", "providers", "targets", "tests", "defaultTest", "scenarios", "env")
_OPTIONS = ("evaluateOptions", "commandLineOptions")
# These can add tests, or change what is sent or how it is graded.
_DECISIVE = ("extensions", "redteam", "basePath", "test", "defaultTests", "assert", "assertions", "vars")
_DECISIVE_FLAGS = (
    "assertions",
    "tests",
    "vars",
    "var",
    "prompts",
    "providers",
    "promptPrefix",
    "promptSuffix",
)
_INSTEAD = {
    "cache": "To replay nothing, pass --prompt-fresh.",
    "maxConcurrency": "To cap the calls in flight, pass --prompt-concurrency.",
    "delay": "The rate of calls adapts to the server.",
    "timeoutMs": "Set timeout, in seconds, on the model.",
    "outputPath": "For a report, pass --prompt-report FILE.",
    "derivedMetrics": "Each metric is reported as a rate.",
    "envPath": "Keys are read from the environment.",
}
LONGEST_NAME = 150
"""In bytes. It leaves room for a prompt's and a model's name within the 255 that a file's may have."""


@dataclass
class Import:
    files: dict[str, str] = field(default_factory=dict)
    suites: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def usual_name(root: Path, config: Path) -> str:
    own = slug(config.stem.replace("promptfooconfig", ""), LONGEST_NAME)
    return own or (slug(config.parent.name, LONGEST_NAME) if config.parent != root else "") or "promptfoo"


class Importer:
    def __init__(self, root: Path, config: Path, name: str, prepare: Sequence[str] = ()) -> None:
        self._name = name
        self._source = source = Source(root, config, prepare)
        tree = WorkingTree(root)
        self._settings = load_settings(tree)
        self._folder = posixpath.normpath(self._settings.suites)
        self._templates = list(templates_of(source))
        self._run_options, gaps = self._options()
        self._rows = rows_of(source, tuple(gaps))
        adapters = f"{self._folder}/_{name}"
        self._providers = Providers(source, self._settings.models, adapters, self._templates, self._rows)
        judge = Model.unset("An import calls no judge.")
        self._scope = CheckScope(
            tree.admitting(self._folder), self._folder, Library({}), self._providers.model, judge
        )
        self._names, self._suite_names = Names(), Names()
        self._result = Import()

    def run(self) -> Import:
        source, config, result = self._source, self._source.config, self._result
        key = "targets" if "targets" in config else "providers"
        listed_providers = self._providers.listed(config.get(key) or "none", source.place(config, key))
        options, rows = self._run_options, self._without_credentials(self._rows)
        if options.get("grader"):
            rows = [replace(each, options={"provider": options["grader"]} | each.options) for each in rows]
        used: set[int] = set()
        for template in self._templates:
            chosen = [(each, self._models(each, template, listed_providers)) for each in rows]
            used |= {id(row) for row, models in chosen if models}
            self._add(template, [each for each in chosen if each[1]], options.get("repeat"))
        problem = "its filters leave the test no prompt and provider. Move it to the suite that it is for."
        left = [
            replace(each, gaps=(*each.gaps, source.gap(problem, each.place)))
            for each in rows
            if id(each) not in used
        ]
        self._add(self._templates[0], [(each, listed_providers) for each in left], None)
        result.settings = self._judge(listed_providers) | {"models": self._providers.settings}
        result.files |= self._providers.files
        if not self._settings.model:
            result.settings = {"model": listed_providers[0].alias} | result.settings
        self._refuse_secrets()
        return replace(result, gaps=list(source.gaps), notes=list(source.notes))

    def _judge(self, providers: Sequence[Provider]) -> dict[str, str]:
        """With no key, promptfoo has Codex grade. So does a project that tests Codex and has no judge."""
        settings, place = self._settings, Location(self._source.file)
        if settings.judge or not self._providers.needs_judge:
            return {}
        usual = settings.models.get(settings.model or "")
        has_grading_model = not usual.runs_user_code if usual else bool(settings.model)
        agents = (AGENT.fullmatch(each.labels[0]) for each in providers)
        if has_grading_model or not any(each and each["codex"] for each in agents):
            self._source.note(
                "to choose who grades, set judge. A command or a function never does unasked.", place
            )
            return {}
        grader = {"id": "openai:codex-sdk", "label": "grader", "config": {"sandbox_mode": "read-only"}}
        alias = self._providers.one(grader, place).alias
        self._source.note(f"the project had no judge, so {quoted(alias)} is its judge now.", place)
        return {"judge": alias}

    def _refuse_secrets(self) -> None:
        """A prompt, a variable or an assertion may hold a key under any name."""
        source, result = self._source, self._result
        written = "\n".join([*result.files.values(), str(result.settings), *source.gaps, *source.notes])
        for name, secret in known_secrets(source).items():
            if secret in written:
                problem = (
                    f"it holds the value of {name}, so nothing was written. Take that out, and import again."
                )
                raise InputError(problem, Location(source.file))

    def _options(self) -> tuple[dict[str, Any], list[str]]:
        """Those that are carried over, and the gaps that every case has."""
        source, options, gaps = self._source, {}, []
        tables = [
            source.config,
            *(source.config[key] for key in _OPTIONS if isinstance(source.config.get(key), dict)),
        ]
        for table in tables:
            top = table is source.config
            for key, value in table.items():
                place = source.place(table, key)
                if key in (_DECISIVE if top else _DECISIVE_FLAGS) and value:
                    gaps.append(
                        source.gap(f"{quoted(key)} can change any test, and has no counterpart.", place)
                    )
                elif key == "grader" or (
                    key == "repeat" and isinstance(value, int) and 0 < value <= MOST_REPEATS
                ):
                    options[key] = value
                elif not (top and key in (*_READ, *_OPTIONS, "$schema", "assertionTemplates", "definitions")):
                    source.note(f"{quoted(key)} was left out. {_INSTEAD.get(key, '')}".rstrip(), place)
        if isinstance(env := source.config.get("env"), dict):
            source.note(
                f"set these in the environment if needed: {', '.join(env)}.",
                source.place(source.config, "env"),
            )
        return options, gaps

    def _without_credentials(self, rows: Sequence[Row]) -> list[Row]:
        """The environment stands in for a variable that a provider sends as a header, if it has one value."""
        source, found = self._source, []
        for row in rows:  # A test's own provider may send one too.
            if "provider" in row.keys:
                self._providers.listed(row.keys["provider"], row.places["provider"])
        sent = source.credential_variables
        constant = {name for name in sent if len({repr(each.vars.get(name)) for each in rows}) == 1}
        for row in rows:
            names = [
                name
                for name, each in row.vars.items()
                if each and (name in sent or names_a_credential(name) or holds_a_credential(each))
            ]
            problem = (
                "the variable {} may hold a credential, and was not copied. Take it from the environment."
            )
            gaps = (
                source.gap(problem.format(quoted(each)), row.places["vars"])
                for each in names
                if each not in constant
            )
            found.append(replace(row, vars=row.vars | dict.fromkeys(names, ""), gaps=(*row.gaps, *gaps)))
        return found

    def _models(self, row: Row, template: Template, providers: list[Provider]) -> list[Provider]:
        if not _allowed(row.keys.get("prompts"), template.labels):
            return []
        if "provider" in row.keys:
            return self._providers.listed(row.keys["provider"], row.places["provider"])
        chosen = [each for each in providers if _allowed(row.keys.get("providers"), each.labels)]
        return [each for each in chosen if _allowed(each.prompts, template.labels)]

    def _add(self, template: Template, rows: Sequence[tuple[Row, list[Provider]]], repeat: Any) -> None:
        """The suites and facets of one prompt. A prefix or a suffix makes it another prompt."""
        groups: dict[tuple[str, str, str], list[tuple[Row, list[Provider]]]] = {}
        for row, models in rows:
            before, after = (js_text(row.options.get(key)) for key in ("prefix", "suffix"))
            if not template.reads_provider:
                groups.setdefault((before, after, ""), []).append((row, models))
                continue
            for model in models:
                groups.setdefault((before, after, model.shown_to_code), []).append((row, [model]))
        for (before, after, provider), members in groups.items():
            whole = replace(template, text=before + template.text + after if template.text else "")
            suffix = slug(template.name, 30) if len(self._templates) > 1 else ""
            name = self._names.new(f"{self._name}-{suffix}" if suffix else self._name)
            cases = [self._sent(whole, row) for row, _ in members]
            if template.made_by:
                layout = Layout(
                    name, command=self._command(template, prefix=before, suffix=after, provider=provider)
                )
            else:
                layout = self._facet_layout(whole, name, cases)
            self._result.files |= {
                f"{self._settings.facets}/{key}.md": each for key, each in layout.texts.items()
            }
            suites: dict[tuple[Provider, ...], list[Sent]] = {}
            for case, (_, models) in zip(cases, members, strict=True):
                for alike in _by_output(models):
                    suites.setdefault(alike, []).append(case)
            for alike, sent in suites.items():
                own = f"{name}-{alike[0].alias}" if len(suites) > 1 else name
                path = f"{self._folder}/{self._suite_names.new(own)}.yaml"
                writer = SuiteWriter(self._source, self._providers, self._scope, layout, alike)
                self._result.files[path] = dump_yaml(writer.suite(sent, repeat))
                self._result.suites.append(path)

    def _command(self, template: Template, **options: str) -> list[str]:
        source = self._source
        remark = "the prompt is made anew in each run. To fix and cover it, list its files under sources."
        source.note(remark, template.place)
        return [
            *("{{python}}", "-P", "-m", f"{__package__}.make_prompt"),
            *(f"--{key}={value}" for key, value in {"folder": source.folder, **options}.items() if value),
            *(f"--prepare={step}" for step in source.prepare if step),
            *template.made_by,
        ]

    def _facet_layout(self, template: Template, name: str, cases: Sequence[Sent]) -> Layout:
        layout = layout_of(template, name, [each for each in cases if each.messages])
        if not all(each.messages for each in cases) and _reads_fields(layout.facets):
            layout = layout_of(template, name, cases)
        if not layout.facets and len(template.text) > 80:
            self._source.note(
                "the prompt cannot be a facet, so each case holds its messages.", template.place
            )
        if any(each.startswith("part_") for each in layout.slots):
            remark = "its logic was worked out for each case, and is in the variables part_N."
            self._source.note(remark, template.place)
        return layout

    def _sent(self, template: Template, row: Row) -> Sent:
        """With no messages if they cannot be known."""
        gaps = template.gaps + self._unset_variables(template, row)
        try:
            if template.text:
                shown = template.shown(row.vars)
                return Sent(replace(row, gaps=row.gaps + gaps), shown, template.messages(shown))
        except InputError as error:
            gaps += (self._source.gap(f"the prompt: {error}", template.place),)
        return Sent(replace(row, gaps=row.gaps + gaps), row.vars, [])

    def _unset_variables(self, template: Template, row: Row) -> tuple[str, ...]:
        """promptfoo sends empty text for one. That is a gap where the test sets it in another spelling."""
        gaps = []
        spellings = {column_key(each): each for each in row.vars}
        for name in (each for each in template.needs if each not in row.vars):
            if other := spellings.get(column_key(name)):
                problem = f"the prompt reads {quoted(name)}, but the test sets {quoted(other)}. Rename one."
                gaps.append(self._source.gap(problem, row.place))
            else:
                self._source.note(
                    f"some tests do not set {quoted(name)}, so it is empty text.", template.place
                )
        return tuple(gaps)


def _reads_fields(facets: dict[str, str]) -> bool:
    """A case with no messages gets an empty text for each variable, and that has no fields."""
    parts = (each for text in facets.values() for each in parse(text))
    return any(isinstance(each, Variable) and "." in each.name for each in parts)


def _allowed(wanted: Any, labels: Sequence[str]) -> bool:
    patterns = [spelling for each in listed(wanted) for spelling in (str(each), f"{each}:*")]
    return wanted is None or any(
        label == each or fnmatch.fnmatchcase(label, each) for label in labels if label for each in patterns
    )


def _by_output(models: Sequence[Provider]) -> Iterator[tuple[Provider, ...]]:
    groups: dict[Output, list[Provider]] = {}
    for each in models:
        groups.setdefault(each.output, []).append(each)
    return map(tuple, groups.values())
