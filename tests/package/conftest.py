import pytest
from helpers.project import Project


@pytest.fixture
def empty(tmp_path):
    """A folder with nothing in it, on which commands run."""
    folder = Project(tmp_path / "my project")
    folder.root.mkdir()
    return folder
