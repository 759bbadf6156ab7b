import pytest

from tests.service.running import services
from tests.service.support import POLICY, Harness


@pytest.fixture
def open_harness(new_record):
    harnesses = []

    def opened(policy=POLICY, **settings):
        harnesses.append(Harness(new_record(), policy, **settings))
        return harnesses[-1]

    yield opened
    for harness in harnesses:
        harness.core.store.close()


@pytest.fixture
def harness(open_harness):
    return open_harness()


@pytest.fixture
def serve(tmp_path):
    with services(tmp_path, POLICY) as start:
        yield start
