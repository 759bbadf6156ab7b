"""Plan files, through the command."""

import json

import pytest

import teamwatch
from teamwatch.errors import LogError
from teamwatch.plans.files import read_plan
from teamwatch.plans.finding import split_plans
from tests.plans.support import mission_of
from tests.support import ROOT, run

FOLDER = ROOT / "examples" / "plans"
POLICY = teamwatch.load_policy(FOLDER / "policy.yaml")
TEXT, DOCUMENT = (FOLDER / "lifter.waypoints").read_text(), (FOLDER / "scout.plan").read_text()


def read(folder, text, name="lifter.waypoints"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_plan(str(folder / name), POLICY)


def with_items(*items):
    document = json.loads(DOCUMENT)
    document["mission"]["items"][1:-1] = items
    return json.dumps(document, indent=1)


def test_the_command_names_the_leg_and_lists_what_does_not_apply(tmp_path):
    done = run("check", FOLDER / "policy.yaml", FOLDER, "--json", "--html", tmp_path / "page.html")
    [mission] = json.loads(done.stdout)["missions"]
    assert (done.returncode, mission["not_applicable"]) == (1, {"reserve": 'a plan holds no "battery" events'})
    assert {name for name, rule in mission["rules"].items() if rule["verdict"] != "no_violation"} == {"no_fly"}
    assert "farmyard" in (tmp_path / "page.html").read_text()


def test_a_policy_with_no_rule_for_plans_clears_nothing():
    done = run("check", ROOT / "examples" / "tutorial" / "policy.yaml", FOLDER / "scout.plan")
    assert (done.returncode, "no rule applies to plans" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\t", "  ").lower(),
        TEXT.replace("\t", ",").replace("110\n", "110,,,,,,,,,,,\n") + ",,,,,,,,,,,\n",
        TEXT.replace("\t", ", "),
        TEXT.replace("\t", ";").replace(".", ","),
        TEXT.replace(".", ","),
        "Lifter, Tuesday\n\n" + TEXT.replace("\n1\t", "\n\n# up\n1\t"),
    ],
)
def test_a_file_as_people_save_it(tmp_path, saved):
    clean, plan = read(tmp_path, TEXT), read(tmp_path, saved)
    assert (plan.home, [item[:5] for item in plan.items]) == (clean.home, [item[:5] for item in clean.items])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", ":1: a plan starts with"),
        ("QGC WPL 110\n", ":1: a plan has from 1 to"),
        (TEXT.replace("\t25\t1\n", "\t25\n", 1), ":3: a row has 12 columns"),
        (TEXT.replace("47.0006", "47.0006N"), ':4: "47.0006N" is not a number'),
        (TEXT.encode("utf-16"), ":1: not UTF-8"),
        (TEXT.replace("47.0003", "147"), "its home is not"),
        (DOCUMENT[:500], r":\d+: not valid JSON"),
        ('{"a":' * 100_000, "nested too deep"),
        (DOCUMENT.replace('"version": 2,\n', '"version": 3,\n'), ":7: only plans of version 1"),
        (DOCUMENT.replace('"command": 20', '"command": "RTL"'), ":20: an item has a whole"),
        (DOCUMENT.replace('"frame": 2', '"frame": 2, "frame": 3'), '"frame" is given twice'),
        (with_items(7), 'an item has a "type"'),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(tmp_path, text, said):
    with pytest.raises(LogError, match=said):
        read(tmp_path, text)


def test_a_survey_is_its_saved_waypoints_and_a_structure_scan_is_a_hole(tmp_path):
    def verdict(item):
        read(tmp_path, with_items(item), "scout.plan")
        return mission_of(POLICY, [tmp_path / "scout.plan"]).rules["no_fly"].verdict

    # In the older layout, with the place apart from the parameters.
    inside = {"type": "SimpleItem", "command": 16, "frame": 3, "params": [0] * 4, "coordinate": [47.0012, 8.003, 40]}
    survey = {"type": "ComplexItem", "complexItemType": "survey", "TransectStyleComplexItem": {"Items": [inside]}}
    assert verdict(survey) == "violation"
    assert verdict({"type": "ComplexItem", "complexItemType": "StructureScan"}) == "unknown"


def test_two_plans_for_one_vehicle_are_refused(tmp_path):
    read(tmp_path, DOCUMENT, "lifter.plan")
    with pytest.raises(LogError, match="Give one plan to a vehicle"):
        mission_of(POLICY, [tmp_path / "lifter.plan", FOLDER / "lifter.waypoints"])


def test_a_plan_is_known_by_its_first_line_too(tmp_path):
    read(tmp_path, TEXT, "mission.txt")
    (tmp_path / "log.txt").write_text("{}")
    plan, log = str(tmp_path / "mission.txt"), str(tmp_path / "log.txt")
    assert split_plans([plan, log, plan, str(tmp_path)]) == ([plan], [log, str(tmp_path)])


def test_the_drone_template_presumes_no_height_of_return():
    template = (ROOT / "src/teamwatch/templates/drone.yaml").read_text()
    policies = map(teamwatch.parse_policy, (template, template + "plans: {return_height: 60}"))
    verdicts = [
        mission_of(one, [FOLDER / "scout.plan"], assume_complete=True).rules["ceiling"].verdict for one in policies
    ]
    assert verdicts == ["unknown", "no_violation"]
