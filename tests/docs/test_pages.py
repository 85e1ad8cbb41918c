"""What the pages show must load, parse and lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote

import jsonschema
import pytest
import typer
from helpers.pages import FENCE, SHELLS, blocks
from helpers.project import CHECKOUT, Project, Result
from pydantic import ValidationError

from eval_assets.cli import app
from eval_assets.config import load_project
from eval_assets.config.document import read_document
from eval_assets.config.json_schema import json_schema
from eval_assets.config.schema import File

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/**/*.md")), CHECKOUT / "datasets/README.md"]
PROGRAMS = ("eval-assets", "./eval.sh")
FIRST_SCREEN = 40
COMMAND = typer.main.get_command(app)
VALIDATOR = jsonschema.Draft7Validator(json_schema())


def all_blocks(*languages):
    return [block for page in PAGES for block in blocks(page) if block.language in languages]


def is_config(block):
    return block.file is None or Path(block.file).name.startswith("evals")


def commands(block):
    """Each simple command: the variables set for it, its words, and the exit code that its comment states."""
    for line in block.text.replace("\\\n", " ").splitlines():
        code = re.search(r"# exits (\d)", line)
        lexer = shlex.shlex(line.removeprefix("$ "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        parts = [[]]
        for word in lexer:
            parts.append([]) if set(word) <= set("&|;<>()") else parts[-1].append(word)
        for words in parts:
            variables = {}
            while words and re.match(r"\w+=", words[0]):
                variables.update([words.pop(0).split("=", 1)])
            if words:
                yield variables, words, int(code[1]) if code else 0


def resolved(arguments):
    """The command that the arguments name, and the rest of them."""
    first = arguments[0] if arguments else "-"
    if first not in COMMAND.commands and (first.startswith("-") or Path(first).suffix or os.sep in first):
        arguments = ["run", *arguments]
    command = COMMAND
    while hasattr(command, "commands") and arguments and not arguments[0].startswith("-"):
        assert arguments[0] in command.commands, f"there is no command {arguments[0]}"
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command, arguments


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def follow(steps, project, monkeypatch):
    """Write the files and run our commands, except servers, as a reader would. Gives how many ran."""
    ran = 0
    for block in steps:
        if block.file and block.language not in SHELLS:
            project.write(block.file, block.text)
        for variables, (program, *arguments), code in commands(block) if block.language in SHELLS else ():
            arguments = [os.path.expanduser(each) for each in arguments]  # noqa: PTH111
            if program == "cd" and (project.root / arguments[0]).is_dir():
                project = Project((project.root / arguments[0]).resolve())
            if program in PROGRAMS and arguments[:1] not in (["ui"], ["python"]):
                with monkeypatch.context() as patch:
                    for name, value in variables.items():
                        patch.setenv(name, value)
                    done = project.cli(*arguments)
                assert done.code == code, f"{block}: {arguments}\n{done.text}"
                ran += 1
    return ran


@pytest.mark.parametrize("block", list(filter(is_config, all_blocks("yaml", "yml"))), ids=str)
def test_a_yaml_block_is_a_fragment_of_the_config(block, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)\}", block.text):
        monkeypatch.setenv(name, "http://127.0.0.1/placeholder")
    path = tmp_path / "evals.yaml"
    path.write_text(block.text if block.text.strip() else "{}", encoding="utf-8")
    document = read_document(path)
    try:
        File.parse(document.data, tmp_path)
    except ValidationError as error:
        pytest.fail(document.explain(error), pytrace=False)
    VALIDATOR.validate(document.data)
    if {"target", "skills", "tiers"} <= document.data.keys():
        load_project(path)


@pytest.mark.parametrize("block", all_blocks(*SHELLS), ids=str)
def test_a_shell_line_parses(block):
    for _, (program, *arguments), _ in commands(block):
        if program in PROGRAMS and arguments[:1] != ["python"] and not {"-h", "--help"} & set(arguments):
            command, rest = resolved(arguments)
            command.make_context(command.name, rest).close()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_command_in_a_sentence_exists_with_its_flags(page):
    for mention in re.findall(r"`(?:eval-assets|\./eval\.sh) (?!python|COMMAND)([^`]+)`", prose(page)):
        command, _ = resolved(mention.split())
        flags = {"--help", *(flag for parameter in command.params for flag in parameter.opts)}
        assert set(re.findall(r"--[\w-]+", mention)) <= flags, mention


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "code", prose(page))):
        file, _, anchor = unquote(link).partition("#")
        path = page.parent / file if file else page
        headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE) if anchor and path.is_file() else []
        anchors = {"", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)}
        if not path.exists() or anchor not in anchors:
            broken.append(link)
    assert not broken


@pytest.mark.slow
def test_getting_started_works_from_an_empty_folder(tmp_path, monkeypatch):
    reader = Project(tmp_path)
    assert follow(blocks(CHECKOUT / "docs/getting-started.md"), reader, monkeypatch) >= 6
    assert reader.card()["run"]["dataset"] == "expenses.csv"


class InAProcess(Project):
    """Other tests have imported `examples` into this process from the checkout."""

    def cli(self, *arguments):
        with self.start(*arguments) as process:
            printed = process.communicate()[0]
        return Result(process.returncode, printed, "")


@pytest.mark.slow
def test_the_first_screen_of_the_readme_works(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    reader = InAProcess(tmp_path / "checkout")
    for name in ("datasets", "examples"):
        shutil.copytree(CHECKOUT / name, reader.root / name, ignore=shutil.ignore_patterns(".evals", "__pycache__"))
    shutil.copy(CHECKOUT / "evals.yaml", reader.root)
    first_screen = [block for block in blocks(CHECKOUT / "README.md") if block.line <= FIRST_SCREEN]
    assert follow(first_screen, reader, monkeypatch), "the first screen has no command"


@pytest.mark.slow
def test_the_library_page_runs(project, monkeypatch):
    monkeypatch.chdir(project.root)
    names = {}
    for block in blocks(CHECKOUT / "docs/library.md"):
        exec(block.text, names)
    names["test_the_agent_is_fit_to_merge"]()
    assert names["card"].trials.completed == 20
    assert names["defs"].resolve_job_def("prime")


def test_the_config_reference_is_up_to_date():
    script = runpy.run_path(str(CHECKOUT / "scripts/config_reference.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["Reference"]().page()
    assert current, "run ./eval.sh python scripts/config_reference.py"


def test_nothing_says_to_install_the_bare_name():
    """The name is not ours on any package index."""
    bare = re.compile(r"(install|uv add|uvx|pipx run)( +-\S+)* +['\"]?eval[-_]assets\b(?!(\[.*?\])? *@)")
    sources = [path for path in CHECKOUT.glob("eval_assets/**/*") if path.suffix in (".py", ".sh", ".yml", ".yaml")]
    assert not [path.name for path in (*PAGES, *sources) if bare.search(path.read_text(encoding="utf-8"))]
