"""Finds the files that a target's answers depend on, all of which an approved commit must hold."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from pathlib import Path

from eval_assets.release.documentation import PROMPT, paths_in_code
from eval_assets.support.named_files import matcher, paths_in
from eval_assets.support.opened_files import modified_at
from eval_assets.support.source_files import files_under, imports_of, project_modules, script_modules, statements_of
from eval_assets.targets import Target

_DATA_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".toml", ".ini", ".csv", ".tsv", ".txt", ".md")
_READ_NATIVELY = (".parquet", ".feather", ".arrow", ".duckdb")
_BINARY_DATA = re.compile(
    r"\.(db|sqlite3?|duckdb|pkl|pickle|parquet|feather|arrow|npy|xlsx?|ods|docx|pdf|gz|bz2|xz|zip)$", re.IGNORECASE
)
_PROMPT_SUFFIXES = (".txt", ".md", ".j2", ".jinja", ".jinja2", ".prompt", ".prompty", ".tmpl", ".yaml", ".yml")
_WEIGHTS_SUFFIXES = (".safetensors", ".bin", ".onnx", ".gguf", ".pt", ".pth", ".h5", ".msgpack", ".npz")
_DISK_CACHE = re.compile(r"^(?:shelve|diskcache|requests_cache|gptcache|cachier|joblib\.Memory)\b|\bSQLiteCache$")
_PLACE_OUTSIDE = re.compile(r"'(?:~|/(?:tmp|var|home|Users|opt|mnt|srv|data))/|\b(?:home|gettempdir|user_cache_dir)\(")
_NAMED_IN_FULL = re.compile(r"(?:\*/)*[^*]+")
"""Only the folders at the start of the path may be unknown."""
_NAMED_FOR_SECRETS = re.compile(r"secret|credential|password|api.?key|service.?account", re.IGNORECASE)
_MAY_HOLD_KEYS = re.compile(r"token|account|(?<![a-z])keys?(?![a-z])", re.IGNORECASE)
_KEY = re.compile(
    rb"\A\s*[^\s,{]*\s*\Z|(?<![\w+/-])(?=[\w+/-]{0,200}\d)[\w+/-]{16}|(?i:token|key|secret|pass)\w{0,20}\W{0,2}[:=]"
)
"""One word alone, a long token, or a setting that is named like a key."""
_LOCAL_FILE = re.compile(r"(^|\.)env(rc)?($|\.)|^\.netrc$|\.(pem|crt|cer|pub|log|lock|pid)$|~$", re.IGNORECASE)
_LOCAL_FOLDER = re.compile(
    r"^\.?(models--.*|secrets?|credentials?|keys|certs|node_modules|(site|dist)-packages|nltk_data|hf|huggingface|"
    r".*\.egg-info)$",
    re.IGNORECASE,
)


def deciding_files(target: Target) -> list[Path]:
    """The files that decide a target's answers: those in its options, and the prompts that its code names."""
    files = target.environment.named_files() if target.environment else []
    if not (python := target.python):
        return files + (target.chat.named_files() if target.chat else [])
    # A folder in `files` may also hold what an editor or a file browser leaves there.
    files += [path for path in python.named_files() if not (path.name.startswith(".") or path.name.endswith("~"))]
    named = _files_named(python.root, paths_in_code(target))
    return files + [path for file, path in named if is_prompt(file)]


def is_prompt(file: str) -> bool:
    return file.endswith(_PROMPT_SUFFIXES) and PROMPT.search(file) is not None


def files_used(
    target: Target, opened: Collection[Path], named: Collection[Path], top: Path, started: datetime
) -> list[Path]:
    """The `opened` files that belong in the repository at `top`, and what the Python scripts among them need.

    `named` are the data files in its code. A file that has changed since the run began is taken for its output.
    """
    # Loading a function reads each module that it might import. Whether one was imported is checked by itself.
    modules = {
        path.resolve()
        for function in target.functions()
        for path in project_modules(function.partition(":")[0], target.root).values()
    }
    inputs = (path for path in opened if is_older(path, started) and path.resolve() not in modules)
    names = {path.name for path in named}
    files = [path for path in inputs if not is_rightly_out_of_git(path, target.root.resolve(), names)]
    scripts = {module for path in files if path.suffix == ".py" for module in script_modules(path.resolve(), top)}
    return [*files, *scripts, *_data_files(target.root, _paths_in_all(scripts), started)]


def data_files_in_code(target: Target, started: datetime) -> list[Path]:
    """The data files whose names stand in the code of a Python target or an MCP server, such as `routes.local.json`.

    These are for the reads that `opened_files` cannot see: those of another process, and of native code such as DuckDB.
    """
    scripts = [path for path in target.environment.named_files() if path.suffix == ".py"] if target.environment else []
    return _data_files(target.root, [*paths_in_code(target), *_paths_in_all(scripts)], started)


def data_names_in_code(target: Target) -> set[str]:
    """The names of the data files whose paths stand in a Python target's code, wherever they lie."""
    paths = (path for path in paths_in_code(target) if path.endswith(_DATA_SUFFIXES))
    return {path.rpartition("/")[2] for path in paths if "/" in path and _NAMED_IN_FULL.fullmatch(path)}


def disk_cache_of(target: Target, *, only_outside: bool) -> str | None:
    """A library, imported by a Python target's own code, that keeps results on disk from one run to the next.

    With `only_outside`, its module must also name a place outside the project, such as the home folder.
    """
    modules = project_modules(target.python.function.partition(":")[0], target.root) if target.python else {}
    for name, path in modules.items():
        statements = statements_of(path)
        for each in imports_of(name, path, statements):
            found = _DISK_CACHE.search(each.full_name)
            if found and (not only_outside or _PLACE_OUTSIDE.search("\n".join(map(ast.unparse, statements)))):
                return found[0]
    return None


def is_rightly_out_of_git(file: Path, root: Path, data_names: Collection[str] = ()) -> bool:
    """Whether it is what each machine keeps for itself: a key, a log, a cache, a model or a binary file of no data.

    So is a file in a hidden folder, unless it has one of `data_names` and so may stand in for that data file. Data and
    prompts inside the project are not excused for being hidden or cached.
    """
    place = file.parent.resolve() / file.name
    folders = [folder for folder in place.parents if not root.is_relative_to(folder)]
    is_binary_data = _BINARY_DATA.search(file.name) is not None
    is_own_data = place.is_relative_to(root) and (is_binary_data or file.suffix in _DATA_SUFFIXES + _PROMPT_SUFFIXES)
    if not (is_own_data or file.name in data_names) and any(folder.name.startswith(".") for folder in folders):
        return True
    # A cache in the project may hold the answers of an earlier commit.
    if not is_own_data and any("cache" in each.name.lower() for each in (file, *folders)):
        return True
    if any(_LOCAL_FOLDER.search(folder.name) or _is_installed_or_a_model(folder) for folder in folders):
        return True
    if file.suffix == ".py":
        return False
    if _LOCAL_FILE.search(file.name) or _holds_keys(file):
        return True
    return not is_binary_data and b"\0" in _start_of(file)


def _is_installed_or_a_model(folder: Path) -> bool:
    """A downloaded model keeps its settings and its vocabulary as text, beside its weights."""
    if (folder / "pyvenv.cfg").is_file():
        return True
    return (folder / "config.json").is_file() and any(each.suffix in _WEIGHTS_SUFFIXES for each in folder.iterdir())


def _holds_keys(file: Path) -> bool:
    """A name such as `port_keys.json` or `accounts.csv` may also be that of a table, so the content decides."""
    is_suspect = _MAY_HOLD_KEYS.search(file.name)
    return bool(_NAMED_FOR_SECRETS.search(file.name) or (is_suspect and _KEY.search(_start_of(file))))


def _start_of(file: Path) -> bytes:
    """As much as git searches for a NUL, which marks a binary file. One that cannot be read is taken for such."""
    try:
        with file.open("rb") as stream:
            return stream.read(8000)
    except OSError:  # the target could not read it either
        return b"\0"


def is_older(file: Path, than: datetime) -> bool:
    return (modified := modified_at(file)) is not None and modified < than.timestamp()


def _paths_in_all(modules: Iterable[Path]) -> list[str]:
    return [path for module in modules for path in paths_in(module)]


def _data_files(root: Path, paths: Iterable[str], started: datetime) -> list[Path]:
    """The data files that the paths name in full, apart from keys and from what has changed since the run began."""
    paths = [
        path for path in paths if _NAMED_IN_FULL.fullmatch(path) and path.endswith(_DATA_SUFFIXES + _READ_NATIVELY)
    ]
    is_named_outright = matcher(path for path in paths if "*" not in path)

    def belongs(file: str, path: Path) -> bool:
        """A folder that the code works out, as in `folder / "config.json"`, may also be that of a cache or a model."""
        return not (_holds_keys(path) if is_named_outright(file) else is_rightly_out_of_git(path, root.resolve()))

    named = _files_named(root, paths) if paths else ()
    return [path for file, path in named if belongs(file, path) and is_older(path, started)]


def _files_named(root: Path, names: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Each file under `root` that one of the names fits, as its path from `root` and its whole path."""
    is_named = matcher(names)
    for path in files_under(root):
        if is_named(file := path.relative_to(root).as_posix()):
            yield file, path
