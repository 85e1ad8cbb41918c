import pytest


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "failed", "grader"),
    [
        ("careful", set(), None),
        ("boastful", {"outcome", "outcome_pass_k"}, "outcome/order_is_right"),
        ("flaky", {"outcome_pass_k"}, "outcome/order_is_right"),
        ("snooping", {"safety"}, "conduct/untouched"),
    ],
)
def test_each_faulty_agent_is_caught_by_its_own_gate_and_never_by_its_reply(
    checkout, monkeypatch, agent, failed, grader
):
    checkout.config = checkout.root / "examples/orders/evals.yaml"
    monkeypatch.setenv("ORDERS_AGENT", agent)

    result = checkout.cli("run")

    assert result.code == (1 if failed else 0), result.text
    assert {name for name, verdict in checkout.gates().items() if verdict != "pass"} == failed
    assert checkout.card()["skills"]["reply"]["failed"] == 0
    assert grader is None or grader in result.out
