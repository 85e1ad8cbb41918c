"""Takes from a project what the judge package is handed: the tiers' rules, the store and a model caller."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from eval_assets.config import Project
from eval_assets.graders import JudgeSpec
from eval_assets.judge import validation
from eval_assets.judge.judged_graders import Question, questions_of, require_some
from eval_assets.judge.labelling import Labelling
from eval_assets.judge.session import JudgeSession
from eval_assets.metrics.rules import Rules
from eval_assets.store import Store, media, runs
from eval_assets.store.cache import StoreCache
from eval_assets.support.event_loop import run_async


def questions(project: Project) -> list[Question]:
    """The graders of all tiers that ask the judge."""
    return questions_of(_rules_by_tier(project))


def judge_version(project: Project) -> str:
    """A digest that changes whenever the judge needs validating again, new labels aside."""
    return validation.judge_version(project.file.judge, questions(project))


def labelling(
    project: Project, store: Store, tier: str | None = None, eval_run_id: str | None = None, only: str | None = None
) -> Labelling:
    """Raises BadInput for a run that is not stored, and for a tier that the config lacks."""
    run = runs.get(store, eval_run_id) if eval_run_id else None
    if wanted := run.tier if run else tier:
        project.tier(wanted)
    production_tiers = [name for name, each in project.tiers.items() if each.spec.from_production]
    return Labelling(_rules_by_tier(project), production_tiers, store, tier, run, only)


def validate_judge(project: Project, *, fresh: bool = False, unattended: bool = False) -> validation.ValidationReport:
    """Validate the judge on every grader that asks it, and store the results."""
    asked, store = questions(project), project.store
    require_some(asked)

    async def validate() -> validation.ValidationReport:
        async with open_session(project, store, fresh=fresh, unattended=unattended) as session:
            return await validation.validate(session, store, asked)

    return run_async(validate())


@asynccontextmanager
async def open_session(
    project: Project, store: Store, *, fresh: bool = False, unattended: bool = False
) -> AsyncIterator[JudgeSession]:
    """The project's judge, under its limits. With `fresh`, or if it is local, no cached reply is reused."""
    judge: JudgeSpec = project.section("judge")
    judge.check()
    judge.require_key()
    limits = project.file.limits
    limits.check_price(judge)
    async with limits.unattended(unattended).caller(StoreCache(store)) as caller:
        caller.read_media = partial(media.read, store)
        caller.renews_verdicts = fresh or judge.is_local
        yield JudgeSession(judge, caller, limits.deadline())


def _rules_by_tier(project: Project) -> dict[str, Rules]:
    return {name: tier.rules for name, tier in project.tiers.items()}
