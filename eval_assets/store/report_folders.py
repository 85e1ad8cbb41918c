"""Where reports were written, so that `erase` can reach them."""

from pathlib import Path

from sqlalchemy import select

from eval_assets.store import tables
from eval_assets.store.connection import Store


def record(store: Store, eval_run_id: str, location: Path | str) -> None:
    """`location` is a folder on this machine, or the URL of one. It holds the reports of one run at a time.

    For a page of `compare`, it is the file itself.
    """
    name = str(location.resolve()) if isinstance(location, Path) else location
    # A path that is not UTF-8 cannot be stored. `erase` will list its folder among those that it did not find.
    store.put(tables.report_folders, location=name.encode(errors="replace").decode(), eval_run_id=eval_run_id)


def recorded(store: Store) -> dict[str, str]:
    """By location, the run that wrote there last, whichever project it belongs to."""
    return {row.location: row.eval_run_id for row in store.rows(select(tables.report_folders))}
