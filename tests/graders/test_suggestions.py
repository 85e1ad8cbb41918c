"""A suggestion for an unknown name never proposes a weaker check, or the opposite one."""

import re

import pytest
from pydantic import ValidationError

from eval_assets.errors import suggest
from eval_assets.graders.catalog import parse_grader


@pytest.mark.parametrize(
    ("written", "proposed"),
    [
        ("is-json", "'valid_json'"),
        ("json_equal", "'json_match'"),
        ("contains-all", "{type: includes, all: true}"),
        ("not-contains", "{type: includes, negate: true}"),
        ("not-regex", "{type: regex, negate: true}"),
        ("not_match", "{type: match, negate: true}"),
        ("ndcg", "{type: retrieval, measure: ndcg}"),
        ("json-schema", "'json_schema'"),
        ("clasification", "'classification'"),
        ("not-contains-all", None),
        ("is-sql", None),
        ("contains-xml", None),
        ("is-valid-xml", None),
    ],
)
def test_an_unknown_grader_type(tmp_path, written, proposed):
    with pytest.raises(ValidationError) as refused:
        parse_grader({"type": written}, tmp_path)
    found = re.search(r"Did you mean (.*?)\? Valid", str(refused.value))
    assert (found and found[1]) == proposed


def test_a_ceiling_is_never_taken_for_a_floor():
    assert suggest("max_score", ["min_score"]) == "Valid: min_score."
    assert suggest("mn_score", ["min_score"]) == "Did you mean 'min_score'? Valid: min_score."
