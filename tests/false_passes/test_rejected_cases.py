"""A service that rejects some of the cases has got worse. Only one that rejects them all is wrongly configured."""

import pytest
from helpers.model_server import Answer, ModelServer


@pytest.mark.slow
@pytest.mark.parametrize("rejected", [6, 40])
def test_a_service_that_rejects_the_first_cases_fails_the_comparison(project, rejected):
    project.write("cases.csv", "input,expected\n" + "".join(f"{n},ok\n" for n in range(60)))
    with ModelServer(Answer(body={"said": "ok"})) as service:
        project.configure(
            target={"http": {"url": service.url, "body": {"n": "{{ input }}"}, "output": "said"}},
            skills={"right": {"graders": [{"type": "match"}], "gate": {"min": 0}}},
        )
        project.evaluate(baseline_action="record")
        service.script = lambda sent: Answer(status=422 if int(sent.body["n"]) < rejected else 200, body={"said": "ok"})
        card = project.evaluate()
    assert (card.regression.verdict, card.trials.crashed) == ("fail", rejected)
