"""How the steps of `Evaluation` hand over to each other."""

import pytest

from eval_assets.config import RunOptions, load_project
from eval_assets.errors import BadInput
from eval_assets.evaluation import Evaluation
from eval_assets.steps.launch import Launch


def launched(project, name, **options):
    return Evaluation(Launch(load_project(project.config), "prime", RunOptions(**options)), name, name)


def test_two_launches_that_interleave_each_keep_to_their_own_run(project):
    one, other = launched(project, "one"), launched(project, "other", trials=2)
    for step in ("dataset", "trials", "grades"):
        getattr(one, step)()
        getattr(other, step)()
    cards = [each.scorecard()[0] for each in (one, other)]
    assert [(card.eval_run_id, card.trials.completed) for card in cards] == [("one", 10), ("other", 20)]


def test_later_steps_alone_go_on_from_the_tiers_own_run_and_never_from_an_ad_hoc_one(project):
    project.evaluate(job_id="own")
    assert project.evaluate(sanity_agent="do_nothing").verdict == "fail"
    later = launched(project, "later")
    later.grades()
    card, _ = later.scorecard()
    assert (card.eval_run_id, card.verdict, len(project.calls())) == ("own", "pass", 10)


def test_a_step_with_nothing_before_it_says_what_to_materialize(project):
    with pytest.raises(BadInput, match="prime/trials has nothing recorded"):
        launched(project, "first").grades()


@pytest.mark.parametrize("name", ["release/1.4 rc", "..", "latest"])
def test_an_id_that_is_no_folder_name_is_refused_wherever_it_comes_from(project, name):
    with pytest.raises(BadInput, match="letters, digits"):
        launched(project, name)
