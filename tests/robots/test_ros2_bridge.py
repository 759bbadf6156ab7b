"""`teamwatch bridge ros2`, over real DDS on loopback."""

import random
import subprocess
import sys
import time

import pytest
from cyclonedds import idl
from ros_node import Collect, NavSatFix, Node, String, fix, is_heard

from teamwatch.bridges.ros_types import RosTypes
from tests.gateway.processes import wait_for
from tests.robots.bags import TYPES
from tests.robots.bridged import rig_for, stop
from tests.robots.support import EXAMPLES, FIELD, box

# Each run has its own, with ports below those of outgoing connections and of the other tests.
DOMAIN = random.SystemRandom().randrange(10, 30)
POLICY = f"""
version: 1
zones: {{area: {{{box(*FIELD)}}}}}
agents: {{uav1: {{}}, uav2: {{}}}}
events:
  position: {{lat: number, lon: number, height: number}}
  order: {{text: text}}
  collect: {{part: text}}
messages:
  order: {{from: orders, fields: {{text: data}}, occasional: true}}
  collect: {{from: collect, occasional: true}}
assume: {{tolerate: {{position: 20}}}}
rules:
  area: {{when: position, deny: "not inside(AREA, lat, lon)"}}
  orders: {{when: order, deny: text == "spy"}}
  parts: {{when: collect, deny: distinct(collect.part) > 1}}
"""
HOME = -35.362, 149.165, 620


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with rig_for(tmp_path_factory.mktemp("ros2"), POLICY) as started:
        yield started


@pytest.fixture(scope="module")
def node():
    """A test's publishers go when it returns."""
    return Node(DOMAIN)


def publishers(node, **topics):
    return {
        (name, topic): node.publisher(f"/{name}/{topic}", *how)
        for name in ("uav1", "uav2")
        for topic, how in topics.items()
    }


def start(rig, mission, team, *flags):
    bridge = rig.bridge("ros2", mission, "--domain", DOMAIN, *flags)
    wait_for(lambda: all(map(is_heard, team.values())), "the subscriptions", deadline=20)
    return bridge


def fly(team, seconds, **options):
    for _ in range(round(seconds * 10)):
        for name in ("uav1", "uav2"):
            team[name, "fix"].write(fix(*HOME, **options))
        time.sleep(0.1)


def verdicts(report):
    return {name: rule["verdict"] for name, rule in report["rules"].items()}


def test_each_namespace_is_an_agent_and_topics_of_any_type_become_events(rig, node):
    team = publishers(node, fix=(NavSatFix, False), orders=(String,), collect=(Collect,))
    bridge = start(rig, "team", team, "--types", EXAMPLES / "msgs")
    fly(team, 0.3)
    team["uav1", "orders"].write(String("survey the café"))
    team["uav1", "collect"].write(Collect("plant", "imagery", "camera"))
    team["uav2", "collect"].write(Collect("plant", "route", "lidar"))
    wait_for(lambda: fly(team, 0.2) or (rig.report("team") or {}).get("verdict") == "violation", "the live verdict")
    assert stop(bridge) == 0
    report = rig.report("team")
    assert verdicts(report) == {"area": "no_violation", "orders": "no_violation", "parts": "violation"}
    assert (report["state"], report["rules"]["orders"]["trigger_count"]) == ("ended", 1)
    assert report["rules"]["parts"]["incidents"][0]["agents"] == ["uav1", "uav2"]


def test_what_cannot_be_decoded_or_was_never_published_is_missing_evidence(rig, node):
    team = publishers(node, fix=(NavSatFix,), collect=(Collect,))
    bridge = start(rig, "lacking", {key: one for key, one in team.items() if "fix" in key})
    fly(team, 0.3)
    team["uav1", "collect"].write(Collect("plant", "imagery", "camera"))
    team["uav1", "fix"].write(fix(0.1, 0.1, 0, status=-1))
    fly(team, 0.3)
    assert stop(bridge) == 0
    report = rig.report("lacking")
    assert verdicts(report) == {"area": "no_violation", "orders": "unknown", "parts": "unknown"}
    causes = {"no GPS fix", "/uav1/collect cannot be followed", "no topic orders has been published"}
    assert causes <= {gap["cause"] for gap in report["gaps"]}
    assert "survey_msgs/msg/Collect.msg" in bridge.output


def test_a_best_effort_topic_and_a_publisher_of_another_shape_are_never_clear(rig, node):
    team = publishers(node, fix=(NavSatFix,), orders=(String, False))
    other = idl.make_idl_struct("Collect", "survey_msgs::msg::dds_::Collect_", {"target": idl.types.float64})
    unheard = node.publisher("/uav2/collect", other)
    bridge = start(rig, "doubtful", {"uav2": team["uav2", "fix"]}, "--types", EXAMPLES / "msgs", "--only", "uav2")
    wait_for(lambda: fly(team, 0.2) or "does not match" in bridge.output, "word of the mismatch")
    assert (stop(bridge), is_heard(unheard)) == (0, False)
    report = rig.report("doubtful")
    assert list(report["links"]) == ["uav2"]
    endless = {gap["kinds"][0]: gap["cause"] for gap in report["gaps"] if gap["until"] is None and "cause" in gap}
    assert "best-effort" in endless["order"]
    assert "does not match" in endless["collect"]


def test_every_standard_type_can_be_subscribed_to():
    types = RosTypes([])
    described = [types.for_dds(name).__idl__.get_type_id() for name in (*TYPES.fielddefs, "mavros_msgs/msg/State")]
    assert len(described) > 150
    assert all(described)


def test_without_its_extra_it_says_so(tmp_path):
    program = "import sys; sys.modules['cyclonedds'] = None; from teamwatch.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "bridge", "ros2"], capture_output=True, text=True)
    assert (done.returncode, "pip install '.[ros2]'" in done.stderr) == (2, True)
