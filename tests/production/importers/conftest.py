import json
from collections import Counter

import pytest

from eval_assets.production.importers import import_traces


@pytest.fixture
def skipped():
    return Counter()


@pytest.fixture
def write(tmp_path):
    def write(name, records):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return path

    return write


@pytest.fixture
def imported(write, skipped):
    """The one trace in a JSON Lines file of these records."""

    def imported(*records):
        (trace,) = import_traces([write("log.jsonl", records)], skipped=skipped)
        return trace

    return imported
