import pytest

from tests.workspace.desk import Desk


@pytest.fixture
def desk(tmp_path):
    (tmp_path / "agent").mkdir()
    return Desk(tmp_path / "agent")
