"""Finds the settings that Python code takes from environment variables, and leaves out its secrets."""

import os
from collections.abc import Collection
from pathlib import Path

from eval_assets.model import digest
from eval_assets.privacy.secret_values import is_name_of_secret
from eval_assets.support.used_code import variables_read


def variable_digests(reference: str, root: Path, shared: Collection[str]) -> dict[str, str]:
    """By `$NAME`, a digest of each variable that is set and that `module:function` reads.

    Keys, paths and addresses are left out, since they differ between machines that behave alike.
    """
    names = variables_read(reference, root, shared).keys() & os.environ.keys()
    settings = {name: os.environ[name] for name in names if not is_name_of_secret(name)}
    return {f"${name}": digest(value)[:32] for name, value in settings.items() if "/" not in value}
