import pytest

from tests.gateway.processes import Brokers


@pytest.fixture
def brokers(tmp_path):
    with Brokers(tmp_path / "brokers") as running:
        yield running
