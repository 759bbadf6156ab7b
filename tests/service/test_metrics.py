import pytest
from prometheus_client.parser import text_string_to_metric_families

from teamwatch.service.metrics import Load, exposition
from tests.service.support import START, line

POLICY = """
version: 1
agents: {a: {}}
events: {pay: {amount: amount}, enter: {}, leave: {}, ping: {}}
rules:
  alone: {when: ping, deny: "False"}
"""


@pytest.mark.parametrize(
    ("rule", "kinds"),
    [
        ("when: pay, deny: 'sum(pay.amount, within=5) > 100'", 0),
        ("when: pay, deny: 'seen(enter, next=1) and amount > 1'", 0),
        ("when: ping, deny: 'sum(pay.amount) > 1000000'", 0),
        ("when: ping, deny: 'sum(pay.amount, until=leave) > 1000000'", 2),
        ("when: ping, deny: 'seen(enter, until=leave)'", 2),
        ("when: enter, deny: 'duration(enter, until=leave, within=0) > 5'", 2),
        ("when: mission_end, deny: 'not seen(pay)'", 1),
    ],
)
def test_the_events_that_a_rule_keeps_for_good_are_those_that_the_horizon_leaves(open_harness, rule, kinds):
    harness, rounds = open_harness(POLICY + f"  r: {{{rule}}}\n", horizon=1), 600
    acts = ["enter", "leave", "pay", "ping"] * rounds
    harness.send(*(line("a", seq, kind, START + seq, amount=1) for seq, kind in enumerate(acts, 1)))
    harness.wait(3600)
    harness.send(line("a", len(acts), "heartbeat", START + len(acts)))
    metrics = text_string_to_metric_families(exposition(harness.core, Load(0, 0, 0), []).decode())
    samples = {(sample.name, *sample.labels.values()): sample.value for one in metrics for sample in one.samples}
    assert [samples["teamwatch_events_kept_for_good", name] for name in ("r", "alone")] == [kinds * rounds, 0]
    assert 0 <= samples["teamwatch_events_in_memory",] - kinds * rounds < 10
