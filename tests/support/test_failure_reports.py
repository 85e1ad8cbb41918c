from dataclasses import make_dataclass
from typing import Any

from hypothesis import given
from hypothesis import strategies as st
from pydantic import create_model

from eval_assets.support.failure_reports import reports_failure
from eval_assets.support.python_text import printed_value

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a =<>:'\"\\\n(),"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a= '"), inner, max_size=3),
    max_leaves=6,
)
Model = create_model("Model", note=(Any, ...), success=(bool, ...))
Record = make_dataclass("Record", ["note", "success"])


@given(values, st.booleans())
def test_a_printed_object_is_read_back_and_judged_by_its_own_flag(note, success):
    fields = {"note": note, "success": success}
    for text in (str(Model(**fields)), repr(Model(**fields)), str(Record(**fields)), str(fields)):
        assert printed_value(text) == fields
        assert reports_failure(printed_value(text)) != success


def test_wrappers_past_the_limit_on_nesting_are_not_followed():
    value = {"error": "down"}
    for _ in range(5000):
        value = {"result": value}
    assert not reports_failure(value)


def test_a_bare_failed_status_may_be_a_targets_answer_but_is_a_tools_failure():
    assert not reports_failure({"status": "failed"})
    assert reports_failure({"status": "failed"}, is_tool_result=True)
