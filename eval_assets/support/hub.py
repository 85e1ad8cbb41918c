"""Settings for Hugging Face's libraries."""

import os

_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "TRANSFORMERS_VERBOSITY": "error",
    "TOKENIZERS_PARALLELISM": "false",
}


def quiet_hub() -> None:
    """Turn off Hugging Face's telemetry and progress bars. Call it before importing any of those libraries."""
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    from huggingface_hub import constants

    # The target may have imported the hub already, which reads the environment only once.
    constants.HF_HUB_DISABLE_TELEMETRY = True
