"""How often the regression gate is red, by seeded simulation through the product's own code.

    python benchmarks/regression_gate.py [--runs 700] [--seed 0]

Each simulated run draws its own flaky cases and its own baseline. Prints the figures of docs/regression.md.
"""

import argparse
import random
from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from eval_assets.model.outcomes import FAILED, PASSED, CaseScores, Outcomes
from eval_assets.regression.pairing import BASELINE_TRIALS
from eval_assets.regression.repeats_due import repeats_due
from eval_assets.regression.verdict import regression

Scores = dict[str, dict[str, tuple[float, ...]]]
"""By skill, then by case, the score of each trial."""

PASS_MARK = 0.7
"""The score at which a graded trial passes."""


@dataclass(frozen=True)
class Scenario:
    """A tenth of the cases always fail, the flaky ones pass with a chance from 0.2 to 0.8, and the rest always pass.

    With `noise`, trials are graded. A good answer then scores its case's own level, from 0.5 to 1, plus normal noise,
    and a bad answer scores 0. A change touches the first skill only.
    """

    change: str = "none"
    broken: int = 0
    factor: float = 1.0
    """What the change multiplies each case's chance of a good answer by."""
    fall: float = 0.0
    """What the change takes off each good answer's score."""
    noise: float | None = None
    """The standard deviation of a good answer's score. With None, trials only pass or fail."""
    cases: int = 50
    flaky: int = 5
    skills: int = 1
    trials: int = 1
    baseline_trials: int = BASELINE_TRIALS


@dataclass(frozen=True)
class SimulatedCase:
    chance: float
    level: float


@dataclass(frozen=True)
class RunCounts:
    red: float
    inconclusive: float
    calls: float
    """As a multiple of the planned calls."""
    floor_red: float
    """Of a floor one point under the true score before the change, on the first skill."""


ONE_BROKEN = {"change": "one case broken", "broken": 1}
WORSE = {"change": "every case 20% less likely to pass", "factor": 0.8}
LOWER = {"change": "every score 0.1 lower", "fall": 0.1}
SCENARIOS = [
    Scenario(),
    Scenario(flaky=15),
    Scenario(skills=5),
    Scenario(skills=5, flaky=15),
    Scenario(trials=3),
    Scenario(cases=500, flaky=50),
    Scenario(baseline_trials=1),
    Scenario(**ONE_BROKEN),
    Scenario(**ONE_BROKEN, flaky=15),
    Scenario(**ONE_BROKEN, skills=5),
    Scenario(**ONE_BROKEN, cases=500, flaky=50),
    Scenario(**ONE_BROKEN, baseline_trials=1),
    Scenario(**WORSE),
    Scenario(**WORSE, flaky=15),
    Scenario(**WORSE, skills=5),
    *(Scenario(noise=noise) for noise in (0.0, 0.05, 0.1)),
    Scenario(noise=0.1, cases=500, flaky=50),
    *(Scenario(**ONE_BROKEN, noise=noise) for noise in (0.0, 0.05, 0.1)),
    *(Scenario(**LOWER, noise=noise) for noise in (0.0, 0.05, 0.1)),
]


def simulate(scenario: Scenario, runs: int, seed: int = 0) -> RunCounts:
    draws = random.Random(seed)
    counts: Counter[str] = Counter()
    for _ in range(runs):
        before = {f"skill{number}": _cases(scenario, draws) for number in range(scenario.skills)}
        after = {**before, "skill0": _changed(before["skill0"], scenario, draws)}
        baseline = _outcomes(
            _run(before, scenario.baseline_trials, scenario, draws), scenario.baseline_trials, scenario
        )
        scores = _run(after, scenario.trials, scenario, draws)
        true_score = fmean(case.chance * case.level for case in before["skill0"].values())
        counts["floor"] += fmean(map(fmean, scores["skill0"].values())) < true_score - 0.01
        while due := repeats_due(now := _outcomes(scores, scenario.trials, scenario), baseline):
            for name, by_case in scores.items():
                for case, trials in due.items():
                    by_case[case] += _trials(after[name][case], trials - len(by_case[case]), scenario, draws)
        counts[regression(now, baseline).verdict] += 1
        counts["calls"] += sum(map(len, scores["skill0"].values()))
    planned = runs * scenario.cases * scenario.trials
    return RunCounts(
        counts["fail"] / runs, counts["inconclusive"] / runs, counts["calls"] / planned, counts["floor"] / runs
    )


def _cases(scenario: Scenario, draws: random.Random) -> dict[str, SimulatedCase]:
    chances = [draws.uniform(0.2, 0.8) for _ in range(scenario.flaky)] + [0.0] * (scenario.cases // 10)
    chances += [1.0] * (scenario.cases - len(chances))
    draws.shuffle(chances)
    return {
        str(number): SimulatedCase(chance, 1.0 if scenario.noise is None else draws.uniform(0.5, 1))
        for number, chance in enumerate(chances)
    }


def _changed(cases: dict[str, SimulatedCase], scenario: Scenario, draws: random.Random) -> dict[str, SimulatedCase]:
    broken = draws.sample([name for name, case in cases.items() if case.chance == 1], scenario.broken)
    return {
        name: SimulatedCase(0.0 if name in broken else case.chance * scenario.factor, case.level - scenario.fall)
        for name, case in cases.items()
    }


def _trials(case: SimulatedCase, count: int, scenario: Scenario, draws: random.Random) -> tuple[float, ...]:
    def good_answer() -> float:
        return round(min(1.0, max(0.0, draws.gauss(case.level, scenario.noise))), 4) if scenario.noise else case.level

    return tuple([good_answer() if draws.random() < case.chance else 0.0 for _ in range(count)])


def _run(skills: dict[str, dict[str, SimulatedCase]], trials: int, scenario: Scenario, draws: random.Random) -> Scores:
    return {
        skill: {name: _trials(case, trials, scenario, draws) for name, case in cases.items()}
        for skill, cases in skills.items()
    }


def _outcomes(scores: Scores, planned: int, scenario: Scenario) -> Outcomes:
    graded = {} if scenario.noise is None else scores
    return Outcomes(
        eval_run_id="simulated",
        tier="prime",
        planned=planned,
        cases={case: case for case in scores["skill0"]},
        skills={skill: skill for skill in scores},
        results={
            skill: {case: tuple([PASSED if each >= PASS_MARK else FAILED for each in cases[case]]) for case in cases}
            for skill, cases in scores.items()
        },
        scores={skill: CaseScores(metric="mean", digest="mean", cases=cases) for skill, cases in graded.items()},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=700)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    columns = ["Change", "Trials give", "Cases (flaky)", "Skills", "Trials: baseline, run"]
    columns += ["Red", "Inconclusive", "Calls", "Bare floor red"]
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for each in SCENARIOS:
        found = simulate(each, arguments.runs, arguments.seed)
        grades = "pass or fail" if each.noise is None else f"a score, noise {each.noise:g}"
        print(
            f"| {each.change} | {grades} | {each.cases} ({each.flaky}) | {each.skills} "
            f"| {each.baseline_trials}, {each.trials} "
            f"| {found.red:.1%} | {found.inconclusive:.1%} | {found.calls:.2f}x | {found.floor_red:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
