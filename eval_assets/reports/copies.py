"""Copies a run's reports to an object store, for steps and readers that share no disk with the run."""

from pathlib import Path

from eval_assets.errors import BadInput, describe
from eval_assets.privacy.secrets import scrub
from eval_assets.support.home import REPORT_FILES


def copy_url(url: str, eval_run_id: str) -> str:
    """Where the copies of a run's reports are, under the config's `reports`."""
    return f"{url.rstrip('/')}/{eval_run_id}"


def copy_reports(folder: Path, url: str, eval_run_id: str) -> None:
    """`scorecard.json` goes last, so that whoever finds it also finds the rest."""
    import fsspec

    try:
        filesystem, destination = fsspec.url_to_fs(copy_url(url, eval_run_id))
        filesystem.makedirs(destination, exist_ok=True)
        for name in sorted(REPORT_FILES, key=lambda name: name == "scorecard.json"):
            if (folder / name).exists():
                filesystem.put_file(str(folder / name), f"{destination}/{name}")
    except Exception as error:  # each store's library has errors of its own
        raise BadInput(
            scrub(
                f"reports: cannot write to {url} ({describe(error)}). Mend that and resume with --job-id {eval_run_id}."
            )
        ) from None


def check_url(url: str) -> None:
    """Raise BadInput, before any call, if fsspec does not know the URL's protocol or lacks the package for it."""
    import fsspec

    protocol, _ = fsspec.core.split_protocol(url)
    if protocol is None:
        raise BadInput(f"reports: '{url}' is not a URL. Write one such as s3://bucket/evals or file:///mnt/evals.")
    try:
        fsspec.get_filesystem_class(protocol)
    except (ImportError, ValueError) as error:
        raise BadInput(f"reports: {error}") from None
