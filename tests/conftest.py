import gc
import os
import signal
from itertools import count

import pytest
from hypothesis import settings

# So that no test, nor a program that it starts, makes a key in the user's own folder.
os.environ["TEAMWATCH_HIDING_KEY"] = "a key for the tests alone, and no secret"

# Under nohup or in the background these are ignored, and the programs that the tests stop with them would inherit that.
for number, handler in ((signal.SIGHUP, signal.SIG_DFL), (signal.SIGINT, signal.default_int_handler)):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run every case of a test on PostgreSQL too")


def pytest_collection_modifyitems(config, items):
    """On PostgreSQL a test takes several times as long, so by default only its first case runs there."""
    seen, kept, left_out = set(), [], []
    for item in items:
        is_on_postgres = getattr(item, "callspec", None) and item.callspec.params.get("new_record") == "postgresql"
        is_extra = is_on_postgres and (item.path, item.originalname) in seen and not config.getoption("every_case")
        (left_out if is_extra else kept).append(item)
        seen |= {(item.path, item.originalname)} if is_on_postgres else set()
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """The service collects garbage as it goes, which takes seconds once torch and the frameworks are loaded."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def postgres():
    from tests.postgres import PostgresServer, programs

    if not programs():
        pytest.skip("PostgreSQL's server is not installed. `.ci/brokers` installs it.")
    with PostgresServer(durable=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def new_record(request, tmp_path):
    """Gives a function that names a new place for a record: first folders, and then databases."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database
    numbers = count()
    return lambda: tmp_path / f"data{next(numbers)}"
