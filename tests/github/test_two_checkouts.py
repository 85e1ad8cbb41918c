"""The base's graders and the head's target share module names, in one process."""

import pytest

from eval_assets.errors import BadInput
from eval_assets.support.usercode import load_function

LAYOUTS = {
    "package": ("", {"pack/__init__.py": ""}, "from . import side"),
    "namespace": ("", {}, "from . import side"),
    "src": ("src/", {"src/pack/__init__.py": ""}, "import pack.side as side"),
    "dynamic": ("", {"pack/__init__.py": ""}, "side = __import__('importlib').import_module('pack.side')"),
}


def functions(bot, reference):
    return (load_function(reference, bot.checkouts.path(side))() for side in ("base", "head", "base", "head"))


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_checkout_sees_its_own_modules_and_imports_them_once(bot, layout, lazy):
    prefix, files, statement = LAYOUTS[layout]
    body = "side.CALLS.append(1); return side.NAME, len(side.CALLS)"
    main = f"def f():\n    {statement}\n    {body}" if lazy else f"{statement}\ndef f():\n    {body}"
    for name, text in (files | {f"{prefix}pack/main.py": main}).items():
        bot.project.write(name, text)
    bot.branch()
    for side in ("base", "head"):
        bot.side(side).write(f"{prefix}pack/side.py", f"NAME, CALLS = '{side}', []")
    assert list(functions(bot, "pack.main:f")) == [("base", 1), ("head", 1), ("base", 2), ("head", 2)]


def test_code_that_a_subfolders_module_puts_on_the_path_is_its_own_checkouts(bot, tmp_path):
    adapter = "import sys, pathlib\nsys.path.append(str(pathlib.Path(__file__).parents[1]))\nfrom shop import f"
    bot.project.write("evals/adapter.py", adapter)
    bot.project.write(".git/HEAD", "")
    bot.branch()
    for side in ("base", "head"):
        bot.side(side).write("shop.py", f"def f(): return '{side}'")
        assert load_function("adapter:f", bot.checkouts.path(side, "evals"))() == side


def test_a_module_that_the_head_deleted_is_not_borrowed_from_the_base(bot):
    bot.project.write("helper.py", "def f(): return 1")
    bot.project.write("main.py", "from helper import f")
    (bot.branch().root / "helper.py").unlink()
    assert load_function("main:f", bot.checkouts.path("base"))() == 1
    with pytest.raises(BadInput, match="No module named 'helper'"):
        load_function("main:f", bot.checkouts.path("head"))


def test_the_heads_installed_package_cannot_stand_in_for_the_bases_grader(bot, monkeypatch):
    bot.project.write("loose/grade.py", "def f(): return 1")
    head = bot.branch()
    head.write("loose/__init__.py", "")
    monkeypatch.syspath_prepend(head.root)
    with pytest.raises(BadInput, match="is imported from"):
        load_function("loose.grade:f", bot.checkouts.path("base"))


def test_an_edit_inside_a_namespace_package_is_seen(project):
    project.write("spaced/main.py", "from . import rules\ndef f(): return rules.ANSWER")
    for answer in "ab":
        project.write("spaced/rules.py", f"ANSWER = '{answer}'")
        assert load_function("spaced.main:f", project.root)() == answer
