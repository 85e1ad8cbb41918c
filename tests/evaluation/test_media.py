"""Images and PDFs as inputs, from the dataset's folder to the target, the judge, the store and the report."""

import base64
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest
from helpers.model_server import Answer, ModelServer
from sqlalchemy import delete, select

from eval_assets.cases import read_cases
from eval_assets.config import load_project
from eval_assets.errors import BadInput
from eval_assets.model.media import Media
from eval_assets.reports.html import page_of
from eval_assets.reports.stored import stored_report
from eval_assets.steps.erasing import erase_person
from eval_assets.store import datasets, media, tables
from eval_assets.support.limits import MAX_CELL_BYTES

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\n%%EOF\n"
PNG_64, PDF_64 = (base64.b64encode(each).decode() for each in (PNG, PDF))
PNG_URL, PDF_URL = f"data:image/png;base64,{PNG_64}", f"data:application/pdf;base64,{PDF_64}"
PDF_NAME = Media.of(PDF).file_name
MATCH = {"read": {"graders": [{"type": "match"}], "gate": {"min": 0.5}}}
PARTS = {
    "chat": [
        {"type": "image_url", "image_url": {"url": PNG_URL}},
        {"type": "file", "file": {"filename": PDF_NAME, "file_data": PDF_URL}},
    ],
    "responses": [
        {"type": "input_image", "image_url": PNG_URL, "detail": "auto"},
        {"type": "input_file", "filename": PDF_NAME, "file_data": PDF_URL},
    ],
    "messages": [
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG_64}},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": PDF_64}},
    ],
}


@pytest.fixture(autouse=True)
def files(project):
    for name, content in {"red.png": PNG, "Copy.JPG": PNG, "bill.pdf": PDF}.items():
        (project.root / name).write_bytes(content)
    rows = [
        f"{id},What colour is the {id} picture here?,{file},red" for id, file in (("a", "red.png"), ("b", "Copy.JPG"))
    ]
    project.write("cases.csv", "\n".join(["id,input.ask,input_file.file,expected", *rows, "c,And this?,bill.pdf,red"]))


def store_of(project):
    return load_project(project.config).store


def files_sent(server):
    """The distinct parts that are no text, in the last message of each request."""
    last = (request.body.get("messages", request.body.get("input"))[-1] for request in server.requests)
    parts = (part for each in last if isinstance(each["content"], list) for part in each["content"])
    return {json.dumps(part, sort_keys=True) for part in parts if "text" not in part}


@pytest.mark.parametrize("api", ["chat", "responses", pytest.param("messages", marks=pytest.mark.slow)])
def test_a_chat_target_and_the_judge_get_the_files(project, api):
    with ModelServer("red") as model, ModelServer({"reasoning": "It is.", "verdict": "correct"}) as judge:
        spec = {"provider": "anthropic"} if api == "messages" else {"api": api}
        project.configure(
            target={"chat": model.spec(**spec, prompt="{{ input.file }} {{ input.ask }}")},
            judge=judge.spec(**spec, model="judge-model"),
            skills=MATCH | {"judged": {"graders": [{"type": "judge", "rubric": "It names the colour."}]}},
        )
        project.evaluate()
    assert files_sent(model) == files_sent(judge) == {json.dumps(part, sort_keys=True) for part in PARTS[api]}
    assert not any(b"red.png" in each.raw or b"[image/" in each.raw for each in model.requests + judge.requests)


def test_a_python_target_gets_a_copy_and_the_store_keeps_each_file_once(project):
    source = """
    def handle(input):
        print(input["file"], file=open(__file__.replace("agent.py", "calls.log"), "a"))
        content = input["file"].read_bytes()
        input["file"].write_bytes(b"")
        return "red" if content[1:4] in (b"PNG", b"PDF") else "nothing"
    """
    project.write("agent.py", source)
    project.configure(skills=MATCH)
    card = project.evaluate()
    assert card.verdict == "pass"
    assert sorted(Path(path).suffix for path in project.calls()) == [".pdf", ".png", ".png"]
    assert not any(Path(path).exists() for path in project.calls())

    store = store_of(project)
    media.remove_unused(store, datetime.now(UTC))
    assert {row.content for row in store.rows(select(tables.media))} == {PNG, PDF}
    store.execute(delete(tables.cases).filter_by(case_id="c"))
    datasets.load.cache_clear()
    media.remove_unused(store, datetime.now(UTC))
    assert [row.content for row in store.rows(select(tables.media))] == [PNG]


def test_variants_leave_a_file_alone(project):
    project.configure(
        skills=MATCH,
        tiers={"prime": {"dataset": "cases.csv", "variants": {"robustness": True, "fields": ["ask", "file"]}}},
    )
    project.write("agent.py", "def handle(input): return 'red' if input['file'].is_file() else ''")
    results = stored_report(store_of(project), project.evaluate().eval_run_id).results
    assert any(case.variant for case in results.cases)
    assert {trial.output for trial in results.trials} == {"red"}


def test_erase_removes_a_file_with_its_last_case(project):
    project.write("cases.csv", "input.ask,input_file.file,expected\nada@example.com,bill.pdf,red\nBob,red.png,red")
    project.write("agent.py", "def handle(input): return 'red'")
    project.configure(skills=MATCH)
    project.evaluate()
    erase_person(load_project(project.config), ["ada@example.com"], dry_run=False)
    assert [row.content for row in store_of(project).rows(select(tables.media))] == [PNG]


def test_an_http_target_gets_data_urls(project):
    with ModelServer(Answer(body={"output": "red"})) as service:
        project.configure(target={"http": service.url}, skills=MATCH)
        project.evaluate()
    assert {request.body["input"]["file"] for request in service.requests} == {PNG_URL, PDF_URL}


def test_a_file_that_the_provider_refuses_is_not_the_targets_fault(project):
    def script(request):
        refusal = Answer(status=400, body={"error": {"message": "image exceeds 5 MB maximum"}})
        return refusal if b"image_url" in request.raw else "red"

    with ModelServer(script) as model:
        project.configure(target={"chat": model.spec()}, skills=MATCH)
        card = project.evaluate()
    trials = {trial.case_id: trial for trial in stored_report(store_of(project), card.eval_run_id).results.trials}
    assert (card.verdict, trials["a"].status, trials["c"].status) == ("inconclusive", "unreached", "completed")
    assert "image exceeds 5 MB" in trials["a"].error


def test_a_system_prompt_cannot_hold_a_file(project):
    with ModelServer() as model:
        project.configure(target={"chat": model.spec(system="{{ input.file }}")}, skills=MATCH)
        with pytest.raises(BadInput, match="a system prompt cannot hold an image"):
            project.evaluate()


@pytest.mark.parametrize(
    ("content", "message"),
    [(PNG + bytes(MAX_CELL_BYTES), "is larger than 16 MB"), (b"II*\0\xff", "as a PNG, JPEG, GIF, WebP or PDF")],
    ids=["too large", "a TIFF"],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_row(project, content, message):
    (project.root / "Copy.JPG").write_bytes(content)
    with pytest.raises(BadInput, match=rf"line 3.*'Copy.JPG'.*{message}"):
        read_cases(project.root / "cases.csv")


@pytest.fixture
def html(project):
    project.write("agent.py", "def handle(input): return 'blue'")
    project.configure(skills=MATCH)
    return page_of(stored_report(store_of(project), project.evaluate().eval_run_id))


@pytest.mark.slow
def test_the_report_shows_each_image_and_holds_it_once(html, request, tmp_path):
    assert html.count(PNG_64) == 1
    (tmp_path / "report.html").write_text(html)
    page = request.getfixturevalue("browser").new_page()  # after the run, since it starts an event loop of its own
    for case in "ab":
        page.goto(f"{(tmp_path / 'report.html').as_uri()}#cases?case={case}")
        assert page.locator(".case[open] img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 1
    page.goto(f"{(tmp_path / 'report.html').as_uri()}#cases?case=c")
    with page.expect_download() as download:
        page.get_by_text("Save the input's PDF").click()
    assert Path(download.value.path()).read_bytes() == PDF
    page.close()


@pytest.mark.parametrize("content", ["", "version https://git-lfs.github.com/spec/v1\n", "<html>Not found</html>"])
def test_a_text_in_place_of_an_image_is_refused(project, content):
    (project.root / "lost.PNG").write_text(content)
    (project.root / "lost.csv").write_text("input_file,expected\nlost.PNG,red\n")
    with pytest.raises(BadInput, match="holds no image or PDF"):
        read_cases(project.root / "lost.csv")
