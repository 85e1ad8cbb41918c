"""The traceback of a target's crash, as it is stored with the trial."""

import os
from pathlib import Path
from traceback import format_exception

from eval_assets.errors import start_of
from eval_assets.privacy.secrets import scrub
from eval_assets.targets.outputs import encodable

_HARNESS = str(Path(__file__).parent)
_KEPT_AT_EACH_END = 4000


def traceback_of(error: BaseException, root: Path) -> str:
    """It starts at the target's own function, names the project's files from `root`, and holds no known secret."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_code.co_filename.startswith(_HARNESS):
        frames = frames.tb_next
    text = "".join(format_exception(type(error), error, frames)).replace(f'File "{root}{os.sep}', 'File "')
    text = encodable(scrub(text)).rstrip()
    if len(text) <= 2 * _KEPT_AT_EACH_END:
        return text
    end = start_of(text[::-1], _KEPT_AT_EACH_END)[::-1]
    return f"{start_of(text, _KEPT_AT_EACH_END)}\n...\n{end}"
