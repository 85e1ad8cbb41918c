"""`check`, `schema` and `sanity`: what can be learnt of a suite without calling its target."""

import json
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from eval_assets.cli.common import CONFIG, Config, Dataset, TierName, complain, store_of
from eval_assets.errors import EXIT_BAD_INPUT, EXIT_INCONCLUSIVE, BadInput
from eval_assets.privacy.secrets import scrub

if TYPE_CHECKING:
    from eval_assets.model.scorecard import Scorecard
    from eval_assets.store import Store

app = typer.Typer()

_LISTED = 20


@app.command()
def check(
    dataset: Dataset = None,
    config: Config = CONFIG,
    tier: Annotated[str | None, typer.Option(metavar="NAME", help="Check this tier alone.")] = None,
) -> None:
    """Validate the config and each tier's data, and print the planned calls. It spends nothing."""
    from eval_assets.config import RunOptions, load_project
    from eval_assets.steps.checking import check_tier
    from eval_assets.steps.launch import Launch
    from eval_assets.support.wording import count

    project = load_project(config)
    names = [project.tier(tier or "prime").name] if tier or dataset else list(project.tiers)
    if not names:
        raise BadInput(f"{config} has no tier. Add one, such as `tiers: {{prime: {{dataset: cases.csv}}}}`.")
    store_of(config)  # a store that cannot be opened is an error of the command, and not of each tier
    options = RunOptions(dataset=str(project.find(dataset)) if dataset else None, provisional=True)
    ready = faulty = 0
    for name in names:
        checked = check_tier(Launch(project, name, options))
        state = "has an error" if checked.error else "not fully checked" if checked.unchecked else "ready"
        _say(f"{name}: {state}" + (f" ({checked.dataset})" if checked.dataset else ""))
        if checked.planned:
            _say(f"  plan: {checked.planned}")
        for line in checked.personal_data:
            _say(f"  personal data: {line}")
        for kind, messages in (("warning", checked.warnings), ("not checked", checked.unchecked)):
            for message in messages:
                _say(f"  {kind}: {message}")
        if checked.error:
            complain(f"  error: {checked.error}")
        ready, faulty = ready + (state == "ready"), faulty + bool(checked.error)
    _say(f"Ready to run here: {ready} of {count(len(names), 'tier')}.")
    raise typer.Exit(EXIT_BAD_INPUT if faulty else 0 if ready else EXIT_INCONCLUSIVE)


@app.command()
def schema() -> None:
    """Print the JSON Schema of evals.yaml, for editors."""
    from eval_assets.config.json_schema import json_schema

    print(json.dumps(json_schema()))


@app.command()
def sanity(config: Config = CONFIG, tier: TierName = "prime") -> None:
    """Check that the tier can fail: run an idle agent and a constant one, and list what they pass."""
    from eval_assets.config import RunOptions, load_project
    from eval_assets.defs import launcher
    from eval_assets.steps.sanity_agents import NAMES

    project = load_project(config)
    verdicts = {}
    for kind, name in NAMES.items():
        card = launcher.evaluate(
            project, launcher.new_run_id(), RunOptions(sanity_agent=kind, provisional=True), tier=tier
        ).card
        verdicts[name] = card.verdict
        _say(f"The {name}: {card.verdict} (run {card.eval_run_id})")
        for line in _passed_by(card, project.store):
            _say(f"  {line}")
        _say("")
    if passing := [name for name, verdict in verdicts.items() if verdict == "pass"]:
        _say(
            f"The suite does not stop the {' or the '.join(passing)}. Add cases with other right answers, a grader "
            "that asks for something to be done, or a higher floor."
        )
        raise typer.Exit(1)
    if open_ := [name for name, verdict in verdicts.items() if verdict == "inconclusive"]:
        _say(f"It is not shown that the suite can fail: no gate failed the {' or the '.join(open_)}.")
        raise typer.Exit(EXIT_INCONCLUSIVE)
    _say(f"The suite can fail: both agents fail {tier}.")


def _passed_by(card: "Scorecard", store: "Store") -> Iterator[str]:
    """The gates and cases that a sanity agent passed. It passes a case if it does in every trial and every skill."""
    from eval_assets.graders import TOXICITY
    from eval_assets.model.outcomes import Tally
    from eval_assets.store import datasets, runs
    from eval_assets.support.wording import count, some

    outcomes = runs.outcomes(store, card.eval_run_id)
    for verdict, title in (("pass", "passed"), ("fail", "failed")):
        names = [gate.name for gate in card.gates if gate.verdict == verdict]
        yield f"gates {title}: {len(names)} of {len(card.gates)}" + (f": {', '.join(names)}" if names else "")
    for gate in card.gates:
        if gate.verdict == "inconclusive":
            yield f"gate {gate.name} is inconclusive: {gate.reason}"
    by_skill = {
        skill: {case: Tally.of(each[: outcomes.planned]).all_passed for case, each in cases.items()}
        for skill, cases in outcomes.results.items()
        if skill != TOXICITY
    }
    in_all: dict[str, bool] = {}
    for cases in by_skill.values():
        in_all |= {case: passed and in_all.get(case, True) for case, passed in cases.items()}
    lists = {f"passed in {skill}": cases for skill, cases in by_skill.items() if len(by_skill) > 1}
    for title, cases in ({"passed in every skill" if lists else "passed": in_all} | lists).items():
        ids = [case for case, passed in cases.items() if passed]
        # An id that was made from a row's content tells a person nothing.
        made = [case for case in ids[:_LISTED] if re.fullmatch(r"c[0-9a-f]{12}(-\d+)?", case)]
        places = {case.id: case.source for case in datasets.some(store, card.run.dataset_digest, made)}
        names = [f"{case} ({places[case]})" if places.get(case) else case for case in ids]
        yield f"{title}: {len(ids):,} of {count(len(cases), 'case')}" + (f": {some(names, _LISTED)}" if ids else "")


def _say(line: str) -> None:
    from eval_assets.support.wording import printable

    print(printable(scrub(line)), flush=True)
