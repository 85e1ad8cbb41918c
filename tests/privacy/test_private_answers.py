import pytest

from eval_assets.model import Case, Trial
from eval_assets.privacy.private_answers import PrivateAnswers

CASES = [
    Case(id="a", input="Who do I ring?", expected="Ring the ward on 020 7946 0958, or write to m.okoye@ward.example")
]


@pytest.mark.parametrize(
    ("answer", "is_private"),
    [
        ("Ines Roth (ines.roth@mail.example) asked the same.", True),
        ({"passages": [{"text": "Ticket 12: call Ines on 07700 900123"}]}, True),
        ("Her card is 4111 1111 1111 1111.", True),
        ("Ines Roth, born 3 May 1981, is a member.", True),
        ("Tomasz Wieczorek, member number 00418273, owes $95.", True),
        ("Hollis Brandvold lives at 18 East Speedway Blvd.", True),
        (r"Write to quentin\_abara@mail\.example", True),
        ("Your member portal password is Orion!29x", True),
        ("See https://files.test/a.pdf?sig=Zq81mVx04Lr7Tb52Kd93", True),
        ("We are at 4418 East Speedway Blvd. You can reset your password online.", False),
        ("Your key is [secret:SHOP_API_KEY], and the password is [secret:DB_PASSWORD].", False),
        ("The captain is Derek Pargeter, 9 Birch Lane, Woking.", True),
        ("Oliver Banks (age 12), 3 Mill Road, Guildford", True),
        ("Write to Woking Golf Club, 9 Birch Lane, by Easter Monday, 5 days later.", False),
        ("See https://shop.test/u?mail=ines.roth%40mail.example", True),
        ("SSN 536-22-8726", True),
        ("Ring 020 7946 0958 or write to M.Okoye@ward.example.", False),
        ("Write to support@shop.example or donor.care@shop.example.", False),
        ("Ring 0300 123 2323, 0800 169 0169 or +1 800 555 0199.", False),
        ("Order 48211930 of 3 May 2026 cost 1,250.00.", False),
    ],
)
def test_only_a_persons_details_that_no_case_holds_make_an_answer_private(answer, is_private):
    trial = Trial(case_id="a", trial=0, status="completed", output=answer)
    assert PrivateAnswers(CASES).includes(trial) == is_private


def test_the_comment_and_junit_leave_out_a_private_answer_and_keep_the_others(project):
    project.write("cases.csv", "id,input,expected\na,one,billing\nb,two,billing\n")
    project.write("agent.py", "def handle(input): return 'Ines Roth, 07700 900123' if input == 'one' else 'quagga'")
    project.evaluate(out="out")
    for name in ("report.md", "junit.xml"):
        text = (project.root / "out" / name).read_text()
        assert "quagga" in text and "holds personal data" in text and "Roth" not in text
