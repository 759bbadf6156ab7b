"""What the merged report says of a part that cannot vouch for itself, and what each worker keeps."""

import json

import pytest

from teamwatch import check, parse_policy
from teamwatch.errors import TeamwatchError
from teamwatch.scale.cursor import Cursor, Place
from teamwatch.scale.division import Division
from teamwatch.scale.plan import Plan
from teamwatch.service.api import Command
from teamwatch.service.core import Core, NoSuchMission, Settings
from teamwatch.store import Batch, Store
from tests.scale.support import BY_KEY, SQUADS, WHOLE, Team, essence, named_for
from tests.service.support import START, encoded, line, marks
from tests.service.test_announcements import word
from tests.support import policy

ONE, TWO = named_for(1), named_for(2)


def pay(agent, seq, amount, mission=ONE):
    return line(agent, seq, "pay", mission=mission, amount=amount, to="x")


def quiet(mission):
    return marks("end", mission=mission, a=0, b=0, c1=0, c2=0)


def outcomes(merged):
    return {one["mission"]: f"{one['verdict']}/{one['completeness']}" for one in merged["missions"]}


@pytest.fixture
def team(tmp_path):
    with Team(tmp_path, SQUADS) as made:
        yield made


@pytest.fixture
def by_mission(tmp_path):
    with Team(tmp_path, SQUADS, divide=()) as made:
        yield made


@pytest.mark.parametrize(
    ("when", "deny", "scope", "way"),
    [
        ("pay", "amount > 5", "mission", "squad"),
        ("pay", "sum(pay.amount) > 5", "squad", "squad"),
        ("pay", "count(pay, per=agent) > 5", "mission", "squad"),
        ("mission_end", "not seen(pay)", "agent", "squad"),
        ("enter", "duration(enter, until=leave) > 5", "agent", "squad"),
        ("pay", "not seen(approve, per=to) and count(pay, per=[amount, to]) > 1", "mission", "whole"),
        ("enter", "duration(enter, until=leave, per=zone) > 5", "squad", "whole"),
        ("enter", "duration(enter, until=leave) > 5", "squad", "whole"),
        ("pay", "not seen(approve, per=to) and count(pay) > 1", "mission", "whole"),
        ("mission_end", "not seen(pay)", "mission", "whole"),
        ("link_lost", "seen(link_restored, per=who)", "mission", "whole"),
    ],
)
def test_how_a_rule_is_divided(when, deny, scope, way):
    allotment = Plan(policy(when, deny, scope), Division(2, ("*",))).of(ONE)
    judges_and_hearers = {"squad": ([1, 2], []), "whole": ([1], [1])}
    assert (list(allotment.policies), allotment.hear_all) == judges_and_hearers[way]


@pytest.mark.parametrize(
    ("more", "divide", "stored", "answered"),
    [
        ("", (), [3, 0], [["a", "c1", "x"], []]),
        ("", ("*",), [2, 1], [["a", "x"], ["c1"]]),
        (WHOLE, ("*",), [3, 1], [["a", "x"], ["c1"]]),
        (BY_KEY, ("*",), [3, 1], [["a", "x"], ["c1"]]),
    ],
)
def test_a_worker_keeps_the_lines_that_it_needs_and_each_gets_one_receipt(tmp_path, more, divide, stored, answered):
    with Team(tmp_path, SQUADS + more, divide=divide) as team:
        mixed = b"\n".join(json.dumps(pay(agent, 1, 1)).encode() for agent in ("c1", "x"))
        receipts = team.send(pay("a", 1, 1), mixed)
        assert [core.counts["stored"] for core in team.cores.values()] == stored
        assert [[receipt.agent for receipt in theirs] for theirs in receipts.values()] == answered


def spoil_by_absence(team):
    return {"absent": [2]}


def spoil_by_lag(team):
    team.send(pay("a", 1, 99, TWO), to=[1])


def spoil_by_policy(team):
    team.cores[2].set_policy(parse_policy(SQUADS.replace("80", "81")))


def spoil_by_count(team):
    team.start(2, division=Division(3, team.division.patterns), name="other")


def spoil_by_pattern(team):
    team.start(2, division=Division(2, ("other",)), name="other")


def spoil_by_new_folder(team):
    team.start(2, name="new")


@pytest.mark.parametrize("about", ["status", "report"])
@pytest.mark.parametrize("divide", [(), ("*",)])
@pytest.mark.parametrize(
    ("spoil", "state", "said"),
    [
        (spoil_by_absence, "absent", "worker 2/2 is not there; it needs to run, or a replacement with --part 2/2"),
        (spoil_by_lag, "behind", "worker 2/2 is 1 message behind"),
        (spoil_by_new_folder, "behind", "worker 2/2 is 1 message behind"),
        (spoil_by_policy, "different", "worker 2/2 judges by another policy"),
        (spoil_by_count, "different", "worker 2/2 has --part 2/3"),
        (spoil_by_pattern, "different", "worker 2/2 has --part 2/2 --divide other; it needs"),
    ],
)
def test_a_part_that_cannot_vouch_is_unknown_and_says_why(tmp_path, about, divide, spoil, state, said):
    with Team(tmp_path, SQUADS, divide=divide) as team:
        team.send(*quiet(ONE), *quiet(TWO))
        assert team.merged(about)["verdict"] == "no_violation"
        options = spoil(team) or {}
        for names in (None, [TWO]):
            merged = team.merged(about, names, **options)
            assert (merged["verdict"], merged["completeness"]) == ("unknown", "unavailable")
            assert [worker["state"] for worker in merged["workers"]] == ["current", state]
            doubted = [one for one in merged["missions"] if one["verdict"] == "unknown"]
            assert said in json.dumps(doubted[0]["rules"]["budget"])
        assert team.merged(about, [ONE], **options)["verdict"] == ("unknown" if divide else "no_violation")


def test_without_the_streams_end_nothing_is_clear_but_a_violation_stands(by_mission):
    by_mission.send(*quiet(ONE), pay("a", 1, 99, TWO))
    assert outcomes(by_mission.merged(knows_end=False)) == {ONE: "unknown/unavailable", TWO: "violation/unavailable"}


def test_a_mission_is_said_not_to_exist_only_by_workers_that_are_current(by_mission):
    with pytest.raises(NoSuchMission):
        by_mission.merged(names=[TWO])
    assert outcomes(by_mission.merged(names=[TWO], absent=[2])) == {TWO: "unknown/unavailable"}
    assert outcomes(by_mission.merged()) == {None: "unknown/unavailable"}


def test_a_worker_that_has_missed_messages_may_lack_whole_missions_even_after_a_restart(by_mission):
    by_mission.send(pay("a", 1, 99, named_for(2, skip=1)), to=[1])
    by_mission.send(*quiet(TWO))
    by_mission.start(2)
    merged = by_mission.merged()
    assert outcomes(merged) == {TWO: "no_violation/sound", None: "unknown/incomplete"}
    assert "messages 1-1 left the stream" in merged["warnings"][0]


def test_a_checkpoint_whose_stream_is_gone_has_lost_what_came_after_it():
    own, first_of_new_stream = Cursor(Place(9, 100)), Place(1, 200)
    assert own.is_contradicted_by(first_of_new_stream)
    assert not own.has_reached(first_of_new_stream)
    assert not own.rewound(1).after(first_of_new_stream).lost
    assert Cursor(own.place, is_copy=True).rewound(1).after(first_of_new_stream).lost


def test_a_replacement_does_not_vouch_for_outages_that_only_its_forerunner_could_see(tmp_path):
    with Team(tmp_path, SQUADS + "  outage: {when: link_lost, deny: 'True'}\n", count=1) as team:
        team.send(*quiet("watched"))
        assert outcomes(team.merged()) == {"watched": "no_violation/sound"}
        team.start(1, name="replacement")
        team.end = Place()
        team.send(*quiet("watched"))
        team.send(*quiet("later"))
        assert outcomes(team.merged()) == {"watched": "unknown/incomplete", "later": "no_violation/sound"}
        assert team.merged()["missions"][1]["rules"]["budget"]["verdict"] == "no_violation"


def test_a_squad_that_was_never_heard_keeps_the_mission_unknown_until_it_is_closed(team):
    team.send(*marks("end", mission=ONE, a=0, b=0))
    [mission] = team.merged("status")["missions"]
    assert (mission["state"], mission["verdict"]) == ("running", "unknown")
    assert (
        mission["rules"]["budget"]["message"]
        == "c*: 2 agents of this pattern never heard; it needs their events and an end"
    )
    team.order(Command("close", ONE, reason="lost"))
    [mission] = team.merged()["missions"]
    assert (mission["state"], mission["verdict"], mission["closed"]["reason"]) == ("closed", "unknown", "lost")
    team.order(Command("delete", ONE))
    assert team.merged("status")["missions"] == []


def test_one_parts_all_clear_is_not_announced_as_the_missions(team):
    team.send(*marks("end", mission=ONE, a=0, b=0), pay("c1", 1, 99))
    team.merged("status")
    told = [[json.loads(text) for _, text in core.changes.after(0)] for core in team.cores.values()]
    assert {change["type"] for change in told[0]} == {"policy", "part_verdict", "part_state"}
    assert [change["rule"] for change in told[1] if change["type"] == "incident"] == ["large"]


def test_tiers_links_and_warnings_come_from_whoever_has_the_agent(team):
    said = [
        word(1, verdict, agent=agent) | {"mission": ONE} for agent, verdict in (("a", "unknown"), ("c1", "violation"))
    ]
    team.send(*said, pay("a", 1, 1), *marks("end", mission=ONE, a=1, b=0, c1=0, c2=0))
    merged = team.merged()
    [mission] = merged["missions"]
    assert (mission["tiers"]["verdict"], list(mission["tiers"]["squads"])) == ("violation", ["blue", "red"])
    assert list(mission["links"]) == ["a", "b", "c1", "c2"]
    assert not [warning for warning in merged["warnings"] if "never judged" in warning]


def test_a_policy_that_needs_lines_which_were_not_kept_is_refused(team):
    team.send(pay("a", 1, 1), pay("c1", 1, 1))
    for core in team.cores.values():
        with pytest.raises(TeamwatchError, match="Export and delete those missions first"):
            core.set_policy(parse_policy(SQUADS + WHOLE))
        core.set_policy(parse_policy(SQUADS.replace("80", "0")))
    assert team.merged()["missions"][0]["rules"]["large"]["incident_count"] == 2
    with pytest.raises(TeamwatchError, match="other agents' lines"):
        team.start(2, policy=parse_policy(SQUADS + BY_KEY))


@pytest.mark.parametrize("by_squad", [True, False])
def test_folders_that_hold_every_line_as_under_division_by_key_give_the_report_of_check(tmp_path, by_squad):
    unasked = "  unasked: {scope: squad, when: pay, deny: not seen(approve)}\n"
    text = (SQUADS + unasked if by_squad else SQUADS.partition("  budget")[0]) + BY_KEY
    early = [line("b", 1, "approve", START - 1, ONE, to="y"), pay("a", 1, 90), pay("c1", 1, 90)]
    late = [pay("a", 2, 20), *marks("end", mission=ONE, a=2, b=1, c1=1, c2=0)]
    with Team(tmp_path, text) as team:
        for part in (1, 2):
            with (store := team.cores[part].store).transaction():
                store.add_batch(ONE, Batch(team.now, False, encoded(early)))
            team.start(part)
        team.send(*late)
        assert essence(team.merged()) == essence(check(team.policy, early + late).to_dict())
        team.order(Command("delete", ONE))
        assert [core.store.missions() for core in team.cores.values()] == [[], []]


def test_a_data_folder_serves_only_the_part_that_it_was_made_for(team, tmp_path):
    with pytest.raises(TeamwatchError, match=r"a worker that has --part 2/2 --divide '\*'"):
        team.start(2, division=Division(3, ("*",)))
    store = Store(tmp_path / "2")
    with pytest.raises(TeamwatchError, match="the data folder of a worker"):
        Core(team.policy, store, Settings())
    store.close()
    store = Store(tmp_path / "2lone")
    store.touch("m", 0)
    store.close()
    with pytest.raises(TeamwatchError, match="a service without --part"):
        team.start(2, name="lone")
