"""`erase`, and the retention period."""

import json
import re
import shutil
from datetime import date

import pytest

from eval_assets.errors import BadInput
from eval_assets.production import traffic

PRIYA = "p.raman@realmail.test"


def figures(shop, run):
    card = shop.project.card(run)
    return card["verdict"], card["gates"], [(each["score"], each["passed"]) for each in card["skills"].values()]


def traces_of(row):
    """What is stored of the person in this line of trials.jsonl: pseudonyms, and what they wrote."""
    name = row["expected"]["name"]
    return [name, name.lower(), row["input"].split("<")[1].split(">")[0], "wobbling wardrobe"]


@pytest.mark.slow
@pytest.mark.parametrize(("value", "redact"), [(PRIYA.upper(), True), ("c-1001", True), (PRIYA, False)])
def test_nothing_of_the_person_is_left_in_any_byte(shop, tmp_path, value, redact):
    shadow = {"candidate": {"python": "agent:handle"}}
    shop.configure(production={"redact": redact}, reports=(tmp_path / "bucket").as_uri(), shadow=shadow)
    shop.judge.script = lambda request: {
        "reasoning": re.search("collect the .*? from", request.prompt)[0],
        "verdict": "correct",
    }
    theirs = traces_of(shop.lines(shop.night("first"))["row-m0"])
    shop.night("second", out="elsewhere")
    assert shop.cli("show", "first", "--out", tmp_path / "shown").code == 0
    shadowed = shop.cli("shadow", "--date", "2026-03-10")
    assert shop.stored("SELECT 1 FROM eval_daily_reports"), shadowed.text
    assert shop.cli("labels", "export", tmp_path / "queue.csv").code == 0
    (tmp_path / "queue.csv").unlink()
    shop.sql("DELETE FROM mails WHERE id = 'm0'")  # as the team will have done first
    before, found = [figures(shop, run) for run in ("first", "second")], shop.files_with(theirs)
    assert {name for name, _ in found} >= {"report.html", "trials.jsonl", "scorecard.json"}

    assert shop.stored("SELECT 1 FROM eval_cache WHERE document LIKE '%wobbling%'")

    dry = shop.cli("erase", value, "--dry-run")
    assert "Would erase" in dry.out and "cases: 1" in dry.out and shop.files_with(theirs) == found

    done = shop.cli("erase", value)
    assert done.code == 0, done.text
    assert shop.files_with([*theirs, *shop.real_values(shop.customers[:1])]) == []
    assert [
        each for each in ("cases: 1", "labels: 1", "daily reports: 1", "elsewhere", "bucket") if each not in done.out
    ] == [], done.out
    assert [figures(shop, run) for run in ("first", "second")] == before
    assert ("trials.jsonl", "scratched skillet") in shop.files_with(["scratched skillet"])
    assert shop.cli("show", "first", "--case", "row-m0").code == 0
    assert len(json.loads(shop.cli("shadow", "--stored", "--json").out)["rows"]) == 4


@pytest.mark.slow
def test_an_erased_person_stays_out_and_their_run_is_not_scored_again(shop):
    shop.night("first")
    shop.cli("erase", "c-1001")
    shop.add("again", "It is me again", user="C-1001")
    shop.add("relative", "I write for customer c-1001.")
    for day in (date(2026, 3, 10), date(2026, 3, 11)):
        card = shop.night(day=day)
        assert (card.verdict, set(shop.lines(card))) == ("pass", {"row-m1", "row-m2", "row-m3"})
    with pytest.raises(BadInput, match="erased"):
        shop.night(regrade="first")
    assert shop.cli("promote", "--trace", "m0").code == 2


@pytest.mark.slow
def test_a_row_that_only_gives_an_erased_name_or_number_stays_out(shop):
    shop.add("by-name", "I write for my neighbour NASREEN  Chowdhury, whose tap leaks.")
    shop.add("by-phone", "My neighbour's tap leaks. Ring her on 07448-133187.")
    shop.add("by-other-spelling", "Her tap leaks. I rang +44 7448 133 187 3 times.")
    shop.add("namesake", "I write for my neighbour Nasreen Akhtar, whose tap leaks.")
    assert shop.cli("erase", "Nasreen Chowdhury", "07448 133187").code == 0
    assert {each for each in shop.lines(shop.night()) if "row-m" not in each} == {"row-namesake"}


@pytest.mark.slow
@pytest.mark.parametrize("value", ["Priya R. <p.raman@realmail.test>", "mailto:p.raman@realmail.test", "c-1001,"])
def test_a_pasted_value_finds_the_person(shop, value):
    theirs = traces_of(shop.lines(shop.night())["row-m0"])
    assert shop.cli("erase", value).code == 0
    assert shop.files_with(theirs) == []


@pytest.mark.slow
def test_a_name_without_a_latin_letter_can_be_erased(shop):
    shop.add("greek", "I write for Ελένη Παππά, whose tap leaks.")
    shop.night()
    assert shop.cli("erase", "Ελένη Παππά").code == 0
    assert "row-greek" not in shop.lines(shop.night(day=date(2026, 3, 11)))


def test_a_list_of_ids_in_one_value_is_refused(project):
    refused = project.cli("erase", "c-1001,c-1002")
    assert (refused.code, "its own argument" in refused.err) == (2, True)


def test_a_person_who_is_erased_while_a_night_samples_is_not_stored(shop, monkeypatch):
    sample, erasures = traffic.sample, [lambda: shop.cli("erase", "c-1001")]

    def sample_then_erase(*arguments, **options):
        drawn = sample(*arguments, **options)
        if erasures:
            assert erasures.pop()().code == 0
        return drawn

    monkeypatch.setattr(traffic, "sample", sample_then_erase)
    assert set(shop.lines(shop.night())) == {"row-m1", "row-m2", "row-m3"}
    assert shop.files_with(["wobbling wardrobe"]) == []


@pytest.mark.slow
def test_rows_stored_without_links_are_found_through_production(shop):
    theirs = traces_of(shop.lines(shop.night())["row-m0"])
    shop.stored("DELETE FROM eval_people")
    shop.stored("DELETE FROM eval_report_folders")
    shop.cli("erase", "c-1001")
    assert shop.files_with(theirs) == []


@pytest.mark.slow
def test_a_promoted_row_is_listed_and_its_file_still_runs(shop):
    row = shop.lines(shop.night())["row-m0"]
    shop.project.write("prime.jsonl", json.dumps({"input": row["input"], "expected": row["expected"]}) + "\n")
    shop.project.write("agent.py", f"def handle(input): return {{'name': {row['expected']['name']!r}, 'reply': input}}")
    shop.configure(tiers={"prime": {"dataset": "prime.jsonl"}})
    shop.project.evaluate(job_id="before")
    assert "prime.jsonl line 1: delete this row" in shop.cli("erase", "c-1001").out
    assert {name for name, _ in shop.files_with(["wobbling wardrobe"])} == {"prime.jsonl"}
    assert "wobbling" in next(iter(shop.lines(shop.project.evaluate()).values()))["input"]


@pytest.mark.slow
def test_every_project_in_the_store_is_reached_and_only_the_person(shop, monkeypatch):
    shop.configure(name="${TEAM:-one}")  # a name that is edited in place would be a rename
    theirs = traces_of(shop.lines(shop.night())["row-m0"])
    shop.night(out="of_one")
    shop.sql("UPDATE mails SET customer = 'c-10012', body = 'The rattling radio came.', name = 'Anna' WHERE id = 'm0'")
    monkeypatch.setenv("TEAM", "two")
    other = shop.night()
    assert shop.cli("erase", "c-1001").code == 0
    assert shop.files_with(theirs) == []
    assert shop.lines(other)["row-m0"]["input"] == "The rattling radio came."


@pytest.mark.slow
def test_the_reports_of_a_pruned_run_are_deleted_and_a_missing_folder_is_listed(shop):
    theirs = traces_of(shop.lines(shop.night())["row-m0"])
    shop.night("pruned", out="kept")
    shop.night("moved", out="moved")
    shutil.rmtree(shop.root / "moved")
    for table in ("eval_runs", "eval_trials", "eval_grades"):
        shop.stored(f"DELETE FROM {table} WHERE eval_run_id = 'pruned'")
    out = shop.cli("erase", PRIYA).out
    assert shop.files_with(theirs) == [] and "Reports deleted" in out and "moved: moved, deleted or on another" in out


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_is_finished_by_the_next_erase(shop):
    theirs = traces_of(shop.lines(shop.night())["row-m0"])
    shop.night(out="stuck")
    card = shop.root / "stuck/scorecard.json"
    whole = card.read_text()
    card.write_text(whole[:20])
    assert shop.cli("erase", PRIYA).code == 3
    card.write_text(whole)
    assert shop.cli("erase", PRIYA).code == 0 and shop.files_with(theirs) == []


@pytest.mark.slow
@pytest.mark.parametrize("value", ["raman@realmail.test", "c-100", "49", "%"])
def test_part_of_an_identifier_erases_nobody(shop, value):
    shop.configure(production={"redact": False})
    shop.night()
    result = shop.cli("erase", value)
    assert "Nothing was found" in result.out or (value, result.code) == ("%", 2)


@pytest.mark.slow
def test_a_numeric_user_id_is_not_another_persons_row_or_order(shop):
    shop.add("10234", "Where is order 10234?", user="77")
    shop.add("own", "My kettle is late.", user="10234")
    shop.night("first")
    assert "cases: 1" in shop.cli("erase", "10234").out and shop.files_with(["kettle"]) == []
    assert shop.lines(shop.night(day=date(2026, 3, 11)))["row-10234"]["input"] == "Where is order 10234?"


@pytest.mark.slow
@pytest.mark.parametrize("value", ["+44 20 8366 1170", "+442083661170", "0044 (20) 83661170", "14 Larkspur Lane"])
def test_a_phone_number_or_an_address_is_found_by_its_pseudonym(shop, value):
    reply = shop.lines(shop.night())["row-m0"]["output"]["reply"]
    out = shop.cli("erase", value).out
    assert "trials: 5\n" in out and "erase their user id or e-mail address" in out
    assert shop.files_with([reply]) == []


@pytest.mark.slow
def test_a_person_who_is_a_tenant(shop):
    shop.sql("UPDATE mails SET nickname = iif(id = 'm0', 'Dr Anna Berg', 'north')")
    columns = {"id": "id", "time": "time", "input": "body", "output": "reply", "expected.name": "name"}
    shop.configure(production={"columns": columns | {"tenant": "nickname"}})
    pseudonym = shop.lines(shop.night())["row-m0"]["tenant"]
    assert "Dagster's history, which names them as a tenant" in shop.cli("erase", "Dr Anna Berg").out
    assert "row-m0" not in shop.lines(shop.night(day=date(2026, 3, 11)))
    assert shop.files_with([pseudonym]) == []


@pytest.mark.slow
def test_reports_that_quote_an_erased_run_are_rewritten_and_comparisons_deleted(shop):
    """Only the first run says what was looked up about Priya. The second quotes that as the output from before."""
    shop.sql("DELETE FROM mails WHERE id = 'm0'")
    aside = "' The zany zither is for p.raman@realmail.test.'"
    shop.project.write("agent.py", f"def handle(input): return {{'name': 'x', 'reply': 'Sorry.' + {aside}}}")
    shop.configure(skills={"sorry": {"graders": [{"type": "regex", "pattern": "Sorry"}], "gate": {"min": 0.5}}})
    shop.night("first")
    shop.project.write("agent.py", "def handle(input): return {'name': 'x', 'reply': 'No.'}")
    shop.night("second", baseline="first")
    shop.cli("compare", "first", "second")
    second = shop.root / ".evals/runs/second"
    assert all("zither" in (second / name).read_text() for name in ("report.html", "compare.html"))

    done = shop.cli("erase", PRIYA)
    assert done.code == 0 and "whose scores and verdicts stay: first\n" in done.out
    assert shop.files_with(["zither"]) == []
    assert "No." in (second / "report.html").read_text() and not (second / "compare.html").exists()


@pytest.mark.slow
def test_text_expires_and_scores_stay(shop):
    shop.night("old")
    before = figures(shop, "old")
    for table in ("eval_datasets", "eval_cache"):
        shop.stored(f"UPDATE {table} SET created = datetime('now', '-100 days')")
    shop.sql("UPDATE mails SET body = 'Where is ORD-8801?'")
    shop.night(day=date(2026, 3, 11))
    assert shop.files_with(["wobbling"])  # the default period counts from when the store first met it

    shop.stored("UPDATE eval_settings SET value = '2020-01-01T00:00:00+00:00' WHERE name = 'retention_since'")
    assert "cases: 8" in shop.cli("prune", "--older-than", "365", "--dry-run").out and shop.files_with(["scratched"])
    shop.night(day=date(2026, 3, 12))
    assert shop.files_with(["The wobbling wardrobe came"]) == []
    assert not shop.stored("SELECT 1 FROM eval_trials WHERE eval_run_id = 'old' AND document LIKE '%wobbling%'")
    assert "wobbling" not in (shop.root / ".evals/runs/old/report.html").read_text()
    shop.configure(tiers={"prime": {"dataset": "prime.jsonl"}, "nightly": {"from_production": {"size": 20}}})
    assert "has expired" in shop.cli("promote", "row-m0", "--run", "old").text
    assert figures(shop, "old") == before
    assert [row["input"] for row in shop.lines(shop.night()).values()] == ["Where is ORD-8801?"]


@pytest.mark.slow
def test_postgres(shop, monkeypatch, postgres_url):
    monkeypatch.setenv("EVALS_DATABASE_URL", postgres_url)
    theirs = traces_of(shop.lines(shop.night("first"))["row-m0"])
    assert shop.cli("erase", PRIYA).code == shop.cli("show", "first", "--out", shop.root / "shown").code == 0
    assert shop.files_with(theirs) == []
