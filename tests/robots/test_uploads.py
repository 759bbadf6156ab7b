"""Plans and commands that a ground station sends are evidence, in a log and on a link."""

import json
import re
import time

import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from radio import Radio, send_udp, write_tlog

from teamwatch.cli import check
from tests.gateway.processes import wait_for
from tests.robots.bridged import rig_for, stop
from tests.robots.support import PLACE, policy, policy_text, rule_on

HOME, INSIDE, OUTSIDE = (-35.362, 149.165), (-35.361, 149.166, 50), (-35.35, 149.166, 150)
KINDS = f"""{PLACE}, upload: {{safe: bool, broken: list}},
  command: {{name: text, lat: optional number, lon: optional number, height: optional number}}"""
START = 1_780_000_000


def session(*steps, start=START, has_station=True):
    """A vehicle stands at home. In each second, one step gives what it and the ground station say."""
    vehicle, station = Radio(1, start - 100), Radio(255, start - 100)
    for now, step in enumerate([None, *steps, None], int(start)):
        yield from (vehicle.heartbeat(now, False), vehicle.gps_time(now), vehicle.gps_status(now))
        yield vehicle.position(now, *HOME, 600, 0)
        if has_station:
            yield station.send(now, station.link.heartbeat_encode(mavlink.MAV_TYPE_GCS, 8, 0, 0, 0))
        yield from step(vehicle, station, now) if step else ()


def upload(*waypoints, lost=(), is_download=False):
    def step(vehicle, station, now):
        sender, target = (vehicle, 255) if is_download else (station, 1)
        rows = [(16, *HOME, 0), (22, 0, 0, 20), *((16, *one) for one in waypoints), (21, 0, 0, 0)]
        packets = [sender.send(now, sender.link.mission_count_encode(target, 1, len(rows)))]
        for seq, (command, lat, lon, level) in enumerate(rows):
            if not is_download:
                packets.append(vehicle.send(now, vehicle.link.mission_request_int_encode(255, 1, seq)))
            item = target, 1, seq, 6, command, 0, 1, 0, 0, 0, 0, round(lat * 1e7), round(lon * 1e7), level
            packets += [sender.send(now, sender.link.mission_item_int_encode(*item))] * (seq not in lost)
        return packets + ([] if is_download else [vehicle.send(now, vehicle.link.mission_ack_encode(255, 1, 0))])

    return step


def reposition(lat, lon, height):
    def step(vehicle, station, now):
        given = 1, 1, 6, mavlink.MAV_CMD_DO_REPOSITION, 0, 0, -1, 0, 0, 0, round(lat * 1e7), round(lon * 1e7), height
        return [station.send(now, station.link.command_int_encode(*given))]

    return step


def unheard_upload(vehicle, station, now):
    asks = vehicle.link.mission_request_int_encode(255, 1, 0), vehicle.link.mission_ack_encode(255, 1, 0)
    return [vehicle.send(now, message) for message in asks]


@pytest.mark.parametrize(
    ("steps", "verdicts"),
    [
        ([], []),
        ([upload(INSIDE)], ["no_violation"]),
        ([upload(INSIDE, OUTSIDE)], ["violation"]),
        ([upload(OUTSIDE, is_download=True)], ["violation"]),
        ([upload(INSIDE, OUTSIDE, lost=[3])], ["unknown"]),
        ([unheard_upload], ["unknown"]),
        ([upload(OUTSIDE), upload(OUTSIDE, is_download=True), upload(INSIDE)], ["violation", "no_violation"]),
    ],
)
def test_check_judges_the_plans_in_a_log_with_nothing_declared(tmp_path, capsys, steps, verdicts):
    (rules := tmp_path / "policy.yaml").write_text(policy_text(events=PLACE))
    write_tlog(log := tmp_path / "link.tlog", session(*steps))
    given = str(rules), [str(log)], None, False, False
    status = check.run(*given, True, "low", False, None, None)
    flight, *plans = json.loads(capsys.readouterr().out)["missions"]
    assert (flight["verdict"], [one["verdict"] for one in plans]) == ("no_violation", verdicts)
    assert status == (1 if "violation" in verdicts else 3 if "unknown" in verdicts else 0)
    assert check.run(*given, False, "low", False, None, None) == status
    assert ("mission uploaded plans" in capsys.readouterr().out) == bool(verdicts)


@pytest.mark.parametrize(
    ("when", "deny", "steps", "has_station", "verdict"),
    [
        ("command(present(lat))", "not inside(AREA, lat, lon)", [reposition(*OUTSIDE)], True, "violation"),
        ("command", 'name == "DO_REPOSITION" and height > 120', [reposition(*INSIDE)], True, "no_violation"),
        ("command", "height > 120", [], False, "unknown"),
        ("command", "height > 120", [lambda *given: reposition(*OUTSIDE)(*given)[:0]], True, "unknown"),
    ],
)
def test_commands_are_events_and_a_station_that_is_not_heard_is_a_hole(
    tmp_path, when, deny, steps, has_station, verdict
):
    write_tlog(log := tmp_path / "link.tlog", session(*steps, has_station=has_station))
    assert rule_on(policy(deny, when, events=KINDS), log).verdict == verdict


def test_the_bridge_judges_an_upload_and_the_service_raises_an_alert(tmp_path):
    text = policy_text(events=KINDS) + "  sound_plan: {when: upload, deny: not safe}\n"
    with rig_for(tmp_path, text) as rig:
        bridge = rig.bridge("mavlink", "planned", "--port", 0)
        port = int(re.search(r"UDP port (\d+)", bridge.output)[1])
        send_udp(port, session(None, upload(INSIDE, OUTSIDE), start=time.time() - 5), speed=20)
        bridge.wait_to_say("mav1 was sent a plan that breaks r")
        alerts = wait_for(lambda: rig.service.http.get("/v1/alerts").json()["alerts"], deadline=30)
        stop(bridge)
    assert [alert["rule"] for alert in alerts] == ["sound_plan"]
