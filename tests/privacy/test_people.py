"""Names, addresses, dates of birth, identifiers and IP addresses."""

import csv
import ipaddress
import json
import re
from dataclasses import replace
from datetime import date

import pytest
from dateutil.parser import parse
from hypothesis import given
from hypothesis import strategies as st

from eval_assets.model import Trace
from eval_assets.privacy.name_model import name_model
from eval_assets.privacy.policy import RedactionPolicy
from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.secrets import excerpt

redactor = Redactor(b"a key for tests")
redact = redactor.redact


def words(text):
    return set(re.findall(r"\w{2,}", text.lower()))


def assert_only_marked_parts_change(marked):
    """The parts in braces must change, and the rest must stay."""
    parts = re.split("[{}]", marked)
    shape = "".join("(.+)" if number % 2 else re.escape(part) for number, part in enumerate(parts))
    match = re.fullmatch(shape, new := redact("".join(parts)), re.DOTALL)
    assert match, new
    assert all(old != new for old, new in zip(parts[1::2], match.groups(), strict=True)), new


@pytest.mark.parametrize(
    "marked",
    [
        "Hi {Zbigniew},\nthe order is late.\n\nKind regards,\n{Oona} {Vartiainen}\nSent from my phone",
        "From: {Vartiainen}, {Oona} <{o@mail.com}>\nTo: Acme Support <{help@acme.com}>",
        "On Tue, {Oona} {Vartiainen} wrote:",
        "my name is {oona} {vartiainen} and the order is late",
        "Please ask Mrs {Green} or {Anna} {Berg}.",
        "Send it to Flat {2}, {14} {Mill} Lane, {Hebden Bridge}, {HX7 8AB} please.",
        "i am at {742} {evergreen} terrace, {springfield}, il {62704}.",
        "{1600} {Pennsylvania} Avenue NW\n{Washington}, DC {20500}",
        "Bitte an {Hauptstraße} {5}, {10115} {Berlin}.",
        "C'est {12} rue de la {Paix}, {75002} {Paris}.",
        "PO Box {4410}; zip: {94107}; it is {SW1A 1AA}",
        "My SSN is {536 90 4399}, hers {536-90-4398}, NI number {QQ 12 34 56 C}.",
        "Driver's license number: {D1234567}. Account no. {12345678}, sort code {20-45-77}.",
        "The password for my account is {Marzipan42}. I changed my password to {Kestrel#909} but it fails.",
        "Key safe code: {4821}. The door entry code is {C1945X}, keysafe number {7352}, and the error code 4031.",
        "Come to {22a} {Ashgrove} Cres or to {73} {Cottingley} Chase.",
        "See https://air.example/manage?pnr=K7&firstName={Leopold}&last_name={underhill}&lang=en",
        "See https://air.example/manage?name={Bronwen}+{Pritchett}&lang=en",
        "Name on ticket {OKONKWO}/{TOBIASMR}. Boarding pass says {NAKAGAWA}/{HIROSHI}. I sent JSON/YAML.",
        "It reads {KOWALCZYK}/{DMITRIMR} under TERMS/ITEMS.",
        "My frequent flyer number is {131144123}, and my order is 131144999.",
        "My passport number was entered as {512340987} but it should be {512340978}.",
        "You used account number {43918827} instead of {43918872}.",
        "My login is bw / {Summer2024!} and I ran curl -u admin:{Zx81spectrum} today.",
        *(f"DOB: {{{each}}}." for each in ("03-Mar-84", "3 March 84", "March 3rd, '84", "03 / 04 / 1984", "3 4 1984")),
        "{03/04/1984} is my date of birth, and the order that I placed is dated 09/03/26.",
        "Agent: Can you confirm your date of birth for me please?\nCustomer: Sure, it's {03/04/1984}",
        "BDAY:{19850412}, order 20260309",
        "Born on {4 May 1987}, ordered on 4 May 2026.",
        "From {81.2.69.160}:443 and {2a02:c7c:1234::5}.",
    ],
)
def test_people_are_found(marked):
    assert_only_marked_parts_change(marked)


@pytest.mark.parametrize(
    "text",
    [
        "Hi there. Dear Sir or Madam, Hello Acme Support,\nThanks,\nThe Acme Team",
        "Anna Berg Ltd sold it.",
        "The password link is https://shop.test/r2, the login is broken, and the order is ORD-8831. docker -u app:1000",
        "It is a 10 minute drive, 5 miles down the road. The meeting is at 10 Monday. We moved to Windows 11.",
        "My account is 20 days old, the account was charged 12345.00, order 536-90-4399, account since 2020-01-05",
        "std::vector, a[1::2], 12:30:45, Chrome/120.0.0.0, 0.0.0.0, 999.1.1.1",
    ],
)
def test_other_text_stays(text):
    assert redact(text) == text


CAPTIONED = {
    "password": "Tr0ub4dor&3",
    "date_of_birth": "1987-05-04",
    "Passport number": "X4471902",
    "Phone": "5550117",
}
LAYOUTS = {
    "name and value": lambda pairs: [{"name": name, "value": value} for name, value in pairs],
    "question and answers": lambda pairs: [{"question": f"{name}?", "answers": [value]} for name, value in pairs],
    "pairs": lambda pairs: [list(each) for each in pairs],
    "rows": lambda pairs: [list(each) for each in zip(*pairs, strict=True)],
    "JSON text": lambda pairs: json.dumps({"form": [{"key": name, "value": value} for name, value in pairs]}),
    "CSV": lambda pairs: "Import these:\n" + "\n".join(map(",".join, zip(*pairs, strict=True))),
    "tabs": lambda pairs: "\n".join(map("\t".join, zip(*pairs, strict=True))),
    "Markdown": lambda pairs: "| {} |\n|-|-|-|-|-|\n| {} |".format(*map(" | ".join, zip(*pairs, strict=True))),
    "chat": lambda pairs: "".join(f"Bot: And your {name}?\nUser: {value}\n" for name, value in pairs),
    "messages": lambda pairs: [{"content": said} for name, value in pairs for said in (f"Your {name}, please?", value)],
    "two columns": lambda pairs: "\n".join(f"| **{name}** | {value} |" for name, value in pairs),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_caption_in_a_form_or_table_is_a_cue(layout):
    new = json.dumps(redact(LAYOUTS[layout]([*CAPTIONED.items(), ("ordered", "2026-03-09")])))
    assert [value for value in CAPTIONED.values() if value in new] == []
    assert [kept for kept in (*CAPTIONED, "2026-03-09") if kept not in new] == []


@pytest.mark.parametrize(
    "row",
    [
        {"headers": {"cookie": "theme=dark; sid=9f8e7d6c5b4a"}},
        {"cookies": {"theme": "dark", "sid": "9f8e7d6c5b4a"}},
        "curl -H 'Cookie: theme=dark; sid=9f8e7d6c5b4a' failed",
        [{"name": "Set-Cookie", "value": "sid=9f8e7d6c5b4a; theme=dark"}],
    ],
)
def test_a_cookie_is_a_secret(row):
    new = json.dumps(redact(row))
    assert "9f8e7d6c5b4a" not in new and "dark" in new and "sid" in new


def test_a_birth_date_in_three_fields_moves_as_one_date():
    ordered = {"day": 9, "month": 3, "year": 2026}
    new = redact([{"dob": {"day": 17, "month": 9, "year": 1974}}, "1974-09-17", ordered])
    assert date(**new[0]["dob"]) == date.fromisoformat(new[1]) != date(1974, 9, 17) and new[2] == ordered
    assert redact({"birth_year": "1974", "birth_month": "09", "birth_day": "17"})["birth_year"] == new[1][:4]


@pytest.mark.parametrize(
    "value", ["wilhelmina.s@quickmail.net", "4539 1488 0343 6467", "GB82 WEST 1234 5698 7654 32", "+44 (0)20 8366 1177"]
)
def test_an_error_is_never_cut_inside_a_personal_value(value):
    lead = "the lookup failed for the customer with "
    for limit in range(len(lead), len(lead) + len(value)):
        assert excerpt(f"{lead}{value} today", limit).rstrip(" +(") == lead.rstrip()


def test_a_label_follows_its_input_however_it_divides_the_values():
    text = "I am Anna Berg of 14 Mill Lane, Leeds, LS1 4AB, born 4 May 1987, account number 12345678."
    label = {"last_name": "BERG", "street": "Mill Lane", "house_number": "14", "city": "Leeds", "postcode": "LS14AB"}
    label |= {"born": "1987-05-04", "account": 12345678}
    clean, kinds = redactor.for_case(Trace(id="1", time=None, input=text, expected=label))
    new = clean.expected
    assert kinds == ("account", "address", "birth date", "name") and all(new[key] != label[key] for key in label)
    born, postcode = date.fromisoformat(new["born"]), f"{new['postcode'][:3]} {new['postcode'][3:]}"
    assert clean.input.endswith(
        f" {new['last_name'].title()} of {new['house_number']} {new['street']}, {new['city']}, {postcode}, "
        f"born {born.day} {born:%B %Y}, account number {new['account']}."
    )


def test_a_label_that_was_given_to_the_redacted_case_stays():
    row = Trace(id="1", time=None, input="Anna Berg; born 1987-05-04; 14 Mill Lane; SSN 536-90-4399; 81.2.69.160")
    label = dict(enumerate(redactor.trace(row).input.split("; ")))
    assert redactor.trace(replace(row, expected=label)).expected == label


def test_a_found_name_has_the_pseudonym_of_a_declared_one():
    assert redact("It is Anna Berg.") == redact("It is Anna Berg.", ["Anna Berg"]) != "It is Anna Berg."


@given(st.dates(date(1920, 1, 1), date(2020, 1, 1)))
def test_all_spellings_of_a_birth_date_become_one_other_date(day):
    spellings = [f"{day:%Y-%m-%d}", f"{day:%d/%m/%Y}", f"{day:%m/%d/%Y}", f"{day:%b} {day.day}, {day.year}"]
    new = redact({"dob": spellings[0], "text": spellings})["text"]
    (moved,) = {parse(text, dayfirst=number == 1).date() for number, text in enumerate(new)}
    assert 0 < day.year - moved.year <= 3


@given(st.ip_addresses().filter(lambda address: address.is_global and len(str(address)) > 6))
def test_an_ip_address_moves_to_a_reserved_range(address):
    if not str(address).startswith("255."):
        new = ipaddress.ip_address(redact(f"from {address} today").split()[1])
        assert new.version == address.version and not new.is_global


def test_what_is_not_personal_stays():
    own = Redactor(b"key", policy=RedactionPolicy(True, not_personal=("Anna", "help@acme.com", "1 Acme Street")))
    text = "The Anna lamp, from help@acme.com at 1 Acme Street"
    assert own.redact(text) == text != redact(text)


def test_a_tenant_of_one_word_keeps_its_name_unless_it_is_declared_personal():
    clean, _ = redactor.for_case(Trace(id="1", time=None, input="I shop at Garcia often.", tenant="Garcia"))
    assert clean.tenant == redactor.tenant("Garcia") == "Garcia" != redactor.tenant("Garcia", ["Garcia"])
    assert redactor.tenant("Maria Garcia") != "Maria Garcia"


def test_a_name_is_found_anywhere_in_a_sentence_longer_than_the_model_reads():
    assert "Tobias" not in redact("Late " * 300 + "for Tobias " + "late " * 300)


@pytest.mark.parametrize(
    "unit",
    [
        "Aa 1 ",
        "A ",
        "Mr ",
        "1 Mill Lane ",
        "born 1.1.",
        "ssn 1",
        "thanks\n",
        "1:",
        "Anna ",
        "a,b\n",
        "cookie=",
        "login is ",
    ],
)
def test_long_repetitive_text_finishes(unit):
    """With a quadratic pattern this would take minutes."""
    text = unit * (10_000 // len(unit))
    assert len(redact(text)) > len(text) / 2


@pytest.mark.slow
def test_the_real_model_tells_people_from_products(real_name_model):
    assert_only_marked_parts_change("{Ngozi} {Achebe} ordered a Samsung Galaxy from Northwind Traders.")
    assert_only_marked_parts_change("{JOHN} {SMITH} CALLED. please ring {david} {jones} about the Desk Lamp")
    assert_only_marked_parts_change("No slot for {Luzviminda} {Dimaculangan} or {Ximena} {Villalobos} in Kuala Lumpur")
    assert_only_marked_parts_change("bad customer row (17, 'gold', '{Matilda}', 3) and ('silver', '{Ezra}', None)")


@pytest.mark.slow
def test_numpy_gives_what_transformers_gives(real_name_model):
    transformers = pytest.importorskip("transformers")
    from eval_assets.privacy.name_model import MODEL, REVISION

    sentence = "Yesterday Grace met Dr Okonkwo at Morgan Stanley."
    tagger = transformers.pipeline("token-classification", model=MODEL, revision=REVISION)
    theirs = {each["start"]: each["score"] for each in tagger(sentence) if each["entity"].endswith("PER")}
    ours = {word.start: word.probability for word in name_model().name_words([sentence])[sentence]}
    assert {10, 23} <= theirs.keys() & ours.keys()
    assert all(ours[start] >= theirs[start] - 0.01 for start in (10, 23)) and ours.get(34, 0) < 0.5


@pytest.mark.slow
def test_public_data(real_name_model, public_data):
    found = {kind: [] for kind in ("PERSON", "STREET_ADDRESS", "US_SSN", "IP_ADDRESS")}
    for row in map(json.loads, (public_data / "pii/sentences.jsonl").read_text().splitlines()):
        clean = redact(row["text"])
        for span in (span for span in row["spans"] if span["kind"] in found):
            value = row["text"][span["start"] : span["end"]]
            is_gone = words(value).isdisjoint(words(clean)) if span["kind"] == "PERSON" else value not in clean
            found[span["kind"]].append(is_gone)
    shares = [sum(each) / len(each) for each in found.values()]
    assert all(share >= least for share, least in zip(shares, (0.9, 0.8, 1, 1), strict=True)), shares
    with (public_data / "clinc150/test.csv").open() as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    assert sum(redact(text) != text for text in texts) <= 0.03 * len(texts)


def test_a_token_in_a_query_ends_at_the_next_parameter():
    new = redact("https://gym.test/reset?token=a8f3Kq91Lm22Zt07&email=annika.berg%40postbox.test&page=2&pin=4421")
    assert not any(value in new for value in ("a8f3Kq91", "annika", "4421"))
    assert "&email=" in new and "%40example.com&page=2&pin=" in new


@pytest.mark.parametrize(
    "text", ["Paid by card 4539 1488 0343 6467", "Call 07911 240361", "Deliver to 63 Wexcombe Road, Leeds LS6 2QT"]
)
def test_a_value_is_replaced_in_a_list_of_its_words(text):
    new = redact({"echo": text, "tokens": text.split()})
    assert new["tokens"] == new["echo"].split() != text.split()
