import pytest

from eval_assets.privacy.redaction import Redactor


@pytest.fixture
def redactor():
    return Redactor(b"key")
