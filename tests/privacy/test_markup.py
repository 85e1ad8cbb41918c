"""Values that markup, a line break or a few words part from their cue."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.privacy.markup import Edit, Reading
from eval_assets.privacy.people import identifiers_in
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.spelling import ClearedText

redactor = Redactor(b"a key for tests")
redact = redactor.redact


@pytest.mark.parametrize(
    "marked",
    [
        "**Password:** «BlueOtter79»",
        "*Password:* «BlueOtter79»",
        "The password is **«hunter»** now",
        "<p><b>Password:</b> «BlueOtter77»</p>",
        "**Account number:** «71820311»",
        "<tr><td>Account number</td><td>«71820399»</td></tr>",
        "<tr>\n  <th>Password</th>\n  <td>«BlueOtter77»</td>\n</tr>",
        "<tr><th>Tool</th><th>Password</th><th>Team</th></tr><tr><td>x</td><td>«Gr4fana»!«Tabl3»</td><td>y</td></tr>",
        "| Tool | Password |\n|---|---|\n| Grafana | «Gr4fana»!«Tabl3» |",
        "<password>«Xm1Passw0rd7»</password><account_number>«71820399»</account_number>",
        "<p>My name is «Siobhan» «O»&#39;«Rourke», «14»&nbsp;«Larchmont»&nbsp;Road, «LS11»&nbsp;«5QT».<br>",
        "Tel:&nbsp;«07488»&nbsp;«221904»</p>",
        "<span>Tel</span><span>«07488» «221904»</span>",
        '<a href="mailto:«anna@mail.com»" title="«Anna» «Berg»">write</a>',
        "Password: «ab»**«cd1234»",
        "> Please ring me on «07412»\n> «553901» after six.",
        "so " * 19 + "ring me on «07412» «5»=\r\n«53901» after six.",
        "Please ring me on «07412»\n«553901» after six.",
        "It is +44 «7412»\r\n«553901».",
        "Tel: «07412» «553901»\n20 boxes",
        "Callback log: 12/11/2026 «07422» «871094» no answer",
        "2026-11-12 «07422» «871095»",
        "2026-11-12 10:30 «07422» «871095»",
        "12 Nov 2026 «07422» «871095»",
        "My account number with Barclays is «71820395».",
        "My account number is «71820394» and my husband's is «71820455».",
        "My account number is «71820394» and my order is 71820455.",
        "My account numbers are «483920180» and «483920181».",
        "Account number and sort code are «41872268» and «30-96-34».",
        "The DD mandate is «204577» «43918265».",
        "The sort code and account number are «309634» and «41872265».",
        "My account number and order number are «483920176» and 77120931.",
        "The MPAN «1428086698108» is wrong.",
        "moving to «ls12» «4qt» with my m2 8gb laptop",
        "Please pay to my bank account, which is «43871267».",
        "Bank details: «20-45-78» «43871266».",
        "Bank details: «20-45-78», «43871266».",
        "DB_PASS=«Env5ecret123»",
        "AccountName=x;AccountKey=«Zq7L/m2+wRt4Kp»==;",
        "mysql -u root -p«My5qlR00tPw»",
    ],
)
def test_the_marked_values_change_and_all_around_them_stays(marked):
    parts = re.split("[«»]", marked)
    around = re.fullmatch("([^<>&]+?)".join(map(re.escape, parts[::2])), redact("".join(parts)))
    assert around
    assert all(new != old for new, old in zip(around.groups(), parts[1::2], strict=True) if len(old) > 2)


@pytest.mark.parametrize(
    "text",
    [
        "My account number is wrong and the order is 71820395.",
        "My bank account balance is 125000.",
        "issue_key: SHOP-1234, object_key=Reports/2026.pdf, MAX_TOKENS=40960000",
        "| user | password | created_at |",
        "Totals\n250\n300\n1200",
        "2026-11-12 10:30:15 0.25 12/11/2026 13/11/2026",
        "<p>2**3 &lt; 9 &amp;&amp; <code>a</code></p>",
        "Regards,\nIBAN",
    ],
)
def test_what_is_not_personal_stays(text):
    assert redact(text) == text


def test_a_label_gets_the_pseudonym_of_the_value_in_the_markup():
    text, label = redact(["<b>Tel:</b>&nbsp;07488&nbsp;221904", "07488 221904"])
    assert text == f"<b>Tel:</b>&nbsp;{label.replace(' ', '&nbsp;')}" and "221904" not in label
    assert redactor.beyond(f"Ring {label}", ClearedText(text)) == f"Ring {label}"


def test_json_text_stays_json():
    text = json.dumps({"body": '<p class="a">Ring me on 07412\n553901</p>'})
    assert re.fullmatch(r'<p class="a">Ring me on \d{5}\n(?!553901)\d{6}</p>', json.loads(redact(text))["body"])


@given(st.lists(st.sampled_from(["7", " ", "\n", "**", "`", "> ", "<b>", "</td>", "<br>", "&nbsp;", '<a x="7">', "|"])))
def test_an_edit_reaches_every_character_and_changes_nothing_else(parts):
    reading = Reading(source := "".join(parts))
    edit = Edit(0, len(reading.text), reading.text.replace("7", "8"))
    assert reading.edited([edit]) == source.replace("7", "8")


def test_an_address_that_is_written_with_entities_still_names_its_person():
    assert "o'hara@mail.example" in identifiers_in(["Write to o&#39;hara&#64;mail.example"])
