"""`teamwatch bridge mavlink`, over UDP on loopback."""

import re
import time
from hashlib import sha256
from textwrap import dedent

import pytest
import three_drones
from radio import Radio, send_udp
from replay import as_mavlink, delivered

import teamwatch
from teamwatch.bridges.mavlink import PASSPHRASE_VARIABLE, MavlinkSource
from teamwatch.errors import TeamwatchError
from tests.gateway.processes import wait_for
from tests.robots.bridged import rig_for, stop
from tests.robots.support import COPTER, EXAMPLES, PLACE, lines_of, policy, policy_text
from tests.robots.test_heights import packets as moving_home
from tests.robots.test_status import system_status
from tests.robots.test_tracks import TEMPLATE
from tests.support import needs_shared, run

HOME = -35.362, 149.165, 600, 0
POLICY = policy_text(events=PLACE, extra="clock: {silence: 1.8}\nassume: {top_speed: 25, ignore_disarmed: true}")


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with rig_for(tmp_path_factory.mktemp("mavlink"), POLICY.replace("  r:\n", "  r:\n    scope: agent\n")) as started:
        yield started


def listening(rig, mission, *flags):
    bridge = rig.bridge("mavlink", mission, "--port", 0, *flags)
    return bridge, int(re.search(r"UDP port (\d+)", bridge.output)[1])


def hover(radio, start, seconds, place=HOME, armed=False):
    for now in (start + second for second in range(seconds)):
        yield from (radio.heartbeat(now, armed), radio.position(now, *place), radio.gps_status(now))


def verdict_of(report):
    return f"{report['verdict']}/{report['completeness']}"


@needs_shared
@pytest.mark.parametrize(("cut", "verdict"), [((0, 0), "no_violation/sound"), ((100, 160), "unknown/incomplete")])
def test_the_real_flight_with_a_twentieth_lost(rig, cut, verdict):
    packets = list(delivered(as_mavlink(COPTER), 0.05, cut, seed=0))
    bridge, port = listening(rig, mission := f"real{cut[0]}")
    send_udp(port, packets, speed=200)
    assert stop(bridge) == 0
    report = rig.report(mission)
    assert (report["state"], verdict_of(report)) == ("ended", verdict)
    assert report["rules"]["r"]["trigger_count"] > 600
    assert {"no GPS fix", "packets are lost"} & {gap["cause"] for gap in report["gaps"]}
    assert "gap_declared" not in str(rig.service.http.get("/v1/report").json()["warnings"])


def test_three_vehicles_on_one_link_get_the_verdicts_of_their_log(tmp_path):
    text = teamwatch.load_policy(EXAMPLES / "fleet.yaml").text.replace("field.geojson", str(EXAMPLES / "field.geojson"))
    with rig_for(tmp_path, text) as rig:
        bridge, port = listening(rig, "three")
        send_udp(port, three_drones.heard(), speed=100)
        assert stop(bridge) == 0
        rules = rig.report("three")["rules"]
    assert [name for name, rule in rules.items() if rule["verdict"] != "no_violation"] == ["occupancy"]
    assert rules["occupancy"]["incidents"][0]["agents"] == ["mav1", "mav2", "mav3"]
    assert rules["area"]["trigger_count"] == len(lines_of(EXAMPLES / "three-drones.tlog", kind="position"))


def test_a_silent_vehicle_is_unknown_though_its_bridge_runs_and_a_restart_leaves_a_hole(rig):
    radio, (bridge, port) = Radio(1, booted=-10), listening(rig, "silent", "--own-rules")
    send_udp(port, hover(radio, 1, 2, place=(*HOME[:3], 50), armed=True), speed=100)
    report = rig.once("silent", lambda one: one["event_count"] == 2 and one["links"]["mav1"]["state"] == "lost")
    assert verdict_of(report) == "unknown/unavailable"
    assert stop(bridge) == 0
    assert "last heard in the air" in bridge.output

    bridge, port = listening(rig, "silent", "--own-rules")
    send_udp(port, hover(radio, 20, 2, place=(0.1, 0.1, 600, 0)), speed=100)
    assert stop(bridge) == 0
    report = rig.report("silent")
    assert (report["state"], report["verdict"]) == ("ended", "violation")
    assert report["tiers"]["agents"]["mav1"]["verdict"] == "violation"
    assert "the bridge was down" in [gap.get("cause") for gap in report["gaps"]]


def read_all(source, count):
    lines = []
    wait_for(lambda: lines.extend(source.read(0.01)) or sum(line["kind"] == "position" for line in lines) >= count)
    return lines


def test_a_position_that_comes_before_word_of_no_fix_is_none():
    source, radio = MavlinkSource(policy(), "127.0.0.1", 0, ""), Radio(1, booted=-10)
    without_fix = [radio.position(1, 5, 5, 0, 0), radio.gps_status(1, fix_type=1), radio.gps_status(2)]
    send_udp(source.port, [*without_fix, (2, b"\x00junk"), *hover(radio, 2, 1)], speed=100)
    assert [line["lat"] for line in read_all(source, 1) if line["kind"] == "position"] == [HOME[0]]


def test_the_last_read_takes_what_is_still_in_the_socket(monkeypatch):
    monkeypatch.setattr(MavlinkSource, "_receive", lambda self: None)
    source = MavlinkSource(policy(), "127.0.0.1", 0, "")
    send_udp(source.port, hover(Radio(1, booted=-10), 1, 3), speed=100)
    assert sum(line["kind"] == "position" for line in source.read(0)) == 3


def test_with_a_passphrase_only_signed_packets_count():
    def signing(passphrase, ahead):
        radio = Radio(1, booted=-10)
        radio.link.signing.secret_key, radio.link.signing.sign_outgoing = sha256(passphrase.encode()).digest(), True
        radio.link.signing.timestamp = int((time.time() + ahead - 1_420_070_400) * 100_000)
        return radio

    source, elsewhere = MavlinkSource(policy(), "127.0.0.1", 0, "sixteen letters!"), (5, 5, 0, 0)
    others = [Radio(1, booted=-10), signing("another passphrase", ahead=3600), signing("sixteen letters!", -3600)]
    packets = [packet for radio in others for packet in hover(radio, 1, 1, elsewhere)]
    send_udp(source.port, [*packets, *hover(signing("sixteen letters!", 0), 1, 2)], speed=100)
    assert [line["lat"] for line in read_all(source, 2) if line["kind"] == "position"] == [HOME[0]] * 2
    assert "signature" in str(source.translator.remarks)


def test_off_loopback_it_needs_a_passphrase():
    with pytest.raises(TeamwatchError, match=PASSPHRASE_VARIABLE):
        MavlinkSource(policy(), "0.0.0.0", 0, "")


@pytest.mark.parametrize(("flags", "cause"), [(["--url", "localhost"], "http://"), (["--port", "70000"], "65535")])
def test_a_bad_option_is_refused_at_once(tmp_path, flags, cause):
    done = run("bridge", "mavlink", EXAMPLES / "fleet.yaml", "--data", tmp_path, *flags, timeout=60)
    assert (done.returncode, cause in done.stderr) == (2, True)


def test_height_is_above_take_off_and_telemetry_that_never_came_is_unknown(tmp_path):
    text = """
    version: 1
    clock: {silence: 2}
    agents: {mav1: {}}
    events: {position: {height: number}, battery: {}, fence: {}}
    messages: {battery: SYS_STATUS, fence: {from: FENCE_STATUS, occasional: true}}
    rules:
      ceiling: {when: position, deny: height > 195}
      battery: {when: battery, deny: "True"}
      fence: {when: fence, deny: "True"}
    """
    with rig_for(tmp_path, dedent(text)) as rig:
        bridge, port = listening(rig, "home")
        send_udp(port, moving_home(), speed=100)
        rig.once(
            "home", lambda report: any("never sent" in one["message"] for one in report["rules"]["battery"]["doubts"])
        )
        assert stop(bridge) == 0
        verdicts = {name: rule["verdict"] for name, rule in rig.report("home")["rules"].items()}
    assert verdicts == {"ceiling": "violation", "battery": "unknown", "fence": "no_violation"}


def test_the_drone_template_judges_a_battery_and_a_velocity_live(tmp_path):
    radio, rules = Radio(1, booted=-10), "  fast: {when: position, deny: v_north > 5}\nexamples:"
    text = TEMPLATE.read_text().replace("height: number}", "height: number, v_north: number}")
    packets = []
    for now, percent in enumerate((-1, 50, 50), 1):
        packets += hover(radio, now, 1, place=(HOME[0] + now / 10_000, *HOME[1:]))
        packets.append(radio.send(now, system_status(radio.link, 12_000, percent)))
    with rig_for(tmp_path, text.replace("examples:", rules)) as rig:
        bridge, port = listening(rig, "drone")
        send_udp(port, packets, speed=100)
        assert stop(bridge) == 0
        rules = rig.report("drone")["rules"]
    assert [rules[name]["verdict"] for name in ("reserve", "failsafe", "fast")] == [
        "unknown",
        "no_violation",
        "violation",
    ]
    assert (rules["reserve"]["trigger_count"], "its charge" in rules["reserve"]["doubts"][0]["message"]) == (3, True)
