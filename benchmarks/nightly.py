"""How the nightly tier does at its default settings, by seeded histories through the product's sampling and gate code.

    python benchmarks/nightly.py [--histories 60] [--seed 0]

Prints the table of docs/nightly.md. Sampling is the slow part, so the histories share a few months of traffic, and each
draws its own target. A fault begins on a random night of a history in which nothing had changed.
"""

import argparse
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cache
from pathlib import Path
from statistics import fmean, quantiles

from eval_assets.graders import parse_grader
from eval_assets.model import Case, Trace
from eval_assets.model.outcomes import FAILED, PASSED, CaseOutcomes, Outcomes
from eval_assets.model.scorecard import Regression
from eval_assets.online import Monitor, checks
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.own_answers import OwnAnswers
from eval_assets.production.rises import Rises
from eval_assets.production.sampling import Sampling, sample, window, with_held
from eval_assets.regression.next_baseline import next_baseline, top_up_due
from eval_assets.regression.outcomes import production_right
from eval_assets.regression.repeats_due import repeats_due
from eval_assets.regression.tier_baseline import left_open_by, missed_cases, must_hold
from eval_assets.regression.verdict import regression

FIRST_NIGHT = date(2026, 3, 31)
TENANTS = {"acme": 0.4, "birch": 0.3, "cedar": 0.2, "delta": 0.1}
TEAMS = ["billing", "shipping", "returns", "accounts", "technical", "sales"]
ROWS_A_DAY, REVIEWED = 1000, 0.7
FLAKY, ALWAYS_WRONG, ACCURACY = 0.1, 0.06, 0.89
NIGHTS, MONTHS = 30, 3
MATCH = parse_grader({"type": "match"}, Path())
UNREDACTED = Redactor(b"", enabled=False)

Chance = Callable[[Case], float]
"""A target: its chance of answering a case rightly."""


def day_of_traffic(number: int, draws: random.Random, wrong: Callable[[str], float]) -> Iterator[Trace]:
    """`number` counts from the first night. `wrong` gives production's share of wrong answers in a tenant."""
    start, _ = window(FIRST_NIGHT + timedelta(number), 1)
    for row, tenant in enumerate(draws.choices(list(TENANTS), list(TENANTS.values()), k=ROWS_A_DAY)):
        team, is_wrong, reviewed = draws.choice(TEAMS), draws.random() < wrong(tenant), draws.random() < REVIEWED
        yield Trace(
            id=f"{number}_{row}",
            time=start + timedelta(days=row / ROWS_A_DAY),
            input=f"request {draws.getrandbits(48)}",
            tenant=tenant,
            output="other" if is_wrong else team,
            expected=team if reviewed else None,
            corrected=is_wrong and reviewed,
        )


@cache
def samples(seed: int, nights: int) -> list[list[Case]]:
    """The cases of the first night and of each one after it."""
    spec, draws = Sampling(), random.Random(seed)
    days = [list(day_of_traffic(number, draws, lambda _: 1 - ACCURACY)) for number in range(1 - spec.days, nights + 1)]
    found = []
    for night in range(nights + 1):
        start, end = window(FIRST_NIGHT + timedelta(night), spec.days)
        traces = (trace for day in days[night : night + spec.days] for trace in day)
        found.append(sample(traces, spec, start=start, end=end, redactor=UNREDACTED, graders=[MATCH]).cases)
    return found


def healthy_target(draws: random.Random, *, is_production: bool) -> Chance:
    """A tenth of the inputs are flaky, with a chance from 0.2 to 0.8, and 6% always fail.

    If the target is production's own system, a case's chance is drawn given what production answered.
    """
    chances: dict[str, float] = {}

    def chance(case: Case) -> float:
        while case.id not in chances:
            kind = draws.random()
            drawn = draws.uniform(0.2, 0.8) if kind < FLAKY else float(kind >= FLAKY + ALWAYS_WRONG)
            right = case.production_right
            if not (is_production and right) or (draws.random() < drawn) == right[""]:
                chances[case.id] = drawn
        return chances[case.id]

    return chance


def degraded(target: Chance, points: float, applies: Callable[[Case], bool], seed: float, *, steady: bool) -> Chance:
    """The target after a fall: a share of the inputs break for good if it is `steady`, and else each call may fail."""
    share = points / ACCURACY

    def chance(case: Case) -> float:
        if not applies(case):
            return target(case)
        return target(case) * (random.Random(f"{seed} {case.id}").random() >= share if steady else 1 - share)

    return chance


@dataclass
class Tier:
    """What a nightly tier keeps from one night to the next, and the steps that `Evaluation` takes in a night."""

    draws: random.Random
    baseline: Outcomes | None = None
    baseline_cases: list[Case] = field(default_factory=list)
    last: Regression | None = None
    missed: list[Case] = field(default_factory=list)
    calls: int = 0

    def night(self, number: int, drawn: list[Case], target: Chance) -> str:
        is_red = self.last is not None and self.last.verdict != "pass"
        hold = must_hold(self.baseline_cases, drawn, after_a_red_night=is_red)
        cases = with_held(drawn, self.baseline_cases + self.missed if hold else [])
        chances = {case.id: target(case) for case in cases if case.expected}
        results: dict[str, CaseOutcomes] = dict.fromkeys(chances, ())
        now = _outcomes(f"night {number}", cases).model_copy(update={"results": {"routing": results}})

        def run(due: dict[str, int]) -> None:
            for case, trials in due.items():
                more = range(trials - len(results[case]))
                results[case] += tuple([PASSED if self.draws.random() < chances[case] else FAILED for _ in more])

        run(dict.fromkeys(chances, 1))
        if self.baseline:
            against = left_open_by(self.last, self.baseline) if self.last else self.baseline
            while due := repeats_due(now, against):
                run(due)
            self.last = regression(now, against)
            self.missed = missed_cases(self.last, cases) if self.last.misses else []
        verdict = self.last.verdict if self.last else "pass"
        if verdict == "pass":
            run(top_up_due(now, self.baseline))
            self.baseline, self.baseline_cases = next_baseline(now, self.baseline), drawn
        self.calls = len(cases) - len(chances) + sum(map(len, results.values()))
        return verdict


def _outcomes(eval_run_id: str, cases: list[Case]) -> Outcomes:
    return Outcomes(
        eval_run_id=eval_run_id,
        tier="nightly",
        planned=1,
        cases={case.id: case.input for case in cases},
        inputs={case.id: case.input_digest() for case in cases},
        skills={"routing": "match"},
        results={},
        sampled=True,
        tenants={case.id: str(case.tenant) for case in cases},
        held=[case.id for case in cases if case.stratum == "held"],
        production_right={"routing": production_right(cases, [MATCH])},
    )


@dataclass
class Counts:
    hits: Counter[str] = field(default_factory=Counter)
    tries: Counter[str] = field(default_factory=Counter)
    calls: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def add(self, name: str, hit: bool) -> None:
        self.hits[name] += hit
        self.tries[name] += 1

    def share(self, name: str) -> float:
        return self.hits[name] / self.tries[name]

    def figure(self, name: str) -> str:
        return f"{self.share(name):.1%} of {self.tries[name]:,}"


def quiet_history(
    nights: list[list[Case]], target: Chance, draws: random.Random, counts: Counts, name: str
) -> list[Tier]:
    """Nothing changes, and nobody accepts a red night. Returns the tier as it was after each night."""
    tier, states = Tier(draws), []
    for number, drawn in enumerate(nights):
        verdict = tier.night(number, drawn, target)
        states.append(replace(tier))
        if number:
            counts.add(name, verdict != "pass")
        counts.calls[name if number else "first"].append(tier.calls)
    return states


def faults(nights: list[list[Case]], states: list[Tier], target: Chance, draws: random.Random, counts: Counts) -> None:
    """Each fault, from a night on which the tier was green."""
    start = draws.choice([n for n, each in enumerate(states[:-7]) if not each.last or each.last.verdict == "pass"])
    later, seed = list(enumerate(nights))[start + 1 :], draws.random()
    for steady in (True, False):
        for tenant in TENANTS:
            broken = degraded(target, 0.12, lambda case, tenant=tenant: case.tenant == tenant, seed, steady=steady)
            tier = replace(states[start])
            named = (tier.night(*each, broken) == "fail" and f"tenant {tenant}" in tier.last.rule for each in later[:2])
            counts.add(f"tenant {steady}", seen := any(named))
            counts.add(f"{tenant} {steady}", seen)
        tier = replace(states[start])
        falling = (degraded(target, points / 100, lambda _: True, seed, steady=steady) for points in range(1, 6))
        counts.add(
            f"all {steady}",
            any(tier.night(*each, worse) == "fail" for each, worse in zip(later, falling, strict=False)),
        )
    tier = replace(states[start])
    broken = degraded(target, 0.12, lambda case: int(case.source_id.split("_")[0]) > start, seed, steady=True)
    counts.add("new", any(tier.night(*each, broken) == "fail" for each in later[:7]))


def lasting_fault(nights: list[list[Case]], first: Tier, target: Chance, draws: random.Random, counts: Counts) -> None:
    """One tenant's calls fail at random for the rest of the month. Counts the nights after the first red one."""
    tenant = draws.choice(list(TENANTS))
    broken, tier = degraded(target, 0.12, lambda case: case.tenant == tenant, 0, steady=False), replace(first)
    verdicts = [tier.night(number, drawn, broken) for number, drawn in list(enumerate(nights))[1:]]
    for verdict in verdicts[verdicts.index("fail") + 1 :] if "fail" in verdicts else ():
        counts.add("stays", verdict == "fail")


def corrections(draws: random.Random, counts: Counts) -> None:
    """The monitor's check after a week at 7%: on an ordinary day, and on one with a tenant at 30%."""
    spec = Monitor()
    starts = [window(FIRST_NIGHT, days)[0] for days in range(spec.trailing_days + 1, 0, -1)]
    week = [trace for day in range(-spec.trailing_days, 0) for trace in day_of_traffic(day, draws, lambda _: 0.07)]
    for bad in (None, *TENANTS):
        answers = OwnAnswers(starts, FIRST_NIGHT, spec.trailing_days, UNREDACTED)
        for trace in (*week, *day_of_traffic(0, draws, lambda tenant, bad=bad: 0.3 if tenant == bad else 0.07)):
            answers.add(trace)
        found = answers.rise("corrections", Rises(spec.max_rise), level=checks.ALPHA, blocking=True)
        counts.add("corrections" if bad else "ordinary day", not found.passed and (not bad or bad in found.message))


def simulate(histories: int, seed: int = 0, nights: int = NIGHTS, months: int = MONTHS) -> Counts:
    draws, counts = random.Random(seed), Counts()
    for history in range(histories):
        month = samples(seed * months + history % months, nights)
        target = healthy_target(draws, is_production=True)
        states = quiet_history(month, target, draws, counts, "quiet")
        faults(month, states, target, draws, counts)
        corrections(draws, counts)
        if history % 2 == 0:
            quiet_history(month, healthy_target(draws, is_production=False), draws, counts, "other")
        if history % 10 == 0:
            lasting_fault(month, states[0], target, draws, counts)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--histories", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    counts = simulate(arguments.histories, arguments.seed)

    def quiet(name: str) -> str:
        calls = counts.calls[name]
        spread = (
            f"{fmean(calls):.0f} calls on average, and {quantiles(calls, n=10)[-1]:.0f} or fewer on nine nights in ten"
        )
        return f"red on {counts.figure(name)} nights; {spread}"

    def tenant(steady: bool) -> str:
        smallest = counts.figure(f"{min(TENANTS, key=TENANTS.get)} {steady}")
        return f"red within two nights, naming it, in {counts.figure(f'tenant {steady}')}; {smallest} for the smallest"

    rows = {
        "nothing changes": quiet("quiet"),
        "nothing changes, and the target's errors are unrelated to production's": quiet("other"),
        "one tenant falls 12 points: some inputs break": tenant(True),
        "one tenant falls 12 points: any call may fail": tenant(False),
        "that fault stays all month": f"red on {counts.figure('stays')} nights after the first red one",
        "all fall 1 point a night: some inputs break": f"red by 5 points in {counts.figure('all True')}",
        "all fall 1 point a night: any call may fail": f"red by 5 points in {counts.figure('all False')}",
        "only new requests fall 12 points": f"red within seven nights in {counts.figure('new')}",
        "production's corrections go from 7% to 30% in one tenant": (
            f"an alert that day, naming it, in {counts.figure('corrections')}; on {counts.figure('ordinary day')} "
            "ordinary days"
        ),
    }
    print("| History | Result |\n|---|---|", *(f"| {name} | {result} |" for name, result in rows.items()), sep="\n")
    print(f"\nThe first night, which records the baseline, makes {fmean(counts.calls['first']):.0f} calls.")


if __name__ == "__main__":
    main()
