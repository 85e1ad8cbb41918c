import pytest
from helpers.runs import letters_of, outcomes_with
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from eval_assets.model.outcomes import Outcomes, Tally


@given(st.lists(st.text("pfcun", max_size=6), min_size=1, max_size=6))
def test_letters_survive_storage_and_tally_up(cases):
    stored = Outcomes.model_validate_json(outcomes_with(cases).model_dump_json())
    assert list(letters_of(stored)["s"].values()) == cases
    total = Tally.total(map(Tally.of, stored.results["s"].values()))
    assert total == Tally(*map("".join(cases).count, "pfcun"))
    assert total.measured + total.unmeasured == total.trials == sum(map(len, cases))


@pytest.mark.parametrize("result", ["ppx", "P", ["p"], 1])
def test_a_result_that_is_not_made_of_the_letters_is_refused(result):
    with pytest.raises(ValidationError, match="one of the letters p, f, c, u, n"):
        outcomes_with([result])
