import json
import re
import unicodedata
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import quote

import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stdnum import iban, luhn

from eval_assets.model import Message, ToolCall, Trace
from eval_assets.privacy.pseudonyms import Pseudonyms
from eval_assets.privacy.redaction import Redactor
from eval_assets.production.own_answers import OwnAnswers

redactor = Redactor(b"a key for tests")
redact = redactor.redact


def bare(text):
    return re.sub(r"\W", "", str(text)).lower()


def layout(text):
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", re.sub(r"\d", "0", text)))


def pseudonym(value, before="", after=""):
    text = redact(f"{before}{value}{after}")
    assert text.startswith(before) and text.endswith(after)
    new = text[len(before) : len(text) - len(after)]
    assert bare(new) != bare(value)
    return new


@pytest.mark.parametrize(
    ("before", "address", "after"),
    [
        ("Write to ", "anna.berg+shop@mail.co.uk", "."),
        ("<", "o'brien@firm.ie", ">"),
        ("'", "jürgen@müller.de", "'"),
        ("请联系", "li@firm.cn", "谢谢"),
        ("https://shop.test/?to=", "anna%40mail.com", "&x=1"),
        ('{"body": "Hello\\n', "anna@mail.com", '"}'),
    ],
)
def test_an_address_moves_to_a_reserved_domain(before, address, after):
    assert re.fullmatch(r"user\.\w{10}(@|%40)example\.com", pseudonym(address, before, after))


def test_the_pseudonyms_of_the_first_release_stay():
    released = {
        "anna@mail.com": "user.238553f3d7@example.com",
        "+44 20 8366 1177": "+44 15 1496 0174",
        "4111 1111 1111 1111": "4171 4838 8863 4949",
        "DE89 3704 0044 0532 0130 00": "DE30 3704 5596 1102 6393 94",
        "passport X1234567": "passport P8127934",
        "password: hunter2": "password: luziro5",
        "Anna Berg": "Muta Ronu",
        "1990-04-12": "1990-02-14",
        "12 Mill Lane": "87 Libi Tugi",
    }
    assert redact(list(released), list(released)[-3:]) == list(released.values())


def test_pseudonyms_depend_on_the_value_and_the_key_alone():
    assert redact("Anna@Mail.com") == redact("anna@mail.com") == redact("ANNA@MAIL.COM").lower()
    assert redact("anna@mail.com") != redact("anne@mail.com")
    assert redact("anna@mail.com") != Redactor(b"another").redact("anna@mail.com")
    assert Redactor(b"", enabled=False).redact("anna@mail.com") == "anna@mail.com"


@pytest.mark.parametrize(
    "spellings",
    [
        ["4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "4111\u00a01111\u00a01111\u00a01111"],
        ["378282246310005", "3782 822463 10005"],
        ["5555555555554444", "5555 5555 5555 4444"],
    ],
)
def test_cards(spellings):
    new = [pseudonym(each, "Charged 12345 ", " 12/27 twice") for each in spellings]
    assert [layout(each) for each in new] == [layout(each) for each in spellings]
    (number,) = set(map(bare, new))
    assert luhn.is_valid(number) and number[:2] == spellings[0][:2]


def test_a_mistyped_card_or_iban_is_replaced_and_stays_mistyped():
    assert not luhn.is_valid(bare(pseudonym("4111 1111 1111 1112", "my card is ")))
    assert not iban.is_valid(pseudonym("DE88 3704 0044 0532 0130 00", "IBAN: "))


@pytest.mark.parametrize(
    "number",
    [
        "DE89 3704 0044 0532 0130 00",
        "GB82 WEST 1234 5698 7654 32",
        "ES91 2100 0418 4502 0005 1332",
        "BE71 0961 2345 6769",
    ],
)
def test_ibans(number):
    spellings = [number, bare(number).upper(), number.lower()]
    new = [pseudonym(each, "Pay to ", " from now on") for each in spellings]
    assert [layout(each) for each in new] == [layout(each) for each in spellings]
    assert len(set(map(bare, new))) == 1
    assert iban.is_valid(new[0]) and new[0][:2] == number[:2]


@pytest.mark.parametrize(
    ("spellings", "fictional"),
    [
        (["+14155552671", "+1 415 555 2671", "(415) 555-2671", "415.555.2671", "1-415-555-2671"], r"\d{3}55501\d\d"),
        (["+442083661177", "+44 (0)20 8366 1177", "020 8366 1177", "0044 20 8366 1177"], r"(207946|1\d\d496)0\d{3}"),
        (["+447911123456", "07911 123456", "07911123456"], r"(207946|1\d\d496)0\d{3}"),
        (["+61293744000", "(02) 9374 4000"], r"\d5550\d{4}"),
        (["+33612345678", "06 12 34 56 78", "06.12.34.56.78"], r"(19900|26191|35301|46571|53649)\d{4}"),
    ],
)
def test_phone_numbers(spellings, fictional):
    new = [pseudonym(each, "It is ", ", 9 to 5.") for each in spellings]
    assert [layout(each) for each in new] == [layout(each) for each in spellings]
    parsed = phonenumbers.parse(new[0])
    assert phonenumbers.is_valid_number(parsed) and re.fullmatch(fictional, str(parsed.national_number))
    assert all(bare(each).endswith(str(parsed.national_number)) for each in new)


@pytest.mark.parametrize("kind", [phonenumbers.PhoneNumberType.MOBILE, phonenumbers.PhoneNumberType.FIXED_LINE])
def test_a_country_with_no_fictional_range_gets_a_number_that_is_not_in_use(kind):
    examples = [phonenumbers.example_number_for_type(region, kind) for region in phonenumbers.SUPPORTED_REGIONS]
    numbers = {f"+{each.country_code}{phonenumbers.national_significant_number(each)}" for each in examples if each}
    others = [each for each in numbers if len(each) > 7 and not each.startswith(("+1", "+33", "+44", "+49", "+61"))]
    assert len(others) > 190
    for number in others:
        new = phonenumbers.parse(pseudonym(number))
        assert new.country_code == phonenumbers.parse(number).country_code
        assert new.national_number and not phonenumbers.is_valid_number(new)


def test_two_numbers_in_a_run_are_both_replaced():
    new = redact("+1 415 555 2671 415 555 2672, then 020 8366 1177 / 020 8366 1178")
    assert not re.search("2671|2672|8366", new)


def test_values_in_a_pasted_csv_line_are_replaced():
    assert not re.search("4111|267", redact("7,4111111111111111,12/27,415-555-2671,415-555-2672"))


def test_a_national_number_takes_its_country_from_the_row():
    new = redact({"text": "I am on 030 901820", "label": "+49 30 901820", "other": "+91 98765 43210 or 9876543210"})
    assert bare(new["text"]).removeprefix("iamon0") == bare(new["label"]).removeprefix("49") != "30901820"
    first, second = new["other"].split(" or ")
    assert bare(first) == f"91{second}" != "919876543210"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("My passport number is X1234567.", "X1234567"),
        ("passport no. c01x00t47", "C01X00T47"),
        ("Passport: 533380006", 533380006),
        ("Call me on 415 555 2671", 4155552671),
        ("tel 5552671", "555-2671"),
        ("card 4111 1111 1111 1111", 4111111111111111),
    ],
)
def test_a_bare_label_follows_its_input(text, label):
    clean = redactor.trace(Trace(id="1", time=None, input=text, expected={"x": label}))
    new = clean.expected["x"]
    assert type(new) is type(label) and new != label
    assert bare(new) in bare(clean.input) and bare(label) not in bare(clean.input)


def test_a_field_name_is_a_cue_for_the_whole_row():
    clean = redactor.trace(Trace(id="1", time=None, input="It is X1234567", expected={"passportNumber": "X1234567"}))
    assert clean.input == f"It is {clean.expected['passportNumber']}" != "It is X1234567"


def test_a_machine_readable_zone_keeps_its_check_digits(public_data):
    def check(text):
        return sum((0 if c == "<" else int(c, 36)) * (7, 3, 1)[n % 3] for n, c in enumerate(text)) % 10

    specimens = (public_data / "mrz/specimens.jsonl").read_text()
    lines = re.findall(r"[A-Z0-9<]{9}\d[A-Z<]{3}\d{7}[MF<]\d{7}[A-Z0-9<]{8,16}", specimens)
    assert lines
    for line in lines:
        new = redact(line)
        assert new[:9] != line[:9] and new[9:] == line[9:] and check(new[:9]) == check(line[:9])


@pytest.mark.parametrize(
    ("before", "secret", "after"),
    [
        ("key sk-ant-", "api03-Zx81kQ0pLm72NbVc55Rt", " leaked"),
        ("api_key=sk-", "abcdefghijklmnopqrstuvwx", ""),
        ("AKIA", "IOSFODNN7EXAMPLE", ""),
        ("Authorization: Bearer ", "a8Fk20dLq93mZx7P", ""),
        ("postgres://app:", "s3cr@t", "@db.internal/x"),
        ("My password is ", "hunter2", ". Help"),
        ("DB_PASSWORD=", "swordfish", "\n"),
        ('{"accessToken": "', "9f8e7d6c5b4a", '"}'),
        ("my PIN is ", "4821", ""),
        ("-----BEGIN RSA PRIVATE KEY-----\n", "MIIEow+IBAAK\nCAQEA7/bq98", "\n-----END RSA PRIVATE KEY-----"),
    ],
)
def test_secrets(before, secret, after):
    assert layout(pseudonym(secret, before, after)) == layout(secret)


@pytest.mark.parametrize(
    "text",
    [
        "Order 1234567890 and #4155552671, ORD-415-555-2671, 112-4837291-5582034",
        "order number 415-555-2671, invoice 020 8366 1177, order 4111111111111111",
        "I called on 2026-03-01 12:30, call again 01.02.2026 or 01/02/26; phone bought 20260301",
        "My phone cost 1 299 000, a call was $1234567.89, and +1234567.89 came in; 1.234.567,00",
        "Passport expires 2031-05-04, passport fee 150000.00, passport order AB123456, passport 04MAY2031",
        "My password is wrong, the token: expired, password reset, max_tokens: 100000000",
        "logo@2x.png, 3 @ 4.50, v1.2.3, version 10.2.0.1, 127.0.0.1, 0.4111111111111111, 1772323200000",
        "Basic troubleshooting of task-management-dashboard-2026 and 550e8400-e29b-41d4-a716-446655440000",
        "Ticket 0012345678, code 0123456789, from 09:00 on 03 04 2026",
    ],
)
def test_other_numbers_and_words_stay(text):
    assert redact(text) == text


def test_declared_values_are_replaced_in_every_spelling():
    row = {
        "text": "Dr José van Berg here (JOSE, berg). Iceberg van. Born 12/04/1990, member ab123456, at 12 Mill Lane.",
        "label": {"name": "Berg, José", "born": "1990-04-12", "member": "AB-123456"},
    }
    new = redact(row, ["Dr José van Berg", "1990-04-12", "AB-123456", "12 Mill Lane", "", "--"])
    last, first = new["label"]["name"].split(", ")
    year, month, day = new["label"]["born"].split("-")
    capitals = unicodedata.normalize("NFD", first.upper()).replace("\N{COMBINING ACUTE ACCENT}", "")
    assert f"{last} here ({capitals}, {last.lower()}). Iceberg van. Born {day}/{month}/{year}," in new["text"]
    assert f"member {bare(new['label']['member'])}," in new["text"]
    assert not re.search(r"(?i)jos[eé]|\bberg|12/04|123456|mill", json.dumps(new, ensure_ascii=False))


def test_a_name_that_is_also_a_word_leaves_the_word_and_the_label_alone():
    new = redact({"text": "I will pay. Will", "team": "support"}, ["Will Support"])
    assert new["team"] == "support" and new["text"].startswith("I will pay. ") and "Will" not in new["text"]


def test_declared_values_of_other_shapes():
    assert "王伟" not in redact("我是王伟谢谢", ["王伟"])
    assert redact(["7 items", "7"], ["7"])[0] == "7 items"
    assert not re.search("Anna|mail.com", redact("Anna, anna@mail.com", ["Anna Berg <anna@mail.com>"]))
    note = " ".join(f"word{n}" for n in range(100))
    assert "word" not in redact(f"Note: {note}", [note])
    assert redact("415 555 2671") == redact(["415 555 2671"], ["4155552671"])[0]


def test_every_field_of_a_trace():
    address = "anna@mail.com"
    trace = Trace(
        id="7",
        time=None,
        input={address: [{"from": address}]},
        output=address,
        error=f"no user {address} (cus_48213)",
        tenant=address,
        user="cus_48213",
        personal=("Anna Berg",),
        extra={"candidate": {"name": "Berg"}, "variant": "b"},
        transcript=(
            Message(role="assistant", text="What is your passport number?"),
            Message(role="user", text="X1234567"),
            Message(role="assistant", tool_calls=(ToolCall(id="c", name="find", arguments={"q": "x1234567"}),)),
        ),
    )
    clean = redactor.trace(trace)
    assert not re.search("(?i)anna|berg|48213|1234567", repr(clean))
    assert clean.id == "7" and clean.extra["variant"] == "b"
    assert clean.user == redactor.trace(replace(trace, input="")).user != redactor.trace(replace(trace, user="b")).user


@pytest.mark.parametrize(
    "unit", ["a", "a@", "a.", "1 ", "0", "+1", "4111 ", "de89", "sk-", "eyJ", "://a:", "password:", "tel 0", "a'", "<"]
)
def test_long_repetitive_text_finishes(unit):
    """With a quadratic pattern this would take minutes."""
    text = unit * (20_000 // len(unit))
    assert len(redact(text, ["a a a a a a a a a a a b1"])) > len(text) / 2


PIECES = [
    "anna@mail.com",
    "+44 20 8366 1177",
    "4111 1111 1111 1111",
    "passport ",
    "tel ",
    "password: ",
    "DE89",
    "0",
    " ",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8)).map("".join), st.lists(st.text(max_size=12), max_size=3))
def test_any_text_is_redacted_the_same_in_each_place(text, personal):
    one, other = redact([text, text], personal)
    assert one == other and "anna@mail.com" not in one


@pytest.mark.parametrize("name", ["Anna Berg", "Jürgen Müller"])
def test_a_percent_encoded_name_gets_the_pseudonym_of_the_plain_one(name):
    new, url = redactor.redact([name, f"https://crm.test/find?q={quote(name)}&sort=last%20seen"], personal=[name])
    assert new != name and url == f"https://crm.test/find?q={quote(new)}&sort=last%20seen"


@given(st.binary(min_size=1, max_size=8))
def test_short_parts_of_addresses_never_share_a_pseudonym(key):
    values = [*map(str, range(1, 120)), *"abcd", "1a", "1b", "2a", "1st", "2nd", "3rd", "4th", "11th", "21st"]
    new = [Pseudonyms(key).address_word(each) for each in values]
    assert len(set(new)) == len(values)
    assert all(old != each and len(old) == len(each) for old, each in zip(values, new, strict=True))


def test_a_tenant_that_is_the_customers_id_is_replaced_in_productions_own_figures():
    redactor, day = Redactor(b"a key for tests"), datetime(2026, 3, 3, tzinfo=UTC)
    row = Trace(id="1", time=day, input="hello", tenant="CU-700003", user="CU-700003")
    (answers := OwnAnswers([day], day.date(), 1, redactor)).add(row)
    assert answers.name("CU-700003") == redactor.for_case(row)[0].tenant != "CU-700003"
