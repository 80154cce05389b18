import itertools

import pytest


@pytest.fixture(params=["sqlite", "postgresql"])
def new_store(request, tmp_path):
    """Makes empty stores of each kind."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    numbers = itertools.count()
    return lambda: tmp_path / f"story{next(numbers)}.db"


@pytest.fixture(scope="session", autouse=True)
def index_cache(tmp_path_factory):
    """The indexes of PostgreSQL stores go here, in the children too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield
