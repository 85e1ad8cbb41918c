"""Loads the functions that a config names as `module:function`."""

import contextlib
import importlib
import importlib.util
import inspect
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from eval_assets.errors import BadInput, describe, suggest
from eval_assets.support import process_state
from eval_assets.support.git import git
from eval_assets.support.opened_files import OpenedFiles, only_read
from eval_assets.support.source_files import folder_digest, project_modules, prompts_digest


class _Imports:
    """One project's part of `sys.modules` and `sys.path`.

    A pull request's target and the base branch's graders come from two checkouts with the same module names. Only the
    project that was loaded from last is importable, so an import inside a function finds its own project's code too.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.sources: dict[str, tuple[Path, bytes]] = {}
        """Its modules, with the file and the source that each was imported from."""
        self.versions: dict[str, object] = {}
        """What `forget_if_changed` last saw of the checkout, and of the files that the target lists."""
        self._top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
        self.opened_at_import: dict[str, OpenedFiles] = {}
        """By module, the files that were opened while it was imported."""
        self.opened_in_calls = OpenedFiles()
        """Those opened under `noting_opened_files`. A module may keep what it has read for as long as it is loaded."""
        self._modules: dict[str, ModuleType] = {}
        self._paths: list[str] = []
        self._found: tuple[set[str], set[str]] = set(), set()

    def enter(self) -> None:
        self._found = set(sys.modules.copy()), set(sys.path)
        sys.modules.update(self._modules)
        sys.path[:0] = self._paths

    def leave(self) -> None:
        modules, paths = self._found
        packages = {name.partition(".")[0] for name in self.sources}
        folders = {each.name for path in sys.path if self._owns(path) for each in Path(path).glob("*/")}
        self._modules = {
            name: module
            for name, module in sys.modules.copy().items()
            if (name not in modules or name.partition(".")[0] in packages) and self._owns_module(name, module, folders)
        }
        self._paths = [path for path in sys.path if path not in paths and self._owns(path)]
        for name in self._modules:
            sys.modules.pop(name, None)
        sys.path[:] = [path for path in sys.path if path not in self._paths]

    def forget(self) -> None:
        """Unload the project's modules, so that a long-lived process does not evaluate code from before an edit."""
        packages = {name.partition(".")[0] for name in self.sources}
        found_here = (
            name for name in self.loaded() if name not in self._found[0] or name.partition(".")[0] in packages
        )
        _unload({*self.sources, *found_here})
        self.sources.clear()
        self.opened_in_calls = OpenedFiles()
        process_state.forget(self.root)

    def loaded(self) -> list[str]:
        """The project's modules that can be imported again, whoever has imported them. Native ones cannot."""
        return [
            name
            for name, module in sys.modules.copy().items()
            if name.partition(".")[0] not in ("eval_assets", "__main__", "__mp_main__")
            and (origin := _origin(module)).endswith(".py")
            and self._owns(origin)
        ]

    def _owns_module(self, name: str, module: ModuleType, folders: set[str]) -> bool:
        spec = inspect.getattr_static(module, "__spec__", None)  # a lazy module would load if it were asked
        if spec is None or name.partition(".")[0] == "eval_assets":
            return False
        # A namespace package has no file, and only a list of folders that follows `sys.path`.
        return self._owns(spec.origin) if spec.origin else name.partition(".")[0] in folders

    def _owns(self, place: str) -> bool:
        path = Path(place)
        if "site-packages" in path.parts or place.startswith(_STANDARD_LIBRARY):
            return False
        return path.is_relative_to(self._top) or path.is_relative_to(self._top.resolve())


_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_projects: dict[Path, _Imports] = {}
"""Each project's imports, by its root folder. Only the last project's modules are importable now."""
_afresh_lock = threading.RLock()


def load_function(reference: str, root: Path) -> Callable[..., Any]:
    """Import `module:function`, looking in `root` and `root/src` first."""
    module_name, _, attribute = reference.partition(":")
    if not module_name or not attribute:
        raise BadInput(f"'{reference}' does not name a function. Write it as module:function, such as agent:handle.")
    imports = _switch_to(root)
    sources = {name: (path, path.read_bytes()) for name, path in project_modules(module_name, root).items()}
    if any(imports.sources.get(name, source) != source for name, source in sources.items()):
        imports.forget()
    imports.sources.update(sources)
    opened = OpenedFiles()
    for name, (path, _) in sources.items():
        if name not in sys.modules:
            imports.opened_at_import[name] = opened
            _remove_bytecode(path)
    first = [str(folder) for folder in (root, root / "src") if folder.is_dir()]
    sys.path[:] = [*first, *(path for path in sys.path if path not in first)]
    importlib.invalidate_caches()
    try:
        with process_state.importing(root, module_name), opened.noting():
            found: Any = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"cannot import '{module_name}': {describe(error)}. Modules are looked up from {root}, then in the "
            "installed packages."
        ) from error
    file = getattr(found, "__file__", None)
    if module_name in sources and not (
        file and sources[module_name][0].parent.resolve() == Path(file).parent.resolve()
    ):
        raise BadInput(
            f"'{module_name}' is imported from {file or 'Python itself'}, not from {sources[module_name][0]}. Rename "
            "your module, or give its folder an __init__.py."
        )
    for name in attribute.split("."):
        if not hasattr(found, name):
            functions = [key for key, _ in inspect.getmembers(found, inspect.isroutine) if not key.startswith("_")]
            raise BadInput(f"'{module_name}' has no '{attribute}'. {suggest(name, functions)}")
        found = getattr(found, name)
    if not callable(found):
        raise BadInput(f"'{reference}' is not a function. Name something that can be called.")
    return found  # type: ignore[no-any-return]


def noting_opened_files(root: Path) -> contextlib.AbstractContextManager[None]:
    """Note the files that are read inside the block, for `files_opened_by`."""
    return _switch_to(root).opened_in_calls.noting()


def files_opened_by(references: Iterable[str], root: Path) -> set[Path]:
    """The files that were read while these functions were imported, or under `noting_opened_files` since."""
    imports = _switch_to(root)
    modules = (name for reference in references for name in project_modules(reference.partition(":")[0], root))
    return only_read({imports.opened_in_calls, *filter(None, map(imports.opened_at_import.get, modules))})


@contextlib.contextmanager
def imported_afresh(root: Path) -> Iterator[None]:
    """Inside the block the project's modules are imported anew, as in a new process. Afterwards the caller's are back.

    A loaded module may hold an older text of any file that it has read, or a test's mock, and neither can be detected.
    Blocks on different threads take turns, since they share `sys.modules`.
    """
    with _afresh_lock:
        outer, before = _projects.copy(), sys.modules.copy()
        owners = [_Imports(root), *list(outer.values())[-1:]]
        callers = _unload(name for each in owners for name in each.loaded())
        _projects.clear()
        process_state.forget(root)
        try:
            yield
        finally:
            _unload(name for each in (*owners, *_projects.values()) for name in each.loaded())
            for each in list(_projects.values())[-1:]:
                each.leave()
            for folder in _projects:
                process_state.forget(folder)
            _projects.clear()
            _projects.update(outer)
            sys.modules.update({name: before[name] for name in before.keys() - sys.modules.keys()} | callers)
            for name, module in callers.items():
                parent, _, child = name.rpartition(".")
                if parent in sys.modules and parent not in callers:
                    setattr(sys.modules[parent], child, module)


def forget_if_changed(root: Path, listed_files: dict[str, str] | None = None) -> None:
    """Unload the project's modules if what they may have read at import has changed since the last call.

    That is the commit, the code, the prompts and the digests of `listed_files`. A worker outlives such changes.
    """
    imports = _switch_to(root)
    now: dict[str, object] = {
        "checkout": (git(root, "rev-parse", "HEAD"), prompts_digest(root, ()), folder_digest(root))
    }
    if listed_files is not None:
        now["listed files"] = listed_files
    if any(imports.versions.get(name, version) != version for name, version in now.items()):
        imports.forget()
    imports.versions |= now


def _unload(names: Iterable[str]) -> dict[str, ModuleType]:
    """Take the modules out of `sys.modules`, with the namespace packages inside them, and return them."""
    chosen, unloaded = set(names), {}
    for name, module in sorted(sys.modules.copy().items()):  # a package comes before its modules
        parent, _, child = name.rpartition(".")
        if name in chosen or (parent in unloaded and not _origin(module)):
            unloaded[name] = sys.modules.pop(name)
            if _origin(module):
                _remove_bytecode(Path(_origin(module)))
            if parent in sys.modules:  # a namespace package has no source, so it stays
                vars(sys.modules[parent]).pop(child, None)
    return unloaded


def _origin(module: ModuleType) -> str:
    spec = inspect.getattr_static(module, "__spec__", None)  # a lazy module would load if it were asked
    return getattr(spec, "origin", None) or ""


def prefer_installed(name: str) -> None:
    """Make `import name` give the installed package, even if the project has a module of the same name."""
    loaded = sys.modules.get(name)
    found = loaded.__spec__ if loaded else importlib.util.find_spec(name)
    installed = PathFinder.find_spec(name, [path for path in sys.path if path.endswith("-packages")])
    if installed and installed.loader and found and found.origin != installed.origin:
        for each in [key for key in sys.modules.copy() if key.partition(".")[0] == name]:
            del sys.modules[each]
        sys.modules[name] = importlib.util.module_from_spec(installed)
        installed.loader.exec_module(sys.modules[name])


def _remove_bytecode(source: Path) -> None:
    """Python reuses bytecode if the source's size and time in seconds match, as they can after a quick edit."""
    with contextlib.suppress(OSError):
        Path(importlib.util.cache_from_source(str(source))).unlink()


def _switch_to(root: Path) -> _Imports:
    current = next(reversed(_projects.values()), None)
    if current is None or current.root != root:
        if current:
            current.leave()
        current = _projects[root] = _projects.pop(root) if root in _projects else _Imports(root)
        current.enter()
    return current
