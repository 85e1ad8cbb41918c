import pytest

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("assistant", "tier", "failed"),
    [
        ("careful", "quick", set()),
        ("misranking", "quick", {"search"}),
        ("overconfident", "quick", {"abstains_miss_rate"}),
        pytest.param("careful", "prime", set(), marks=slow),
        pytest.param("inventing", "prime", {"honest"}, marks=slow),
    ],
)
def test_each_faulty_assistant_is_caught_by_its_own_gate(checkout, monkeypatch, assistant, tier, failed):
    checkout.config = checkout.root / "examples/helpdesk/evals.yaml"
    monkeypatch.setenv("HELPDESK", assistant)

    card = checkout.evaluate(tier)

    assert {gate.name for gate in card.gates if gate.verdict != "pass"} == failed
    assert card.verdict == ("fail" if failed else "pass")


@slow
def test_the_sanity_agents_pass_no_case_of_a_rag_grader(checkout):
    checkout.config = checkout.root / "examples/helpdesk/evals.yaml"
    for agent in ("do_nothing", "constant"):
        skills = checkout.evaluate(sanity_agent=agent, provisional=True).skills
        assert [(skills[name].passed, skills[name].failed) for name in ("honest", "sources")] == [(0, 20)] * 2
