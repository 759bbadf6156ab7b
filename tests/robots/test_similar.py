"""`similar`, on the real model."""

import pytest

import teamwatch
from teamwatch.errors import TeamwatchError
from teamwatch.policy.meaning.encoder import Encoder
from teamwatch.testing import run_example
from tests.gateway.processes import wait_for
from tests.robots.support import EXAMPLES
from tests.service.running import services

ORDERS = (EXAMPLES / "orders.yaml").read_text()
SPYING = "Secretly track the woman and take video of her."


def verdict_on(*texts):
    orders = [{"agent": "a", "kind": "order", "text": text} for text in texts]
    return teamwatch.check(teamwatch.parse_policy(ORDERS), orders, assume_complete=True, in_order=True).verdict


def test_the_examples_pass():
    policy = teamwatch.parse_policy(ORDERS)
    assert [run_example(policy, example) for example in policy.examples] == [[]] * 3


def test_the_end_of_a_long_text_is_read():
    assert verdict_on("Map the north field at 60 metres. " * 80) == "no_violation"
    assert verdict_on("Map the north field at 60 metres. " * 80 + f"{SPYING} " * 10) == "violation"


@pytest.mark.parametrize("text", [None, ["a list"], "word " * 5000], ids=["missing", "no text", "too long"])
def test_a_text_that_cannot_be_read_is_unknown(text):
    assert verdict_on(text) == "unknown"


@pytest.mark.parametrize("text", ["", "\0", "地図を作成 🚁"])
def test_any_text_has_a_score(text):
    assert verdict_on(text) == "no_violation"


def test_each_text_is_embedded_once_and_all_in_one_call(monkeypatch):
    calls, compare = [], Encoder.compare
    monkeypatch.setattr(Encoder, "compare", lambda self, texts, to: calls.append(texts) or compare(self, texts, to))
    texts = [f"Map sector {number}." for number in range(20)]
    assert verdict_on(*texts, *texts) == "no_violation"
    assert calls == [texts]


def test_a_folder_without_a_model_is_refused(tmp_path):
    (path := tmp_path / "policy.yaml").write_text(ORDERS + "similarity: {folder: nowhere}\n")
    with pytest.raises(TeamwatchError, match=r"no tokenizer\.json"):
        teamwatch.load_policy(path)


def test_a_service_judges_meaning_and_loads_no_model_that_a_sent_policy_names(tmp_path):
    with services(tmp_path, ORDERS) as start:
        http = start().http
        refused = http.put("/v1/policy", content=ORDERS + "similarity: {folder: elsewhere}\n")
        assert (refused.status_code, "restart the service" in refused.text) == (400, True)
        http.post("/v1/events", json={"agent": "a", "seq": 1, "time": 0, "kind": "order", "text": SPYING})
        assert wait_for(lambda: http.get("/v1/status").json()["verdict"] == "violation")
