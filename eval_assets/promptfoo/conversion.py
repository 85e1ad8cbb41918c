"""Puts a project together from a promptfoo config: its target, judge, skills and cases."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from eval_assets.errors import BadInput
from eval_assets.graders import CHECKS
from eval_assets.llm import ModelSpec
from eval_assets.model import Json, as_text, digest
from eval_assets.privacy.secret_values import is_name_of_secret, secrets_among
from eval_assets.promptfoo import nunjucks, targets
from eval_assets.promptfoo.checks import Check, CheckBuilder, as_name, needs_all
from eval_assets.promptfoo.suite import FILE, MAX_CASES, Suite, Unsupported, merged
from eval_assets.promptfoo.targets import PREFIX, SUFFIX, Prompt
from eval_assets.support import yaml_text
from eval_assets.support.equality import listed
from eval_assets.support.spec import NOT_IMPORTED

CONFIG_FILE, DATASET_FILE = "evals.yaml", "datasets/promptfoo.yaml"

_READ = {
    "prompts",
    "providers",
    "targets",
    "tests",
    "defaultTest",
    "scenarios",
    "evaluateOptions",
    "commandLineOptions",
}
_OF_NO_EFFECT = {
    *("$schema", "description", "version", "tags", "metadata", "outputPath", "sharing", "writeLatestResults"),
    *("assertionTemplates", "definitions", "tracing"),
}
_TEST_KEYS = {"description", "vars", "assert", "options", "metadata", "threshold"}
_TEST_OPTIONS = {
    *("prefix", "suffix", "provider", "rubricPrompt", "factuality", "disableVarExpansion", "disableDefaultAsserts"),
    *("disableConversationVar", "runSerially"),
}
_RUN_OPTIONS = {"repeat", "maxConcurrency", "cache", "showProgressBar", "delay", "share", "verbose", "table", "write"}


@dataclass(frozen=True)
class Test:
    """A test with one value for each of its variables."""

    written: dict[str, Json]
    variables: dict[str, Json]
    defaults: list[Check] | None
    """One for each assertion of `defaultTest`; None if the test switches those off."""
    own: list[Check]

    @property
    def checks(self) -> list[Check]:
        return [*(self.defaults or []), *self.own]


class Conversion:
    """A promptfoo config as a project. Raises BadInput for one that cannot be read."""

    def __init__(self, path: Path) -> None:
        self._suite = Suite(path)
        self._builder = CheckBuilder(self._suite)
        self._unsupported: dict[str, None] = {}
        self._variables: set[str] = set()
        self._shown_to_model: set[str] = set()
        self.differences = self._builder.differences
        """Where the project may decide otherwise than promptfoo did."""
        self.carried, self.left = self._builder.carried, self._builder.left

        tests = self._tests()
        self.config: dict[str, Json] = self._targets(tests)
        self.config |= self._judge()
        skills, tests = self._skills(tests)
        self.rows = self._rows(tests, has_skills=bool(skills.keys() - {CHECKS}))
        named = {check for row in self.rows for check in row.get("checks", ()) if isinstance(check, str)}
        graders = {name: each for name, each in self._builder.placeholders.items() if name in named}
        sections = {"skills": skills, "graders": graders, **self._run_options()}
        self._note_other_keys()
        sections[NOT_IMPORTED] = [f"{each}." for each in (*self._suite.unread, *self._unsupported)]
        self.config |= {key: value for key, value in sections.items() if value}

    def files(self) -> dict[str, str]:
        """The text of each file, by its path in the project."""
        notes = "".join(f"# - {' '.join(each.split())}\n" for each in self.differences)
        head = "# Imported from promptfoo.\n" + (f"# Where it differs:\n{notes}" if notes else "")
        return {CONFIG_FILE: head + yaml_text.dump(_escaped(self.config)), DATASET_FILE: yaml_text.dump(self.rows)}

    def _tests(self) -> list[Test]:
        default, tests = self._suite.default_test, []
        written = list(self._suite.tests())
        if not written and not self._suite.unread:
            if not default.get("assert"):
                raise BadInput(f"{self._suite.path.name} has no tests, so there is nothing to import.")
            written = [{}]
        for own in written:
            test = merged(default, own)
            options = test["options"]
            other = [*(test.keys() - _TEST_KEYS), *(f"options.{key}" for key in options.keys() - _TEST_OPTIONS)]
            for key in sorted(other):
                self._unsupported[f"a test's `{key}` is not carried over. Build it into the target or the graders"] = (
                    None
                )
            try:
                combinations = self._suite.combinations(test["vars"], expand=not options.get("disableVarExpansion"))
            except Unsupported as error:
                self._unsupported[f"a test is left out, because {error}"] = None
                continue
            for variables in map(_filled_in, combinations):
                defaults = None
                if not options.get("disableDefaultAsserts"):
                    defaults = [self._builder.check(each, variables, options) for each in default.get("assert", [])]
                checks = [self._builder.check(each, variables, options) for each in own.get("assert", [])]
                tests.append(Test(test, variables, defaults, checks))
            if len(tests) > MAX_CASES:
                raise BadInput(f"{self._suite.path.name} has over {MAX_CASES:,} cases. Split it.")
        return tests

    def _targets(self, tests: list[Test]) -> dict[str, Json]:
        """promptfoo tries every prompt with every provider. The first pair is the target, and all are the matrix."""
        prompts = list(self._prompts())
        for each in prompts:
            with suppress(Unsupported):  # it is reported with the target
                self._shown_to_model |= nunjucks.variables_in(f"{each.system or ''}{each.user}")
        for key, part in ((PREFIX, "prefix"), (SUFFIX, "suffix")):
            if any(test.written["options"].get(part) for test in tests):
                form = "{{{{ {key} }}}}{user}" if part == "prefix" else "{user}{{{{ {key} }}}}"
                prompts = [replace(each, user=form.format(key=key, user=each.user)) for each in prompts]
        found: dict[str, Json] = {}
        for provider in self._providers():
            name, settings = targets.provider_parts(provider)
            name = "http" if name.startswith("http") else name
            for number, prompt in enumerate(prompts, 1):
                try:
                    target, variables = targets.target(provider, prompt)
                    self._variables |= variables
                except Unsupported as error:
                    target = {NOT_IMPORTED: f"{name}: {error}."}
                key = as_name(settings.get("label") or name) + f"_prompt_{number}" * (len(prompts) > 1)
                found[f"{key}_{len(found) + 1}" if key in found else key] = target
        if len(found) < 2:
            none = {NOT_IMPORTED: "there is no prompt and provider to make a target of. Write one."}
            return {"target": next(iter(found.values()), none)}
        self.differences[
            f"there are {len(found)} pairs of a prompt and a provider. `run` tests only the first, and `matrix` all."
        ] = None
        return {"target": next(iter(found.values())), "matrix": found}

    def _prompts(self) -> Iterator[Prompt]:
        written = self._suite.config.get("prompts") or "{{prompt}}"
        for entry in written if isinstance(written, dict) else listed(written):
            try:
                yield from targets.prompts_in(entry, self._suite)
            except Unsupported as error:
                self._unsupported[f"prompts: {error}"] = None

    def _providers(self) -> Iterator[Json]:
        config = self._suite.config
        for entry in listed(config.get("providers") or config.get("targets") or []):
            is_file = isinstance(entry, str) and entry.startswith(FILE) and entry.endswith((".yaml", ".yml", ".json"))
            try:
                yield from listed(self._suite.loaded(entry)) if is_file else [entry]
            except Unsupported as error:
                self._unsupported[f"providers: {error}"] = None

    def _judge(self) -> dict[str, Json]:
        if not (providers := self._builder.judges):
            return {}
        try:
            if (first := next(filter(None, providers), None)) is None:
                raise Unsupported(
                    "promptfoo chose the model by the keys that were set. Give a `provider` and a `model`"
                )
            judge = targets.model(first.get("text", first) if isinstance(first, dict) else first)
        except Unsupported as error:
            return {"judge": {NOT_IMPORTED: f"{error}."}}
        if any(each != first for each in providers):
            self.differences[f"a project has one judge, so {judge['model']} decides every model-graded check."] = None
        chats = [
            each["chat"] for each in (self.config["target"], *self.config.get("matrix", {}).values()) if "chat" in each
        ]
        if any(ModelSpec.model_construct(**judge).same_model(ModelSpec.model_construct(**each)) for each in chats):
            judge["allow_same_model"] = True
        return {"judge": judge}

    def _skills(self, tests: list[Test]) -> tuple[dict[str, Json], list[Test]]:
        """The skills, and the tests without the assertions that those take over."""
        partial = [t for t in tests if not needs_all(t.written.get("threshold"), [each.weight for each in t.checks])]
        if partial:
            threshold = partial[0].written["threshold"]
            is_shared = all(test.written.get("threshold") == threshold for test in tests)
            one_each = all(len(check.graders) == 1 for test in tests for check in test.checks)
            if is_shared and one_each and isinstance(threshold, int | float) and 0 < threshold <= 1:
                return {CHECKS: {"threshold": threshold, "gate": {"min": 1}}}, tests
            self.differences[
                f"stricter: a `threshold` let a part of the assertions fail in {len(partial):,} of the tests. Here all "
                "must pass."
            ] = None
        for test in tests:
            threshold = test.written.get("threshold")
            self._builder.note_lost_mean(threshold, [each for check in test.checks for each in check.graders])
            if isinstance(threshold, int | float) and threshold > 1:
                self._unsupported["a test's `threshold` is above 1, which no grader here can reach"] = None
        skills: dict[str, Json] = {}
        shared, placeholders = set(), self._builder.placeholders
        for index, check in enumerate((tests[0].defaults or []) if tests else []):
            same = all(test.defaults and test.defaults[index] == check for test in tests)
            if same and check.weight:
                name = f"metric_{as_name(check.metric)}" if check.metric else "default_test"
                graders = [placeholders[each] if isinstance(each, str) else each for each in check.written()]
                skills.setdefault(name, {"graders": [], "gate": {"min": 1}})["graders"] += graders
                shared.add(index)
        rest = [[check for index, check in enumerate(test.defaults or []) if index not in shared] for test in tests]
        return skills, [replace(test, defaults=kept) for test, kept in zip(tests, rest, strict=True)]

    def _rows(self, tests: list[Test], *, has_skills: bool) -> list[dict[str, Json]]:
        rows = []
        given = {PREFIX, SUFFIX}.union(*(test.variables for test in tests))
        for name in sorted(self._variables - given):
            self.differences[f"no test has the variable `{name}`, so the prompt gets an empty text for it."] = None
        uses: Counter[str] = Counter()
        for test in tests:
            options, description = test.written["options"], as_text(test.written.get("description")).strip()
            affixes = {
                key: options[part] for key, part in ((PREFIX, "prefix"), (SUFFIX, "suffix")) if options.get(part)
            }
            blanks = dict.fromkeys(sorted(self._variables - test.variables.keys()), "")
            checks = _named(test.checks)
            if not has_skills and all(isinstance(each, dict) and "gating" in each for each in checks):
                reason = "some tests have no assertion that can fail, and so always passed. Give them a grader"
                checks.append(self._builder.placeholder("no assertion", reason))
            stem = re.sub(r"\W+", "-", description.lower()).strip("-")[:60] or f"c{digest(test.variables)[:12]}"
            uses[stem] += 1
            row = {
                "id": stem if uses[stem] == 1 else f"{stem}.{uses[stem]}",
                "input": self._without_keys(test.variables) | blanks | affixes,
                "checks": checks,
                "tags": _tags(test.written["metadata"]),
                "reason": description,
            }
            rows.append({key: value for key, value in row.items() if value or key == "input"})
        return rows

    def _without_keys(self, variables: dict[str, Json]) -> dict[str, Json]:
        """A variable with the name of a secret is test data if a prompt shows it to the model, and otherwise a key."""
        texts = [(name, value) for name, value in variables.items() if isinstance(value, str)]
        keys = {secret.name for secret in secrets_among(texts, ())} - self._shown_to_model
        for name in sorted(filter(is_name_of_secret, keys)):
            problem = f"the variable `{name}` holds a key. Give the target an environment variable for it"
            self._unsupported[problem] = None
            variables = variables | {name: ""}
        return variables

    def _run_options(self) -> dict[str, Json]:
        options: dict[str, Json] = {}
        for section in ("evaluateOptions", "commandLineOptions"):
            options |= written if isinstance(written := self._suite.config.get(section), dict) else {}
        for key in sorted(options.keys() - _RUN_OPTIONS):
            self._unsupported[f"the option `{key}` is not carried over"] = None
        tier = {"dataset": DATASET_FILE} | ({"trials": options["repeat"]} if options.get("repeat") else {})
        limits = {"concurrency": options["maxConcurrency"]} if options.get("maxConcurrency") else {}
        return {"limits": limits, "tiers": {"prime": tier}}

    def _note_other_keys(self) -> None:
        for key in sorted(self._suite.config.keys() - _READ - _OF_NO_EFFECT):
            if key == "derivedMetrics":
                self.differences["derivedMetrics, which decide no test, are left out."] = None
            elif key == "env":
                self._unsupported["`env` is not copied, since it may hold keys. Set those variables yourself"] = None
            elif not key.startswith(("x-", "_")):
                self._unsupported[f"the section `{key}` is not carried over"] = None


def _filled_in(variables: dict[str, Json]) -> dict[str, Json]:
    """A variable may be a template over the others. One that names something else is left as it is."""
    filled = dict(variables)
    for _ in range(5):  # as deep as promptfoo goes
        for name, value in filled.items():
            if isinstance(value, str) and nunjucks.is_template(value):
                with suppress(Unsupported):
                    if nunjucks.variables_in(value) <= filled.keys() - {name}:
                        filled[name] = nunjucks.render(value, filled)
    return filled


def _named(checks: list[Check]) -> list[Json]:
    """The graders of a case, named after their assertion's `metric` where it has one."""
    graders = []
    uses: Counter[str] = Counter()
    for check in checks:
        for grader in check.written():
            if check.metric and isinstance(grader, dict):
                uses[name := as_name(check.metric)] += 1
                grader = grader | {"name": name if uses[name] == 1 else f"{name}-{uses[name]}"}
            graders.append(grader)
    return graders


def _tags(metadata: dict[str, Json]) -> list[str]:
    pairs = ((key, each) for key, value in metadata.items() for each in listed(value))
    tags = (as_text(each) if key == "tags" else f"{key}:{as_text(each)}" for key, each in pairs)
    return [tag for tag in tags if len(tag) <= 80 and tag.isprintable()]


def _escaped(value: Json) -> Json:
    """In evals.yaml, `${NAME}` is an environment variable. In a prompt or a rubric it must stay text."""
    if isinstance(value, dict):
        return {key: _escaped(part) for key, part in value.items()}
    if isinstance(value, targets.Variable):
        return str(value)
    if isinstance(value, str):
        return re.sub(r"\$(?=\{[A-Za-z_]\w*(?::-[^}\n]*)?\})", "$$", value)
    return list(map(_escaped, value)) if isinstance(value, list) else value
