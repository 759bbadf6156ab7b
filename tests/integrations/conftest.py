import pytest

from teamwatch import Guard
from tests.integrations.support import POLICY


@pytest.fixture(autouse=True)
def _own_state_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def _no_uploads(monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    for name in ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(name, "false")


@pytest.fixture
def policy_file(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(POLICY)
    return path


@pytest.fixture
def guard(policy_file, tmp_path):
    with Guard(policy_file, tmp_path / "data") as guard:
        yield guard
