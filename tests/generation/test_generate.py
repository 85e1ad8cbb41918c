"""`generate`, and the review of what it drafts."""

import csv
import re

import pytest
from helpers.model_server import ModelServer

from eval_assets.cases import read_cases
from eval_assets.generation.drafting import SeenQuestions, bears_out, plan
from eval_assets.generation.masking import without_secrets
from eval_assets.generation.passages import read_documents

TOPICS = {"refunds": 14, "returns": 30, "repairs": 60, "deliveries": 3}


def writer(request):
    """Invents a quote on repairs, and asks on returns an `unanswerable` question that another passage answers."""
    if "<question>" in request.prompt:
        question = request.prompt.partition("<question>")[2]
        return {"reasoning": "Looked.", "answered": "deliveries" in question and "# deliveries" in request.prompt}
    topic = re.search(r"# (\w+)", request.prompt)[1]
    if "must admit" in request.body["messages"][0]["content"]:
        return {"cases": [{"question": "How long do deliveries last?" if topic == "returns" else "Who is the boss?"}]}
    quote = "are free" if topic == "repairs" else f"{topic} take\n{TOPICS[topic]} days"
    return {"cases": [{"question": f"How long do {topic} take?", "answer": f"{TOPICS[topic]} days", "quote": quote}]}


@pytest.fixture
def server(project):
    more = "This holds for every customer of the shop, wherever they live and however they paid."
    project.write(
        "docs/a.md", "".join(f"# {name}\n\nAll {name} take {n} days. {more}\n\n" for name, n in TOPICS.items())
    )
    project.write("docs/.secret.md", f"# secrets\n\n{more}")
    project.write("docs/scan.pdf", "")
    with ModelServer(writer) as server:
        project.configure(judge=server.spec())
        yield server


def generate(project, *more):
    return project.cli("generate", "docs", "--cases", 8, "--unanswerable", 0.5, *more)


def test_drafts_are_grounded_distinct_and_marked(project, server):
    planned = generate(project, "--dry-run")
    assert "up to 12 calls" in planned.out and "scan.pdf" in planned.out
    assert not server.requests
    done = generate(project)
    assert done.code == 0, done.text
    cases = {case.input: case for case in read_cases(project.root / "datasets/generated.jsonl")}
    kept = [f"How long do {topic} take?" for topic in ("deliveries", "refunds", "returns")]
    assert sorted(cases) == [*kept, "Who is the boss?"]
    returns = cases[kept[2]]
    assert (returns.expected["answer"], returns.tags) == ("30 days", ("answerable", "model-labelled"))
    assert "returns take 30 days" in returns.expected["passage"] and returns.source.endswith("docs/a.md line 5")
    assert "Dropped 2 that repeated" in done.out and len(server.requests) == 12
    assert "Added 0 cases" in generate(project).out and len(server.requests) == 12


def test_a_limit_keeps_what_was_drafted_and_the_next_try_goes_on(project, server):
    project.configure(judge=server.spec(), limits={"max_calls": 7, "concurrency": 1})
    assert generate(project).code == 3 and len(server.requests) == 7
    assert read_cases(project.root / "datasets/generated.jsonl")
    assert generate(project).code == 0 and len(server.requests) == 12
    assert len(read_cases(project.root / "datasets/generated.jsonl")) == 4


def test_nothing_is_paid_for_that_cannot_be_kept(project, server):
    assert generate(project, "--out", "cases.xlsx").code == 2 and not server.requests
    server.script = "Sure! Here are some questions."
    failed = generate(project)
    assert failed.code == 3 and "8 cases could not be drafted" in failed.err


def test_only_cases_that_reviewers_agree_on_are_accepted(project):
    draft = project.write("draft.csv", "id,input,expected\n" + "".join(f"d{n},it {n},it\n" for n in range(4)))
    before = draft.read_text()
    for name, said in {"ana": {"it 0": "yes", "it 1": "yes", "it 2": "no"}, "bo": {"it 1": "no"}}.items():
        assert project.cli("labels", "export", f"{name}.csv", "--dataset", draft, "--as", name).code == 0
        with (project.root / f"{name}.csv").open(encoding="utf-8-sig") as file:
            lines = [f"{row['item']},{said.get(row['input'], '')}\n" for row in csv.DictReader(file)]
        assert len(lines) == 4
        project.write("filled.csv", "item,label\n" + "".join(lines))
        assert project.cli("labels", "import", "filled.csv", "--as", name).code == 0
    accepted = project.cli("labels", "accept", draft).out
    assert all(part in accepted for part in ("wrong: 1 (d2)", "Disputed: 1 (d1)", "Not reviewed: 1 (d3)"))
    assert [(case.id, case.tags) for case in read_cases(project.root / "cases.csv")[10:]] == [("d0", ("reviewed",))]
    assert draft.read_text() == before
    assert "Reviewed cases" in project.cli("labels", "status").out
    draft.write_text(before.replace("it 0,it", "it 0,ops"))
    assert "Found right: 0" in project.cli("labels", "accept", draft).out


@pytest.mark.parametrize(
    ("first", "second", "is_new"),
    [
        ("How do I reset my password?", "how can I reset the password", False),
        ("What does plan 1 cost?", "What does plan 2 cost?", True),
        ("Can I change euros into dollars?", "Can I change dollars into euros?", True),
    ],
)
def test_what_counts_as_a_repeat(first, second, is_new):
    assert SeenQuestions([first]).add(second) == is_new


def test_passages_lose_no_text_and_every_file_gets_its_turn(tmp_path):
    long = "\n".join(f"Sentence number {n} is about nothing at all." for n in range(300))
    (tmp_path / "long.txt").write_text(long)
    (tmp_path / "short.md").write_text("The shop opens at nine on every day of the week but Sunday.")
    passages = read_documents([tmp_path]).passages
    assert " ".join(each.text for each in passages[:-1]).split() == long.split()
    assert max(len(each.text) for each in passages) <= 1500
    assert len({request.passage.file for request in plan(passages, 2, 0)}) == 2


@pytest.mark.parametrize(
    ("quote", "answer", "kept"),
    [
        *[("a", "Bitcoin", False), ("a", "30 days", False), ("return a bicycle", "Only with Bitcoin", False)],
        *[("within 30 days", "60 days", False), ("Shipping is free", "30 days", False), ("is free", "Yes", False)],
        *[("within 30 days", "Yes, within 30 days.", True), ("You can return a bicycle", "Yes.", True)],
    ],
)
def test_a_quote_must_bear_out_the_answer(quote, answer, kept):
    passage = "You can return a bicycle within 30 days. Shipping is free."
    assert bears_out(quote, "Can I return my bicycle?", answer, passage) == kept


@pytest.mark.parametrize(
    "line",
    [
        "The key is sk-proj-{}.",
        "Connect to postgres://shop:{}@db/orders.",
        "export SHOP_API_KEY={}",
        "Send `Authorization: Bearer {}`.",
        "**Password:** {}",
        "- **API key**: `{}`",
        "| Access token     | {} |",
        "token: {0}\n\nPaste {0} into the form.",
        "-----BEGIN PRIVATE KEY-----\n" + "{0}\n" * 200 + "-----END PRIVATE KEY-----",
    ],
    ids=lambda line: line[:20],
)
def test_a_secret_in_a_document_is_masked_and_its_lines_keep_their_numbers(tmp_path, line):
    prose = "The shop opens at nine on every day of the week but Sunday, and it closes at six in the evening."
    before = f"{prose}\n\n{line.format('Zq7Lm2Xw9Rt4Kp8Vn3Bd')}\n\n{prose}\n\n"
    (tmp_path / "a.md").write_text(f"{before}# Hours\n\n{prose}")
    passages = read_documents([tmp_path]).passages
    text = " ".join(each.text for each in passages)
    assert "Zq7" not in text and "3Bd" not in text and "[secret]" in text
    assert passages[-1].line == before.count("\n") + 1


@pytest.mark.parametrize(
    ("line", "secret"),
    [
        ("DB_PASS={}", "Env5ecret123"),
        ("DB_PASS={}", "swordfish"),
        ("AccountName=x;AccountKey={};", "Zq7L/m2+w" * 9 + "Rt4Kp=="),
        ("<password>{}</password>", "Xm1Passw0rd7"),
        ("mysql -u root -p{} shop", "My5qlR00tPw"),
        ("| Tool | User | Password |\n|---|---|---|\n| Grafana | admin | {} |", "Gr4fana!Tabl3"),
        ("Paste {} into the form.", "9f86d081884c7d659a2feaa0c55ad015"),
        ("Log in as admin, with {}.", "hunter2"),
        ("## Logins\n\nadmin, {}", "hunter2"),
        ("Rota app\nluigi / {}", "Polent4x66"),
        ("```\n# the password\n\nconnect(admin, '{}')\n```", "hunter2"),
        ("<b>Password:</b>&nbsp;{}<br>", "Blue&amp;Otter7"),
    ],
    ids=lambda text: text[:20],
)
def test_only_the_secret_is_masked(line, secret):
    assert without_secrets(line.format(secret)) == line.format("[secret]")


def test_models_paths_and_limits_are_not_masked():
    text = "The XR2000 is in docs/v2/getting-started/install.\n\nA key has a 30-day life. Set MAX_TOKENS=4096."
    assert without_secrets(text) == text


@pytest.mark.parametrize("fence", ["|===", "----"])
def test_a_password_is_masked_anywhere_in_an_asciidoc_block_that_mentions_one(fence):
    block = f".Passwords\n{fence}\n|Host |Value\n\n|db\n|Purp1eOwl8\n{fence}\n\nThe pump is a Model42x."
    assert without_secrets(block) == block.replace("Purp1eOwl8", "[secret]")


@pytest.mark.parametrize(
    "layout",
    [
        "Passwords:\n\n- jira: {}\n\n- wiki: {}",
        "# Logins\n\nJira has {}\n\nWiki has {}",
        "PASSWORDS\n\nTill: {}\nOffice: {}",
        "**Passwords**\n\nTill: {}\n\nOffice: {}",
    ],
)
def test_every_password_of_a_list_or_a_section_is_masked(layout):
    text = layout + "\n\n# Pumps\n\nThe pump is a Model42x."
    assert without_secrets(text.format("Y3llowCat18", "Purp1eDog29")) == text.format("[secret]", "[secret]")


@pytest.mark.parametrize(
    "layout",
    [
        "## Logins\n\n### Deliveroo\n\nluigi@example.com / {0}\n\n### Till\nluigi / {0}1\n\n## Pumps",
        "## Logins\n\n```\n# the till\n```\n\nluigi / {0}\n\nluigi / {0}1\n\n# Pumps",
        "Logins\n======\n\nWine\n----\n\nluigi, {0}\n\nTill\n~~~~\n\nluigi, {0}1\n\nPumps\n=====",
        "======\nLogins\n======\n\nWine\n====\n\nluigi, {0}\n\nluigi, {0}1\n\n=====\nPumps\n=====",
        "= Book\n\n== Passwords\n\n=== Rota\n\nluigi / {0}\n\nluigi / {0}1\n\n== Pumps",
        "The password for the portal is below.\n\nFor the manager it is {0}\n\nAsk for the password.\n\n{0}1",
        "Type {0}$44 at the till.\n\nType {0}!55 at the bar.",
    ],
    ids=lambda layout: layout[:20],
)
def test_a_password_is_masked_far_from_its_mention(layout):
    masked = without_secrets(layout.format("Pest0Verde") + "\n\nThe pump is a Model42x.")
    assert "Pest0" not in masked and masked.count("[secret]") == 2 and "Model42x" in masked


def test_a_document_about_passwords_stays_as_it_is(tmp_path):
    text = "**Password:** must have 12 characters. Your `token` is valid for 30 days.\n| Password | Ask a@shop.com |"
    (tmp_path / "a.md").write_text(text)
    assert [each.text for each in read_documents([tmp_path]).passages] == [text]


def test_no_secret_reaches_the_model_or_the_dataset(project, server, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "plain-words-from-a-variable")
    document = project.root / "docs/a.md"
    secrets = "Sign with plain-words-from-a-variable. The password is Kestrel#909."
    document.write_text(document.read_text().replace("paid.", f"paid. {secrets}"))
    assert generate(project).code == 0
    written = (project.root / "datasets/generated.jsonl").read_text()
    for text in (written, *(str(request.body) for request in server.requests)):
        assert "Sign with [secret]" in text and "plain-words" not in text and "Kestrel" not in text

    server.script = {"cases": [{"question": "What do I sign with?", "answer": "[secret]", "quote": "with [secret]"}]}
    assert "Dropped 4 that asked about a secret" in generate(project, "--unanswerable", 0).out


@pytest.mark.parametrize(("name", "is_masked"), [("passwords.txt", True), ("door-pins.md", True), ("pumps.txt", False)])
def test_a_files_name_says_what_it_is_about(tmp_path, name, is_masked):
    (tmp_path / name).write_text("The dispensing cabinet in the back room takes Pest0Verde until the end of March.")
    (passage,) = read_documents([tmp_path]).passages
    assert ("Pest0Verde" not in passage.text) == is_masked
