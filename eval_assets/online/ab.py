"""The analysis of an A/B test that production ran (docs/online.md)."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from eval_assets.errors import BadInput, suggest
from eval_assets.metrics.rates import Z, with_interval
from eval_assets.model import Finding, Json, Trace, Verdict, as_text
from eval_assets.model.scorecard import Measure, Part
from eval_assets.online.daily_reports import DailyReport
from eval_assets.online.specs import Experiment
from eval_assets.privacy.redaction import Redactor

MAX_ARMS = 50
SPLIT_ALPHA = 0.001
_ERROR_ALPHA = 0.01
_WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "success", "pass"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "failure", "fail"), 0.0),
}

_NAMES_OF_A_CONTROL = ("control", "baseline", "old", "a", "0", "off", "false")


class Arm(Part):
    rows: int
    rows_without_outcome: int
    units: int
    """A unit is a user, or a row that has no user. A user who was seen in several arms is counted in none."""
    planned_share: float
    outcome: Measure
    """Each unit's mean outcome, averaged over the units that have one."""


class Effect(Part):
    difference: Measure
    """The arm's mean minus the control's. The 95% confidence holds for the intervals of all arms together."""
    result: Literal["better", "worse", "unclear", "untrusted"]
    """`untrusted` where a check of the assignment failed."""


class AbReport(DailyReport):
    """The verdict is `fail` where a check failed or an arm is worse; else `pass` where an arm is better."""

    control: str | None
    unit: Literal["user", "row"]
    rows: int
    rows_without_variant: int
    users_in_several_arms: int
    arms: dict[str, Arm]
    effects: dict[str, Effect]
    split_p: float | None


@dataclass(slots=True)
class _Unit:
    arm: str | None
    """None once the user has been seen in a second arm."""
    total: float = 0
    outcomes: int = 0
    has_error: bool = False


class _ArmTally:
    """One pass over the experiment's days. Arms are known by their `_key`."""

    def __init__(self, traces: Iterable[Trace], spec: Experiment, redactor: Redactor) -> None:
        self.names = {_key(name): name for name in spec.split}
        self.rows: Counter[str] = Counter()
        self.blank: Counter[str] = Counter()
        self.binary, self.by_user = True, False
        success = {_key(word) for word in spec.success}
        units: dict[str | int, _Unit] = {}
        for index, trace in enumerate(traces):
            arm = _key(trace.extra.get("variant"))
            self.rows[arm] += 1
            if not arm:
                continue
            if arm not in self.names:
                self.names[arm] = redactor.redact(arm)
                if len(self.names) > MAX_ARMS:
                    raise BadInput(f"`variant` has over {MAX_ARMS} values. Map it to the column that names the arm.")
            self.by_user |= bool(trace.user)
            unit = units.setdefault(trace.user or index, _Unit(arm))
            unit.arm = arm if unit.arm == arm else None
            unit.has_error |= bool(trace.error)
            if (outcome := _outcome(trace, success)) is None:
                self.blank[arm] += 1
            else:
                unit.total, unit.outcomes = unit.total + outcome, unit.outcomes + 1
                self.binary &= outcome in (0, 1)
        self.assigned = Counter(unit.arm for unit in units.values())
        self.with_error = Counter(unit.arm for unit in units.values() if unit.has_error)
        self.means: dict[str, list[float]] = {arm: [] for arm in (self.names if spec.split else sorted(self.names))}
        for unit in units.values():
            if unit.arm and unit.outcomes:
                self.means[unit.arm].append(unit.total / unit.outcomes)


def ab(traces: Iterable[Trace], spec: Experiment, redactor: Redactor, skipped: Mapping[str, int] = {}) -> AbReport:
    tally = _ArmTally(traces, spec, redactor)
    names, means = tally.names, tally.means
    split = {_key(name): share for name, share in spec.split.items()} or dict.fromkeys(means, 1.0)
    plan = {arm: share / sum(split.values()) for arm, share in split.items()}
    control = _control(spec, list(plan))
    if len(plan) > 1 and control not in plan:
        raise BadInput(f"experiment.control: no row is in the arm '{spec.control}'. {suggest(control, names.values())}")

    split_p, findings = _checks(plan, tally)
    failed = {finding.name for finding in findings if finding.blocking and not finding.passed}
    others = [arm for arm in plan if arm != control] if len(plan) > 1 else []
    differences = {arm: _difference(means[arm], means[control], tally.binary, 0.05 / len(others)) for arm in others}
    effects = {names[arm]: _effect(each, not failed, spec) for arm, each in differences.items()}
    effect = _effect_finding(effects, _more_errors(tally, others, control))
    verdict: Verdict = "pass" if effect.passed else "inconclusive"
    return AbReport(
        verdict="fail" if failed - {"traffic"} or effect.blocking else verdict,
        control=names.get(control),
        unit="user" if tally.by_user else "row",
        rows=tally.rows.total(),
        rows_without_variant=tally.rows[""],
        users_in_several_arms=tally.assigned[None],
        arms={
            names[arm]: Arm(
                rows=tally.rows[arm],
                rows_without_outcome=tally.blank[arm],
                units=tally.assigned[arm],
                planned_share=plan.get(arm, 0),
                outcome=_mean(values, tally.binary, 0.05),
            )
            for arm, values in means.items()
        },
        effects=effects,
        split_p=split_p,
        findings=[*findings, effect],
        skipped=dict(skipped),
    )


def _key(value: Json) -> str:
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip().casefold()


def _outcome(trace: Trace, success: set[str]) -> float | None:
    if not (written := _key(trace.extra.get("outcome"))):
        return None
    if success:
        return float(written in success)
    try:
        value = _WORDS[written] if written in _WORDS else float(written)
    except ValueError:
        value = math.nan
    if not abs(value) < 1e100:
        raise BadInput(
            f"{trace.source or trace.id}: the outcome is neither true, false nor a number with a decimal point. "
            "If outcomes are words, list the good ones under `experiment.success`."
        )
    return value


def _checks(plan: dict[str, float], tally: _ArmTally) -> tuple[float | None, list[Finding]]:
    """The split's p-value, and the findings `traffic`, `split`, `outcomes` and `crossover`."""
    from scipy.stats import binomtest, fisher_exact

    def finding(name: str, passed: bool, message: str, blocking: bool = True) -> Finding:
        return Finding(name=name, passed=passed, blocking=blocking, message=message)

    names, assigned, means = tally.names, tally.assigned, tally.means
    total = sum(assigned[arm] for arm in plan)
    counts = ", ".join(f"{names[arm]} {len(means[arm]):,} of {assigned[arm]:,}" for arm in plan) or "none"
    enough = len(plan) > 1 and all(means[arm] for arm in plan)
    traffic = finding("traffic", enough, f"Units with an outcome, in two or more arms: {counts}.")
    unplanned = [f"{names[arm]} ({assigned[arm]:,})" for arm in names if arm not in plan]
    stray = f" Arms that are not in `split`: {', '.join(unplanned)}." if unplanned else ""
    if len(plan) < 2 or not total:
        why = f"Not measured: there are not two arms with traffic.{stray}"
        unmeasured = [
            Finding(name=name, passed=False, blocking=False, measured=False, message=why)
            for name in ("split", "outcomes", "crossover")
        ]
        return None, [traffic, *unmeasured]

    # Exact tests of each arm against the rest, which hold for a 1% arm of a small experiment too.
    tests = len(plan) if len(plan) > 2 else 1
    split_p = min(1.0, tests * min(float(binomtest(assigned[arm], total, plan[arm]).pvalue) for arm in plan))
    split = ", ".join(f"{names[arm]} {assigned[arm] / total:.1%} (planned {plan[arm]:.1%})" for arm in plan)
    known = sum(len(means[arm]) for arm in plan)
    uneven = False
    for arm in plan:
        own, rest = (len(means[arm]), assigned[arm]), (known - len(means[arm]), total - assigned[arm])
        if own[1] and rest[1] and abs(own[0] / own[1] - rest[0] / rest[1]) > 0.01:
            uneven |= float(fisher_exact([[k, n - k] for k, n in (own, rest)]).pvalue) < SPLIT_ALPHA / tests
    crossed, everyone = assigned[None], assigned.total()
    return split_p, [
        traffic,
        finding(
            "split", split_p >= SPLIT_ALPHA and not stray, f"Of {total:,} units: {split}; p = {split_p:.2g}.{stray}"
        ),
        finding("outcomes", not uneven, f"Outcomes are missing {'un' * uneven}evenly. Units with one: {counts}."),
        finding(
            "crossover",
            not crossed,
            f"{crossed:,} of {everyone:,} units were seen in several arms, and are left out.",
            blocking=crossed > 0.05 * everyone,
        ),
    ]


def _more_errors(tally: _ArmTally, arms: Sequence[str], control: str) -> list[str]:
    """A sentence on each arm with more errors than the control. Its outcomes may still be better."""
    from scipy.stats import fisher_exact

    def counts(arm: str) -> list[int]:
        return [tally.with_error[arm], tally.assigned[arm] - tally.with_error[arm]]

    def share(arm: str) -> str:
        return f"{tally.with_error[arm]:,} of {tally.assigned[arm]:,}"

    return [
        f"{tally.names[arm]} has more errors than the control: in {share(arm)} units, against {share(control)}."
        for arm in arms
        if fisher_exact([counts(arm), counts(control)], alternative="greater").pvalue < _ERROR_ALPHA / len(arms)
    ]


def _mean(values: Sequence[float], binary: bool, alpha: float) -> Measure:
    """Wilson's interval for a rate, and Student's for any other mean."""
    import numpy as np
    from scipy.stats import norm, t

    if not values:
        return Measure(why="no unit has an outcome")
    n, mean = len(values), float(np.mean(values))
    if binary:
        # A user's mean over several rows varies less than one yes-or-no outcome, which raises the effective sample
        # size.
        spread = float(np.var(values))
        effective_n = n * mean * (1 - mean) / spread if spread and n >= 30 else n
        # Wilson's interval depends only on z² / n, so scaling n gives the interval at another confidence level.
        return with_interval(mean, n, effective_n * (Z / float(norm.isf(alpha / 2))) ** 2)
    if n < 2:
        return Measure(value=mean, n=n, why="one unit gives no interval")
    margin = float(t.isf(alpha / 2, n - 1) * np.std(values, ddof=1)) / math.sqrt(n)
    return Measure(value=mean, n=n, low=mean - margin, high=mean + margin)


def _control(spec: Experiment, arms: Sequence[str]) -> str:
    """The order in which arms happen to occur in the rows says nothing, so it never decides."""
    if named := _key(spec.control) or next((each for each in _NAMES_OF_A_CONTROL if each in arms), None):
        return named
    if len(arms) > 1 and not spec.split:
        raise BadInput("experiment.control: no arm is named like a control. Say which one it is.")
    return next(iter(arms), "")


def _difference(arm: Sequence[float], control: Sequence[float], binary: bool, alpha: float) -> Measure:
    """The two means' own intervals, combined in quadrature: for rates this is Newcombe's interval."""
    one, other = _mean(arm, binary, alpha), _mean(control, binary, alpha)
    n = one.n + other.n
    if one.value is None or other.value is None:
        return Measure(n=n, why="an arm has no outcomes")
    value = one.value - other.value
    if one.low is None or one.high is None or other.low is None or other.high is None:
        return Measure(value=value, n=n, why="an arm has one unit, which gives no interval")
    low = value - math.hypot(one.value - one.low, other.high - other.value)
    high = value + math.hypot(one.high - one.value, other.value - other.low)
    if low == high:
        return Measure(value=value, n=n, why="the outcomes do not vary within an arm, which gives no interval")
    return Measure(value=value, n=n, low=low, high=high)


def _effect_finding(effects: Mapping[str, Effect], more_errors: Sequence[str]) -> Finding:
    said = []
    for arm, effect in effects.items():
        by = effect.difference
        figure = by.why or f"{by.value:+.3g} ({by.low:+.3g} to {by.high:+.3g}) over {by.n:,} units"
        said.append(f"{arm} is {effect.result}: {figure}.")
    results = {effect.result for effect in effects.values()}
    fails = "worse" in results or bool(more_errors)
    return Finding(
        name="effect",
        passed="better" in results and not fails,
        blocking=fails,
        measured=bool(effects),
        message=" ".join([*said, *more_errors]) or "Not measured: there are not two arms with traffic.",
    )


def _effect(difference: Measure, trusted: bool, spec: Experiment) -> Effect:
    if not trusted:
        return Effect(difference=difference, result="untrusted")
    if difference.low is None or difference.high is None or difference.low <= 0 <= difference.high:
        return Effect(difference=difference, result="unclear")
    return Effect(difference=difference, result="better" if (difference.low > 0) == spec.higher_is_better else "worse")
