import asyncio
import os
import py_compile

import pytest

from eval_assets.errors import BadInput
from eval_assets.privacy.secrets import scrub
from eval_assets.support.limits import MAX_DEPTH, too_deep
from eval_assets.support.source_files import source_digest
from eval_assets.support.threads import call
from eval_assets.support.usercode import load_function


def test_an_edit_to_an_imported_module_is_seen(project):
    project.write("pack/__init__.py", "")
    project.write("pack/main.py", "from .rules import ANSWER\ndef handle(): return ANSWER")
    seen = []
    for answer in "ab":
        project.write("pack/rules.py", f"ANSWER = '{answer}'")
        seen.append(
            (load_function("pack.main:handle", project.root)(), source_digest("pack.main:handle", project.root))
        )
    assert [answer for answer, _ in seen] == ["a", "b"]
    assert seen[0][1] != seen[1][1]
    project.write("unrelated.py", "x = 1")
    assert source_digest("pack.main:handle", project.root) == seen[1][1]


def test_bytecode_that_another_process_left_of_older_code_is_not_run(project):
    source = project.root / "quickly_edited.py"
    source.write_text("def handle(): return 'old'")
    before = source.stat()
    py_compile.compile(str(source), invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    source.write_text("def handle(): return 'new'")
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert load_function("quickly_edited:handle", project.root)() == "new"


@pytest.mark.parametrize(
    ("reference", "words"),
    [("agent", "module:function"), ("agent:handel", "Did you mean 'handle'"), ("no_such_agent:f", "cannot import")],
)
def test_a_bad_reference_is_explained(project, reference, words):
    with pytest.raises(BadInput, match=words):
        load_function(reference, project.root)


def test_a_function_that_exits_only_fails_its_own_call():
    def leave():
        raise SystemExit(0)

    with pytest.raises(RuntimeError, match="SystemExit"):
        asyncio.run(call(leave))


def test_nesting_is_measured_without_recursion():
    value = []
    for _ in range(MAX_DEPTH - 1):
        value = [value]
    loop = []
    loop.append(loop)
    assert [too_deep(each) for each in (value, [value], loop)] == [False, True, True]


def test_messages_lose_keys_and_passwords(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "abcdef-123456-xyz")
    message = "abcdef-123456-xyz at postgresql://me:p@ss@db:5432/x and http://host:80/a@b"
    assert scrub(message) == "[secret:MY_TOKEN] at postgresql://me:***@db:5432/x and http://host:80/a@b"
