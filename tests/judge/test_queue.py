"""`label`, on a real pseudo-terminal."""

import os
import pty
import select
import termios
from contextlib import contextmanager

import pytest
from helpers.production import add_rows, use_production
from helpers.project import wait_for

from eval_assets.judge import label_store


@contextmanager
def terminal(project, *arguments):
    """Gives a function that sends keys and returns what is drawn, up to a text that it waits for."""
    ours, theirs = pty.openpty()
    process = project.start("label", *arguments, stdin=theirs, stdout=theirs)

    def press(keys, until="[q] quit"):
        if keys:
            wait_for(lambda: not termios.tcgetattr(theirs)[3] & termios.ICANON)  # earlier keys are discarded
            os.write(ours, keys.encode())
        drawn = b""
        while until.encode() not in drawn:
            assert select.select([ours], [], [], 120)[0], drawn
            drawn += os.read(ours, 65536)
        return drawn.decode(errors="replace")

    try:
        yield press
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def saved(judging, labeller):
    return [each.value for each in label_store.load(judging.store) if each.labeller == labeller]


@pytest.mark.slow
def test_each_key_is_saved_at_once_and_the_screen_is_blind_and_inert(judging, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    judging.project.write("agent.py", r"def handle(input): return input + ' \x1b]0;title\x07 [red]x[/red]'")
    judging.cli("run")
    judging.bring_back([row | {"label": "no"} for row in judging.export()], "--as", "zebedee")
    assert "needs a terminal" in judging.cli("label", "--as", "ana").err
    with terminal(judging.project, "--as", "ana") as press:
        first = press("")
        assert "1 of 6" in first and "The reply is polite." in first and r"\x1b]0;title\x07 [red]x[/red]" in first
        assert not any(each in first for each in ("REASONED", "correct", "zebedee", "\x07"))
        screens = [press(key) for key in "ysnxuY"]
        assert [screen.partition(" of 6")[0][-1] for screen in screens] == list("234434")
    assert saved(judging, "ana") == [True, True]  # though the process was killed
    with terminal(judging.project, "--as", "ana", "--disputed") as press:
        assert "1 of 2" in press("")
        press("n"), press("u"), press("s")
        assert "last one" in press("n")
        press("q", "Saved 1 label as ana; 1 left")
    assert saved(judging, "ana") == [True, False]


@pytest.mark.slow
def test_a_production_case_takes_a_known_label_or_a_typed_one(judging, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    project = judging.project
    columns = {"id": "id", "time": "received_at", "input": "body"}
    tiers = {"prime": {"dataset": "cases.csv"}, "nightly": {"from_production": {}, "label_queue": True}}
    project.write("cases.csv", "input,expected\na,ops\nb,ops\nc,ops\nd,Billing\n")
    use_production(
        project, production={"url": "sqlite:///prod.db", "table": "messages", "columns": columns}, tiers=tiers
    )
    add_rows(project, ["2026-03-01 12:00:00"] * 3)
    judging.cli("run")
    judging.cli("--tier", "nightly", "--date", "2026-03-01")
    with terminal(project, "--as", "ana") as press:
        assert "[1] ops  [2] Billing" in press("")
        press("1")
        press("t", "> "), press("bil\t\r")
        press("t", "> "), press("opps\r", "not a known label"), press("n", "> ")
        press("legal\r", "not a known label"), press("y")
    assert saved(judging, "ana") == ["ops", "Billing", "legal"]


@pytest.mark.slow
def test_a_datasets_cases_are_reviewed_with_no_run(project):
    project.write("draft.jsonl", '{"input": "When?", "expected": {"answer": "At nine", "passage": "We open at nine."}}')
    with terminal(project, "--dataset", "draft.jsonl", "--as", "ana") as press:
        screen = press("")
        assert all(part in screen for part in ("When?", "We open at nine.", "[y] yes"))
        assert "Saved: yes" in press("y", until="Saved: yes")
    assert "Found right: 1" in project.cli("labels", "accept", "draft.jsonl").out
