import json

import pytest
from helpers.model_server import ModelServer

from eval_assets.errors import BadInput

JUDGE_GRADER = {"type": "judge", "rubric": "It is polite."}


@pytest.mark.slow
@pytest.mark.parametrize("asked_by", ["a skill", "a case"])
def test_a_judge_without_its_key_refuses_the_run_before_any_trial(project, asked_by):
    with ModelServer() as server:
        judge = server.spec(api_key_env="UNSET_JUDGE_KEY")
        if asked_by == "a skill":
            project.configure(judge=judge, skills={"tone": {"graders": [JUDGE_GRADER]}})
        else:
            project.write("own.jsonl", json.dumps({"input": "a b", "expected": "a", "checks": [JUDGE_GRADER]}))
            project.configure(judge=judge, tiers={"prime": {"dataset": "own.jsonl"}})
        with pytest.raises(BadInput, match="Set UNSET_JUDGE_KEY"):
            project.evaluate()
    assert project.calls() == server.requests == []
