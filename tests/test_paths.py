"""A path means the same wherever the process goes, and a file with evidence is its owner's alone."""

import os
import shutil
import ssl

import pytest

import teamwatch
from teamwatch.fabric.mqtt_link import MqttLink
from teamwatch.gateway.brokers import BrokerSettings, write_configs
from teamwatch.gateway.database import Database
from teamwatch.gateway.supervisor import Child
from teamwatch.lab.folder import open_folder
from teamwatch.service.span_spool import SpanSpool
from tests.gateway.processes import free_port
from tests.support import run

POLICY = "version: 1\nevents: {pay: {amount: amount}}\nrules: {cap: {when: pay, deny: amount > 10}}\n"
LOG = '{"agent": "a", "kind": "pay", "time": 1, "amount": 11}\n'


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Open to all, as is every new file that nobody protects. The process works elsewhere."""
    for name in ("home", "work", "elsewhere"):
        (tmp_path / name).mkdir(mode=0o755)
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "work")
    (home / "policy.yaml").write_text(POLICY)
    (home / "log.jsonl").write_text(LOG)
    usual = os.umask(0)
    yield home
    os.umask(usual)
    assert not os.path.exists(tmp_path / "work/~")


def is_private(*files):
    return bool(files) and all(file.stat().st_mode & 0o077 == 0 for file in files)


def test_the_command_expands_each_path_and_keeps_its_results_private(home):
    (home / "old.xml").write_text("")
    assert run("check", "~/policy.yaml", "~/log.jsonl", "--html=~/page.html", "--junit=~/old.xml").returncode == 1
    assert run("keygen", "~/a.key").returncode == run("init", "~/log.jsonl", "--output=~/draft.yaml").returncode == 0
    assert is_private(home / "page.html", home / "old.xml", home / "a.key")


def test_a_policy_finds_its_files_and_is_named_as_written(home):
    ring = "[[[0, 0], [0, 0.01], [0.01, 0.01], [0, 0]]]"
    (home / "area.json").write_text(f'{{"type": "Polygon", "coordinates": {ring}}}')
    (home / "zoned.yaml").write_text(POLICY + "zones: {near: {file: area.json}, far: {file: ~/area.json}}\n")
    policy = teamwatch.load_policy("~/zoned.yaml")
    assert (policy.file, len(policy.zones)) == ("~/zoned.yaml", 2)
    with pytest.raises(AssertionError, match="cap"):
        teamwatch.assert_clear("~/policy.yaml", "~/log.jsonl")


def test_a_policy_may_still_come_through_a_pipe(home):
    assert run("check", "/dev/stdin", "~/log.jsonl", stdin=POLICY).returncode == 1


def test_an_outbox_stays_where_it_was_opened_and_an_old_one_becomes_private(home):
    url = f"http://127.0.0.1:{free_port()}"
    run("keygen", "~/a.key")
    teamwatch.Agent("a", url, "~/a.outbox", key="~/a.key").close(0, end=False)
    (home / "a.outbox").chmod(0o644)
    agent = teamwatch.Agent("a", url, "../home/a.outbox")
    os.chdir("/")
    assert (agent.emit("pay"), is_private(*home.glob("a.outbox*"))) == (1, True)
    agent.close(0)


def test_a_new_connection_finds_the_authority_after_a_change_of_directory(home, monkeypatch):
    read = []
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda _, file, *rest: read.append(str(file)))
    link = MqttLink(f"mqtts://127.0.0.1:{free_port()}", "a", "ca.pem", lambda _: None)
    os.chdir("../elsewhere")
    link._new_connection()
    assert read == [str(home.with_name("work") / "ca.pem")] * 2


def test_a_gateways_and_the_spans_files_are_private_in_an_open_folder(home):
    opened = Database(home), SpanSpool(home)
    assert is_private(*home.glob("gateway.sqlite*"))
    assert is_private(*home.glob("spans.db*"))
    for database in opened:
        database.close()


def test_what_a_broker_writes_is_private(home):
    write_configs(BrokerSettings(), home)
    child = Child("broker", [shutil.which("touch"), "its own"], folder=home, log=home / "broker.log")
    child.start()
    child.process.wait()
    assert is_private(*(home / name for name in ("its own", "broker.log", "nats-data", "nats.conf")))


def test_a_studys_folder_stays_where_it_was_opened_and_is_private(home):
    with open_folder("../home", "debate", {}, ()) as folder:
        os.chdir("/")
        folder.write("report.html", "")
    assert is_private(home / "report.html", home / "run.json")
