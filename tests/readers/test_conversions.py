"""Fields, constants and scales under `source`."""

import pytest

import teamwatch
from teamwatch.checking import check_logs
from teamwatch.errors import LogError, PolicyError
from teamwatch.evidence.lines import Record
from teamwatch.readers import read

PUMP = """
  agent: {const: pump}
  kind: {const: reading}
  time: {from: uptime, scale: 0.001}
  depth: {from: "Depth (ft)", scale: 0.3048}
  site: Location
"""


def policy(source=PUMP, events="reading: {depth: number, site: optional text}", rules="{}"):
    return teamwatch.parse_policy(f"version: 1\nsource: {source}\nevents: {{{events}}}\nrules: {rules}")


def items(tmp_path, text, policy, name="log.csv"):
    (tmp_path / name).write_text(text)
    return list(read([str(tmp_path / name)], None, policy))


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("a.csv", "Pump log, north\nUptime,depth (ft),location\n1500,10,well\n", "no_violation"),
        ("a.txt", "Uptime;Depth (ft);Location\n1500;10,1;well\n", "violation"),
        ("a.csv", "uptime,Depth (ft),Location\n1500,deep,well\n", "unknown"),
        ("a.jsonl", '{"uptime": 1500, "Depth (ft)": 10.1, "Location": "well"}', "violation"),
        ("a.jsonl", '{"agent": "pump", "kind": "reading", "time": 1.5, "depth": 4, "site": "well"}', "violation"),
    ],
)
def test_a_log_is_read_in_the_policys_names_and_units(tmp_path, name, text, verdict):
    rules = policy(
        rules="""{r: {when: 'reading(site == "well", time == 1.5, agent == "pump")', deny: depth > 3.048}}"""
    )
    rule = check_logs(rules, items(tmp_path, text, rules, name), name, True, False).missions[0].rules["r"]
    assert (rule.verdict, rule.trigger_count) == (verdict, 1)


def test_a_table_that_names_nothing_of_the_policys_is_refused(tmp_path):
    with pytest.raises(LogError, match='no column is named "uptime"'):
        items(tmp_path, "a,b\n1,2\n", policy())


def test_a_flights_table_takes_them_too(tmp_path):
    source = """
      agent: {const: scout}
      time: {from: tick, scale: 0.1}
      lat: {from: N, scale: 0.0000001}
      lon: E
      height: {from: up(yards), scale: 0.9144}
      speed: {from: speed(mph), scale: 0.44704}
      alt: {const: 400}
    """
    rules = policy(source, "position: {lat: number, lon: number, alt: number, height: number, speed: number}")
    found = items(tmp_path, "tick,N,E,up(yards),speed(mph)\n15,470000000,8,1,10\n", rules)
    first = next(item.data for item in found if isinstance(item, Record))
    place = {"lat": 47, "lon": 8, "alt": 400, "height": 0.914, "speed": 4.4704}
    assert first == {"agent": "scout", "kind": "position", "seq": 1, "time": 1.5, **place}


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("{dept: d}", "depth"),
        ("{depth: {from: depth, scale: 2}}", "another name"),
        ("{site: {from: s, scale: 2}}", "a field that is a number"),
        ("{depth: {from: d, scale: 0}}", "other than 0"),
        ("{depth: {const: deep}}", "must be one"),
        ("{time: {const: 1}}", "cannot be"),
        ("{agent: {from: a, const: b}}", "a column's name"),
    ],
)
def test_a_bad_entry_is_refused(source, error):
    with pytest.raises(PolicyError, match=error):
        policy(source)
