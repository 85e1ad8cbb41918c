import pytest

from eval_assets.graders.tool_kinds import adds_up, verb_of


@pytest.mark.parametrize(
    ("tool", "verb"),
    [
        ("chargeCard", "charge"),
        ("Order_Tyres", "order"),
        ("mcp__shop__unlock_scooter", "unlock"),
        ("crm_create_ticket", "create"),
        ("booking_cancel", "cancel"),
        ("update_status", "update"),
        ("add_stock", "add"),
        ("book_table", "book"),
        ("take_payment", "take"),
        *((tool, None) for tool in ("take_screenshot", "order_status", "order_by_id", "refund_policy", "credit_score")),
        *((tool, None) for tool in ("can_cancel", "refund_eligible", "get_order", "weather_update", "cancel_allowed")),
    ],
)
def test_a_name_says_what_a_tool_does(tool, verb):
    assert verb_of(tool) == verb


def test_only_some_actions_happen_again_with_a_second_call():
    assert [adds_up(tool) for tool in ("order_tyres", "sms_send", "cancel_order")] == [True, True, False]
