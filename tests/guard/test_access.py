"""Who may ask in which mission, and who may read and operate."""

import pytest

from teamwatch import Guard
from teamwatch.service.access import Bearer, bearer_of
from tests.service.running import services
from tests.support import policy, run

SECRET, READ, OPERATOR = "s" * 32, "r" * 32, "o" * 32
BUDGET = policy("pay", "sum(pay.amount) > 100")


def bearing(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.mark.parametrize(
    ("patterns", "covered"),
    [((), [None]), (("job-?",), ["job-1"]), (("", "[x]"), [None, "[x]"]), (("*",), [None, "job-1", "job-10", "[x]"])],
)
def test_a_token_covers_the_missions_that_it_names(patterns, covered):
    bearer = bearer_of(Bearer("a", patterns).token(SECRET), SECRET)
    assert list(filter(bearer.covers, [None, "job-1", "job-10", "[x]"])) == covered


def test_a_token_cannot_be_widened_and_an_earlier_one_still_holds():
    narrow, wide = Bearer("a").token(SECRET), Bearer("a", ("*",)).token("another secret")
    assert narrow == "YQ==.d24f6f5deecfbbcc4dea975b4a70d5e53430c2764b8ac10b02991b21ef841c14"
    assert bearer_of(f"{wide.rpartition('.')[0]}.{narrow.rpartition('.')[2]}", SECRET) is None
    assert [bearer_of(text, SECRET) for text in ("", ".", "é.é", "YQ==")] == [None] * 4


def test_with_a_secret_alone_nobody_reads_or_operates(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAMWATCH_GUARD_SECRET", SECRET)
    with services(tmp_path, BUDGET.text, "--guard") as start:
        service, token = start(), run("token", "a", "--mission", "job-*").stdout.strip()
        guard = Guard(url=service.url, token=token)
        assert guard.attempt("a", "pay", amount=90, mission="job-1")
        assert all("has no token for" in guard.attempt("a", "pay", amount=1, mission=m).reason for m in (None, "x"))
        reading = [
            "/v1/report",
            "/v1/status",
            "/v1/changes",
            "/metrics",
            "/v1/reservations",
            "/v1/audit",
            "/console/scene",
        ]
        operating = ["/v1/missions/delete", "/v1/missions/open", "/v1/reservations/release", "/v1/acts/correct"]
        for headers in ({}, bearing(token), bearing(SECRET)):
            assert {service.http.get(path, headers=headers).status_code for path in reading} == {401}
            assert {service.http.post(path, headers=headers).status_code for path in operating} == {401}
            assert service.http.put("/v1/policy", headers=headers).status_code == 401


def test_a_key_alone_is_for_the_unnamed_mission_and_those_opened_for_it(tmp_path):
    public_key = run("keygen", tmp_path / "a.key").stdout.split()[-1].strip('"')
    rules = policy("pay", "sum(pay.amount) > 100", agents=f"{{a: {{public_key: '{public_key}'}}, b: {{}}}}")
    tokens = {"TEAMWATCH_SEND_TOKEN": SECRET, "TEAMWATCH_READ_TOKEN": READ, "TEAMWATCH_OPERATOR_TOKEN": OPERATOR}
    with services(tmp_path, rules.text, "--guard") as start:
        service = start(**tokens)
        guard = Guard(url=service.url, token=SECRET, key=tmp_path / "a.key")
        for mission, agents in (("mine", ["a"]), ("theirs", ["b"])):
            service.http.post(
                "/v1/missions/open", json={"mission": mission, "agents": agents}, headers=bearing(OPERATOR)
            )
        missions = [None, "mine", "theirs", "new"]
        assert [m for m in missions if guard.attempt("a", "pay", amount=90, mission=m)] == [None, "mine"]
        assert service.http.post("/v1/acts/correct", headers=bearing(READ)).status_code == 403
