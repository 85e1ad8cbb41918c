"""`init`: writes a small working project, and overwrites nothing."""

import itertools
import json
import os
import re
import shlex
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from eval_assets.errors import BadInput

app = typer.Typer()

_STARTER = files("eval_assets.cli") / "starter"
_IN_A_SUBFOLDER = """

# Sets this project apart from the repository's others, as in the commit status eval-assets/{name}/prime.
# Repositories that share a result store each need another name.
name: {name}

# A pull request that changes none of these gets no paid run. By default, the whole repository counts.
# relevant_files: [., ../libs]

"""


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.  [default: here]")] = Path(),
    workflows: Annotated[bool, typer.Option("--workflows", help="Also write the GitHub workflows.")] = False,
) -> None:
    """Start a project: a config, a dataset and a target that run at once. No file is overwritten."""
    from eval_assets.cli.origin import origin
    from eval_assets.config.json_schema import json_schema

    source = origin()
    wanted = _example(folder) | {
        "evals.schema.json": json.dumps(json_schema()) + "\n",
        "eval.sh": _starter("eval.sh").replace("source=''", f"source={shlex.quote(source or '')}", 1),
        "workspace.yaml": _starter("workspace.yaml"),
        "dagster.yaml": _starter("dagster.yaml"),
    }
    workflow_files = _workflows(folder, wanted) if workflows else {}
    written = [name for name, text in wanted.items() if _write(folder / name, text)]
    for path, text in workflow_files.items():
        _write(path, text)

    print()
    if "eval.sh" in written and not source:
        print("This copy does not record where it came from. Set `source` in eval.sh before another machine runs it.")
    elif "eval.sh" in written and source and "file://" in source:
        print("eval.sh installs from a path on this machine. For CI, set `source` in it to a git URL with a commit.")
    ours = (folder / "eval.sh").is_file() and b"eval_assets" in (folder / "eval.sh").read_bytes()
    there = "" if folder.samefile(".") else f"cd {shlex.quote(str(folder))} && "
    print(f"Next: {there}{'./eval.sh' if ours else 'eval-assets run'}")


def _workflows(folder: Path, wanted: dict[str, str]) -> dict[Path, str]:
    """The workflows, at the top of the repository. A new config in a subfolder is given a name, in `wanted`."""
    from eval_assets.cli.workflows import workflows_for
    from eval_assets.config.document import read_document

    here = folder.resolve()
    top = next((each for each in (here, *here.parents) if (each / ".git").exists()), here)
    config = {}
    with suppress(BadInput):  # it is not there yet, or `check` will say what is wrong with it
        config = read_document(folder / "evals.yaml").data
    if top != here and not os.path.lexists(folder / "evals.yaml"):
        config["name"] = re.sub(r"[^a-z0-9]+", "_", here.name.lower()).lstrip("_0123456789")[:40].rstrip("_") or "evals"
        wanted["evals.yaml"] = wanted["evals.yaml"].replace("\n\n", _IN_A_SUBFOLDER.format(**config), 1)
    return workflows_for(Path(os.path.relpath(top)), here.relative_to(top).as_posix(), config)


def _example(folder: Path) -> dict[str, str]:
    """The config, and the target and dataset that it names. A project that has a config needs neither."""
    config, target, cases = map(_starter, ("evals.yaml", "eval_target.py", "prime.csv"))
    if os.path.lexists(folder / "evals.yaml"):
        return {"evals.yaml": config}
    module = _free(folder, "eval_target", ".py", target)
    dataset = _free(folder, "prime" if (folder / "datasets").is_file() else "datasets/prime", ".csv", cases)
    config = config.replace("eval_target:", f"{module}:").replace("datasets/prime.csv", f"{dataset}.csv")
    return {f"{module}.py": target, f"{dataset}.csv": cases, "evals.yaml": config}


def _free(folder: Path, stem: str, suffix: str, text: str) -> str:
    """A stem under which the user has nothing, so that the config names none of their files by accident."""

    def is_free(name: str) -> bool:
        path = folder / f"{name}{suffix}"
        ours = path.is_file() and path.stat().st_size == len(text.encode()) and path.read_bytes() == text.encode()
        return (ours or not os.path.lexists(path)) and not (folder / name / "__init__.py").exists()

    return next(filter(is_free, itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))))


def _starter(name: str) -> str:
    return (_STARTER / name).read_text(encoding="utf-8")


def _write(path: Path, text: str) -> bool:
    if os.path.lexists(path):
        print(f"skipped {path}: it is there already")
        return False
    mode = 0o777 if path.suffix == ".sh" else 0o666
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(text.encode())
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}. Name a folder that can be written to.") from None
    print(f"wrote   {path}")
    return True
