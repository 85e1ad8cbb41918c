"""Turns the assertions of promptfoo's tests into checks, and keeps count of what is carried over."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from eval_assets.model import Json, as_text
from eval_assets.privacy.personal_data import find
from eval_assets.promptfoo.assertions import translate
from eval_assets.promptfoo.suite import Suite, Unsupported
from eval_assets.support.equality import listed
from eval_assets.support.spec import NOT_IMPORTED
from eval_assets.support.wording import clipped

_ASK_THE_JUDGE = ("judge", "faithfulness")


@dataclass(frozen=True)
class Check:
    """What one assertion became."""

    graders: list[Json]
    """Each is a grader's options, or the name of a placeholder."""
    weight: float = 1.0
    metric: str | None = None

    def written(self) -> list[Json]:
        """The graders as a dataset holds them."""
        options: dict[str, Json] = {}
        if self.weight == 0:  # in promptfoo, such an assertion always passes
            options["gating"] = False
        elif self.weight != 1:
            options["weight"] = self.weight
        return [each | options if isinstance(each, dict) else each for each in self.graders]


@dataclass
class CheckBuilder:
    suite: Suite
    placeholders: dict[str, Json] = field(default_factory=dict)
    """The config's `graders`: one that refuses the project for each assertion that is not carried over."""
    differences: dict[str, None] = field(default_factory=dict)
    judges: list[Json] = field(default_factory=list)
    """The provider of each assertion that asks a judge, or None where promptfoo would choose."""
    carried: Counter[str] = field(default_factory=Counter)
    left: Counter[str] = field(default_factory=Counter)
    """Both count by type, and count an assertion once for each case that it applies to."""
    _names: dict[str, str] = field(default_factory=dict)

    def check(self, written: Json, variables: Mapping[str, Json], options: Mapping[str, Json]) -> Check:
        kind = str(written.get("type", "assertion")) if isinstance(written, dict) else "assertion"
        try:
            if not isinstance(written := self.suite.loaded(written), dict):
                raise Unsupported("it is not a mapping with a `type`")
            graders = self._graders(written, variables, options)
        except Unsupported as error:
            self.left[kind] += 1
            graders = [self.placeholder(kind, str(error), written)]
        settings = written if isinstance(written, dict) else {}
        weight = settings.get("weight", 1)
        return Check(graders, weight if isinstance(weight, int | float) else 1, settings.get("metric"))

    def note_lost_mean(self, threshold: Json, graders: list[Json]) -> None:
        """Graders that give a score can each pass, and yet have a mean that is below a group's threshold."""
        if threshold and any(
            isinstance(each, dict) and each["type"] in ("cosine", "bleu", *_ASK_THE_JUDGE) for each in graders
        ):
            self.differences[
                "weaker: a `threshold` on the mean score of several assertions is not kept. Each must pass on its own."
            ] = None

    def placeholder(self, kind: str, reason: str, original: Json = None) -> str:
        """The name of a grader that the user must define. Assertions that are the same share one."""
        if (key := as_text([kind, reason, original])) not in self._names:
            original = _without_secrets(original)
            self._names[key] = name = f"{as_name(kind)}_{len(self._names) + 1}"
            value = original.get("value") if isinstance(original, dict) else None
            shown = f" ({clipped(' '.join(as_text(value).split()), 60)})" if value else ""
            self.placeholders[name] = {NOT_IMPORTED: f"{kind}{shown}: {reason}."}
            self.placeholders[name] |= {"original": original} if original else {}
        return self._names[key]

    def _graders(
        self, written: dict[str, Json], variables: Mapping[str, Json], options: Mapping[str, Json]
    ) -> list[Json]:
        if written.get("type") == "assert-set":
            members = listed(written.get("assert") or [])
            weights = [each.get("weight", 1) if isinstance(each, dict) else 1 for each in members]
            if not members or written.get("config") or not needs_all(written.get("threshold"), weights):
                raise Unsupported("a set of which only a part must pass is not carried over. Write it as one grader")
            checks = (self.check(each, variables, options) for each in members)
            graders = [grader for check in checks for grader in check.written()]
            self.note_lost_mean(written.get("threshold"), graders)
            return graders
        found = translate(written, variables, self.suite)
        if found.graders[0]["type"] in _ASK_THE_JUDGE:
            if options.get("rubricPrompt") or options.get("factuality"):
                raise Unsupported("the test changes how it is judged. Write a `judge` grader whose `rubric` says so")
            self.judges.append(written.get("provider") or options.get("provider"))
        if found.difference:
            self.differences[f"{written['type']}: {found.difference}"] = None
        self.carried[written["type"]] += 1
        return list(found.graders)


def needs_all(threshold: Json, weights: list[Json]) -> bool:
    """Whether the threshold is missed as soon as any one assertion fails."""
    if threshold is None:
        return True
    if not all(isinstance(each, int | float) for each in (threshold, *weights)):
        return False
    counted = [weight for weight in weights if weight > 0]
    return bool(counted and 1 - min(counted) / sum(counted) < threshold - 1e-9 and threshold <= 1)


def as_name(text: Json) -> str:
    """A text as the name of a skill, a grader or a target."""
    name = re.sub(r"[^A-Za-z0-9]+", "_", str(text)).strip("_").lower()[:45]
    return name if name[:1].isalpha() else f"x{name}"


def _without_secrets(written: Json) -> Json:
    """An assertion without the parts that may hold a key, and without any key that its code or text spells out."""
    if isinstance(written, dict):
        hidden = {"provider", "config", *(["value"] if str(written.get("type")).endswith("webhook") else [])}
        return {key: _without_secrets(value) for key, value in written.items() if key not in hidden}
    if isinstance(written, list):
        return list(map(_without_secrets, written))
    for found in sorted(find(written), reverse=True) if isinstance(written, str) else ():
        if found.kind == "secret":
            written = f"{written[: found.start]}[hidden]{written[found.end :]}"
    return written
