"""Fields that are written in a text, and the cues of everyday messages."""

import json
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from eval_assets.privacy.redaction import Redactor
from eval_assets.privacy.spelling import bare
from eval_assets.privacy.written_fields import WrittenText, written_fields

redact = Redactor(b"a key for tests").redact

PERSONAL = {
    "date of birth": "27/09/1993",
    "customer dob": "1973-04-15",
    "security pin": "583922",
    "account pin": 7351,
    "card cvv": "731",
    "passport number": "533812947",
    "national insurance number": "JG103759A",
    "driving licence number": "MORGA753116SM9IJ",
    "first name": "Renée",
    "last name": "Vartiainen",
    "house number": "14",
    "post code": "94107",
    "mobile number": "5550142",
    "memorable word": "otter",
    "passphrase": "correct horse battery",
    "acct": "955876987",
    "bank": "43918827",
    "wifi": "Tulip8072x",
    "customer": {"name": "Oona Koskela"},
    "birth": {"year": 1961, "month": 11, "day": 23},
    "phones": ["5550177", "5550188"],
}
OTHER = {"order id": "88120457", "total": 4999, "product": "desk lamp", "order date": "2026-03-09", "dob": None}
STYLES = [
    lambda words: "_".join(words),
    lambda words: "-".join(words),
    lambda words: "_".join(words).upper(),
    lambda words: "".join(map(str.title, words)),
    lambda words: words[0] + "".join(map(str.title, words[1:])),
]


def settings_in(value, name=""):
    if isinstance(value, dict):
        return [pair for key, each in value.items() for pair in settings_in(each, f"{name}.{key}".lstrip("."))]
    if isinstance(value, list):
        return [pair for each in value for pair in settings_in(each, name)]
    return [f"{name}={value}"]


FORMATS = [
    json.dumps,
    repr,
    lambda record: json.dumps(record, indent=2),
    lambda record: json.dumps(record, separators=(",", ":"), ensure_ascii=False),
    lambda record: json.dumps({"body": json.dumps(record)}),
    lambda record: json.dumps([json.dumps({"body": json.dumps(record)})]),
    lambda record: f"the lookup failed: {json.dumps(json.dumps(record))} (twice)",
    lambda record: f"it's refused :( {record!r}, why?",
    lambda record: yaml.safe_dump(record, allow_unicode=True, sort_keys=False).replace("'", ""),
    lambda record: "Record(" + ", ".join(f"{key.replace('-', '_')}={each!r}" for key, each in record.items()) + ")",
    *(lambda record, between=between: between.join(settings_in(record)) for between in ("\n", "&", " ", "; ")),
]


def words_changed(old, new):
    """An escape such as `\\u00e9` counts as one letter."""
    old_words, new_words = (re.findall(r"(?:\\+u00|\w)+", text) for text in (old, new))
    return [word for word, new_word in zip(old_words, new_words, strict=True) if word != new_word]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from([*PERSONAL, *OTHER]), min_size=1, max_size=4, unique=True),
    st.sampled_from(STYLES),
    st.sampled_from(FORMATS),
)
@pytest.mark.slow
def test_a_field_in_a_text_is_replaced_as_it_is_in_an_object(names, style, written):
    record = {style(name.split()): (PERSONAL | OTHER)[name] for name in names}
    new = redact(record)
    assert [new[key] != old for key, old in record.items()] == [name in PERSONAL for name in names]
    text = written(record)
    assert words_changed(text, redact(text)) == words_changed(text, written(new))


@given(st.text(alphabet="ab1 \n:=,-{}[]()\"'\\", max_size=60))
def test_each_value_that_is_read_knows_its_place(text):
    unchecked = [written_fields(text)]
    while unchecked:
        if isinstance(value := unchecked.pop(), WrittenText):
            assert text[value.start : value.start + len(value)] == value != text
        else:
            unchecked += value.values() if isinstance(value, dict) else value


@pytest.mark.parametrize(
    "marked",
    [
        'pasted {"dateOfBirth": "«23/05/1986»", "securityPin": "«583922»", "total": 4999, "cardCvv": "«731»',
        "dateOfBirth=«1987-06-24» was refused, and so was lastName=«Koskela» on the form",
        "{'dateOfBirth': datetime.date(«1993, 9, 27»), 'placed': datetime.date(2026, 3, 9)}",
        "Customer(name='«oona»', total=12)",
        "customer[name]=«oona»&NINumber=«JG103759A»",
        "fields:\n- label: Security PIN\n  value: «7351»\n- label: Total\n  value: 4999",
        "my account reference is «955876988», account ref «955876987», order ref 955876001",
        "my wifi key is «Tulip8072!x» and my wireless key is «Mango3391x».",
        "my hub thing is «Tulip8072!x», but my phone is iPhone15! and my order is Web#123456",
        "my PAC code is «ABC123456», SIM number «8944110068256270054»",
        "my pension plan reference is «P-7712093», but my order number is 7712094 and my booking code is 7712095",
        "I tried to pay with «4111 1111 1111 1112» and paid 40.00",
        "It is 44«7512338476», about order 447512338477",
        "It is «doreen.entwistle @ postbox.co.uk», and I bought it @ shop.com",
        "We are at «18» «Kirkgate», «Leeds» and want 2 Seagate drives, 3 Colgate and 2 Fairway chairs.",
        "My MPAN is «1200023305967», my IMEI is 356938035643800. Take it from «40-47-84» «70872490».",
        "Policy no. «HX/2291/00417», claim 88123401, licence «WIECZ807038T99AB», mob 44«7700912345»",
        "Agent: How can I help?\nCustomer: router keeps rebooting",
        '{"password": null, "pin": «7351», "total": 4999}',
        "i live at «7» «kingsway» now",
        "«7455120938» is my account number, and 7455120939 is my order number",
        "Refund it to «309634» «18273645» please, that's my sort code and account number",
        "Leak at Flat «3B», «Osprey» House, «27» «Wexcombe» Drive, «Reading» «RG4» «7QX».",
        "Pin: https://maps.test/place/«96»+«Quarrendon»+Road,+«Leeds»+«LS5»+«7BD»",
        "https://a.test/?postcode=«LS6»+«2AB»&address=«14»+«Larkspur»+Road&note=flat+tyre",
        "https://maps.test/search/?api=1&query=«41»+«Mallowdale»+Road%2C+«Leeds»+«LS8»+«5SG»",
        "Membership «RM4400274» and policy «RM4400275» cover it, see the policy 2026.",
        "SEAT A12 / «WHITCOMBE»/«HIROSHI» / ADULT",
        "«FEATHERSTONE»/«TOBIAS» is on LHR/JFK",
        '{"password": {"north": "«Bluebell19»", "south": "«Foxglove20»"}, "seats": {"north": 1, "south": 2}}',
        "seats               12           7\npassword    «Bluebell19»   «Foxglove2»",
        '{"password": {"0": "«Bluebell19»", "1": "«Foxglove20»"}, "seats": {"0": 533401872}}',
        "   seats passport_number    password\n0     12       «533401872»  «Bluebell19»\n"
        "1      7       «533401999»   «Foxglove2»",
        "Seats  Date of birth  Password\n-----  -------------  --------\n12     «2012-12-13»     «Bluebell19»",
        "seats           12\npassword    «Bluebell19»\ndtype: object",
        '{"student_name": "«Harper» «Lane»", "guardian": "«Imogen» «Ferrante»", "student_id": "«20481937»"}',
        "student_name=«Barnaby»+«Featherstone»&pupil=«Cormac»+«Delahunty»&reason=sick",
        "Late: «MBEKI», «Thandiwe» 9A (b. «18/10/2014»)",
        "Mob: «13800138765» | T: «010 412 7788» | M «912 34 568» | HP: «9123 4876» | Cel: «55 4123 8876»",
        "Size M 12 x 40, part P-20417788, T: 20 degrees",
        '{"columns": ["room", "passport"], "rows": [["12", "«584410276»"]]}',
        '{"fields": [{"name": "room"}, {"name": "passport"}], "data": [[12, «584410276»]]}',
        '<Document DocType="Passport" DocID="«562290417»"/>',
        '{"id_type": "passport", "id_number": "«562290417»"}',
        '{"doc_type": "invoice", "doc_id": "562290417"}',
        "DETAIL: Key (seats, pin)=(12, «919099») already exists.",
        "The password for your account is «Xk4mPq92vC». Your new password for the portal is «Zq216245!x».",
        "The PIN for my unit is «7391». The gate code for unit 14 is «216245».",
        "Your PIN has been reset to «775689». My access PIN has changed from «482916» to «771203».",
        "Courier «Oluwaseun» «Adeyemi» is near.",
        '{"customer": {"name": {"first": "«irena»", "last": "«sobczak»"}}, "days": {"first": "wash", "last": "dry"}}',
        '{"name": {"given": ["«Grace»"], "family": "«WIECZOREK»"}}',
        '{"address": {"line1": "«27» «Larkspur» Road", "line2": "Flat «4B»"}}',
        r"RuntimeError: CRM down for {'message': 'Refund it.\n\nKind regards,\n«Henrik» «Thackeray»\n0«7538 951250»'}",
        r"""Down for "{'m': 'Regards,\\n«Henrik» «Thackeray»\\r\\n0«7538 951250»'}" in C:\new\tools""",
        r"Bad Request(text='Write to\n«henrik@mail.example»')",
        "I entered «482918» as my PIN",
        "My PIN was refused and the amount is 1500. The PIN came on 2026-03-09 and is 1500.50 short.",
        "Please change my account number to «43918279»",
        "The passport number on my ID is «548213977»",
        "Unit 114 0«7412 558938»",
        "Username: «gmorrow77» and my password's «Sunflower!982». My username is wrong, my password's not working.",
        '{"shipping": {"line1": "«3» «kelvin» way"}}',
        "PO Box «4418», «Tulsa» OK «74159»",
        "Network is BT-K7QZ, password is «purple monkey dishwasher». Her password is «sunshine».",
        "My password is wrong, the password is case sensitive, and his password is being reset.",
        "Lockbox combo «8264». The code for the garage is «77215» and the keypad is «1942»*",
        'Use «556376» to open the lockbox. Ring 4000 to get in touch. {"alarm": "«709067»"}',
        'maps.example/?q=51.45«4513»,-2.58«7910» and {"lat": 51.45«4519», "lng": -0.58«7919»}',
        "Scores 0.91234, 0.81234 and timings 12.34567, 11.23456, 10.12345",
        "ride 88213, 51.50«0663», -0.13«3823» and S-1,52.51«2342»,13.41«2342»,14",
        "track 52.51«2343»,13.41«2343»,52.51«2944»,13.41«2744»",
        'my licence is «B386480492X», license «D1234567» is rejected, {"licence": "«B386480493X»"}',
        "The licence fee is 15950, and I want a licence 2026.",
        "Hit by a car, plate «B-KL 4471». My number plate is «AB-123-CD», and I broke a plate 12 times.",
        "emergency contact: «ingrid» 0«1715550444»",
        "tyres pls, mob 0«7911 482913»",
        "bitte helfen, der Roller geht nicht",
        "POINT(-0.11«2634» 51.52«5218»), [-0.11«2635», 51.52«5219»] and latE7 5244«11160»",
        "Rua dos «Fanqueiros» «122», «3 Esq», «1100-232» «Lisboa»",
        '{"shipping": {"first": "«Dmitri»", "last": "«Szczepanski»"}, "days": {"first": "Monday", "last": "Friday"}}',
        "order 40018 «3126448125» call me, or «leopoldw @ fastpost.net»",
        "NI «AB123456C», order AB123457C, drop it in Otley «ls213aa»",
        r"Write to «quentin\_abara@mail\.example» or call \+44 «7700\-900123»",
        '{"fname": "«priya»", "sname": "«raghunathan»"}',
        "TEL: 0«7700 912384», «ls176qp»",
        "My Venmo is @«Marguerite-Oyelaran-7», and I paid PayPal $40",
        '{"emergency_contact": "«bartholomew» 0«7400 118822»"}',
        "Tell «Cordelia» «Whitlock» that I am late",
        "See «anna»_«berg»_passport.jpg, cv-«priya»-«raman».pdf and desk_lamp_manual.pdf",
        r"Cannot open C:\Users\«hthackeray»\form.pdf, /home/«ivo».«brandt»/a or /home/ubuntu/app.py",
        "https://shop.example/home/klarna/faq",
        '{"contact": "«4155839274»", "vehicle_reg": "«LD68XKT»"}',
        "My number plate is «AB12 CDE», his license plate «7ABC123».",
        "Name,Passport\n«Park» «Ji»-«woo»,«M48213907»",
        "| Name | «Hope» «Long» |\n| Nationality | Korean |",
        '{"name": "«Hope» «Long»", "dob": "«04/05/1990»"}',
        "Name,Price\nLong Rope,12",
        "I am writing because the berth was booked last week for «Tobias»\n«Vosper», who cannot come.",
        "My address is «3-14-2» «Nishi»-«Shinjuku», «Tokyo» «160-0023». Is that too far?",
        "My address is «Ataturk» «Caddesi» «No:45» «Daire» «7» and I have moved.",
        "My address is Wrong Again.",
        "Flat «3», «Marlowe» «House», «Otley» Road",
        "My CAS number is «E4G7K21B55R0X3», my NIE is «Y4471928K» and SEVIS ID «N0012345678».",
        "My WeChat ID is «liwei_88», or Skype: «h.tanaka7». Skype is down.",
        "It says username: «htanaka», but my username is wrong.",
        "I was borned in «14 March 1998».",
        "生年月日は«1998年3月14»日です",
        "We are at 50°09.«214»'N 005°03.«871»'W, or N50 09.«377», or 50°09'1«2.84»\"N.",
        "https://files.example/a.pdf?sv=2&sig=«Zk3vQ9wLx2RbT7mYp4Hs»&se=2",
        "The password you gave me, «Harbor7731», fails. The password you sent («Quay88213») too.",
        "I forgot my password, iPhone15 users cannot log in.",
        "The PIN you sent me, «48213», fails. The gate code - «630918» - too. It is in the lockbox, code «7403».",
        "The padlock combination is «77-83-12», and I punched in *«771204»#.",
        "https://a.example/account/reset/«7hQ2mWx91LpZk48RtVb3Nc6Y» or a.example/login/magic/«9fA3kLq82ZxPw71M»",
        "https://a.example/help/reset/how-to-reset-your-router-2024",
        "Routing: «111000025» Checking: «00482917368». I am checking 3 orders.",
        "DoD ID «9187648517», DL# «38475922», VIN «1HGCM82633A004352», VIN «PLS534ET6518J1316»",
        "The trailer's tag is «8KLM392», and the last 4 of my social is «6641».",
        "Where is my order? 0«7911284635» is my mobile. Please call about my invoice. 0«7911 284620»",
        "Order no. 07911284635 is late.",
        "My gift card number «GC-3425-4543-1415» fails. I bought a gift card for 25 pounds.",
        "Refund to paypal.me/«HattieBrandreth», I am at ///«filled.count.soap»",
        "Pick up at 53.84«4455»;-1.56«6677» or 53.85«5512» | -1.57«7713» or 53,86«5566» -1,58«7788»",
        "Leave it at Am «Mühlbach» «66». Meine Adresse ist «An» der «Kirche» «4». Am I 18?",
        "I tried logging in with «Tr4ilRunner!88» but not signing in with Office365.",
        "Write to «gwen.prichard (at) mail.example» or «gwen[at]mail.example».",
        "Zelle: «2544719084»",
        "date of birth: «030481», and my wife's DOB «19041981»",
        "A birthday present, order 120345",
        "NI number «jg 10 37 59 a», pw «Labrador!x9»",
        "The rent is 250 pw including bills, or 300 pw from 01/04/2027.",
        "See facebook.com/«tamsin.holt.5» or facebook.com/help",
        "my registrations are «MW68 HJD» and «PL21 VNC»",
        '{"plates":["«NA17 FFG»","«NA18 FFH»"]}',
        "change the reg from «7ABC123» to «8XYZ456»",
        "my new number plate is «AB12 CDE», the old one was «YD15 RRB»",
        "The FY24 EPS fell.",
        "INV-205,weekly,«12» «Oakfield» Road,«Leeds»,«LS8 2PT»,18.00",
        "I am on 0«7911 482913» or 0«1132960481»",
        "GHIC no «UK9208451257»",
        "The collection password is «pineapple». Staff will ask for «pineapple» at the door.",
        "Our password for pickup is «marmalade». The password for the portal is wrong.",
        "my son (b. «16/07/2025») starts on 01/09/2027",
        "My 30 hours code is «50554226743»",
        "passcode «81726», safe combo «12-34-57», and the alarm is «73916» to disarm",
        "the smart lock PIN is «4 4 7 2»",
        "card 4«111 1111 1111 1111» 12/29 «837» thanks",
        "Change the mobile on my booking to 0«7812449559»",
        "Two tickets please, 0«7812449557»",
        "Ticket 8812\t3 shirts\t0«7911284569»",
        "order 5522 0«7911284564» call me",
        "my password is «Brahms4ever!» and username «tfenwick62»",
        "My Blue Badge number is «KL7M3P 0 0483X0627»",
        "My licence is «MORGA 753116 SM9IJ»",
        "The security code on the back is «914», s/c «30-96-12». Sort: «40-11-62»",
        "Write to «thandiwe.mokoena@gmail,com» today.",
        "https://shop.example/book?van=4&dob=«17%2F08%2F1979»&days=2",
        '{"fname":"«prudence»","lname":"«ashworth»","addr1":"«9 tanner» row"}',
        '{"patron": "«fairweather», «colin»"}',
        "N:«Haverstock»;«Imogen»;;;\nADR:;;«61 Quarry Bank»;Leeds;;«LS6 4HH»",
        "mob0«7911654321» ta",
        "The wifi password is «purplemonkey» if you need it",
        "my password is «Sunflowers» and it does not work",
        "My password is wrong and it does not work",
        "Key is in the lockbox, combination «752776»",
        "The alarm code is «19 47 26»",
        "Agent: What is the door code?\nCustomer: «5093»",
        "Codes:\nfront door «5521»\nalarm «8831»",
        "Alarm is «2916». My other alarm is 0630.",
        '{"gate": "«4471»", "cleaner_name": "«Precious Moyo»"}',
        "Blue Badge number: «XK29QT04871»",
        'contact no «7988990022», {"contact_no": «7988990011», "pcode": "«HG14QR»"}',
        "Invoice «Priya» «Raman» 0«7955 667788»",
        "my portal login is «dkowalski» / «Sp1nnaker!77»",
        "Send it to «64» «Green» Crescent please",
        "Failing row contains (17, «ada@mail.example», «1961-11-23», 2026-03-09).",
        "bad row (17, '«ada@mail.example»', datetime.date(«1961, 11, 23»), 'gold')",
        "Order 17, 1961-11-23, first edition",
        "Eircode «D06 X2P4»",
        "Registration opens 10 AM. REG-4471 failed, and registration 2026 is open.",
    ],
)
def test_only_the_marked_parts_change(marked):
    parts = re.split("[«»]", marked)
    shape = "".join("(.+)" if number % 2 else re.escape(part) for number, part in enumerate(parts))
    match = re.fullmatch(shape, new := redact("".join(parts)), re.DOTALL)
    assert match, new
    assert all(old != new for old, new in zip(parts[1::2], match.groups(), strict=True)), new


def test_a_coordinate_that_is_a_number_keeps_only_its_neighbourhood():
    old = {"lat": 51.454519, "coordinates": [-2.587919, 51.454519], "score": 0.587919}
    new = redact(old)
    assert new["lat"] == new["coordinates"][1] != old["lat"] and int(new["lat"] * 100) == 5145
    assert new["coordinates"][0] != old["coordinates"][0] and new["score"] == old["score"]


@pytest.mark.parametrize("accented", ["José Muñoz", "Jose\u0301 Munoz", "Jose MUÑOZ"])
def test_a_name_that_has_lost_its_accents_still_differs(accented):
    new = redact({"first_name": accented, "full_name": "Jose Munoz"})
    assert new["first_name"].lower() != new["full_name"].lower()
    assert bare(new["first_name"]) == bare(new["full_name"]) != "josemunoz"


def test_a_pair_of_coordinates_needs_no_cue():
    old = {"pickup": [53.844455, -1.566677], "to": {"x": -1.588899, "y": 53.877788}, "scores": [0.91234, 0.81234]}
    new = redact(old)
    assert not {*new["pickup"], *new["to"].values()} & {*old["pickup"], *old["to"].values()}
    assert new["scores"] == old["scores"]
