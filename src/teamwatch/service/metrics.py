"""The service's figures, for Prometheus. No label holds an agent's or a mission's text."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, get_args

from teamwatch.errors import needs
from teamwatch.policy.model import SEVERITIES
from teamwatch.service.core import Core
from teamwatch.service.inbox import State
from teamwatch.store.inbox import Filter
from teamwatch.verdict import Verdict

with needs("live"):
    from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector


@dataclass(eq=False)
class _Snapshot(Collector):
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


class Load(NamedTuple):
    busy_seconds: float
    bytes_waiting: int
    pending_approvals: int


def exposition(core: Core, load: Load, timers: Iterable[Collector]) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    metrics = [
        CounterMetricFamily("teamwatch_busy_seconds", "Time spent storing, judging and reporting.", load.busy_seconds),
        GaugeMetricFamily("teamwatch_bytes_waiting", "Bodies over HTTP that are not yet stored.", load.bytes_waiting),
        GaugeMetricFamily("teamwatch_pending_approvals", "Acts that wait for a person.", load.pending_approvals),
    ]
    for collector in (_Snapshot([*_of_core(core), *_of_inbox(core), *metrics]), *timers):
        registry.register(collector)
    return generate_latest(registry)


def _of_inbox(core: Core) -> Iterator[Metric]:
    alerts = GaugeMetricFamily("teamwatch_alerts", "Alerts by state and severity.", labels=["state", "severity"])
    for state in get_args(State):
        for rank, severity in enumerate(SEVERITIES):
            alerts.add_metric(
                [state, severity], core.store.inbox.count("alert", Filter(state=[state], severity=[rank]))
            )
    refusals = CounterMetricFamily("teamwatch_refusals", "Acts refused since the start, by rule.", labels=["rule"])
    for name in ("", *core.policy.rules):
        refusals.add_metric([name], core.changes.refusals[name])
    yield from (alerts, refusals)


def _of_core(core: Core) -> Iterator[Metric]:
    loaded = core.missions.loaded.values()
    yield CounterMetricFamily("teamwatch_lines_stored", "New lines of evidence.", core.counts["stored"])
    yield CounterMetricFamily("teamwatch_lines_refused", "Lines that were bad or forged.", core.counts["refused"])
    yield CounterMetricFamily("teamwatch_failed_signatures", "Lines without a true seal.", core.forged.total())
    yield CounterMetricFamily("teamwatch_changes", "Changes announced.", core.changes.last)
    yield GaugeMetricFamily("teamwatch_missions_in_memory", "Missions held in memory.", len(loaded))
    yield GaugeMetricFamily("teamwatch_partitions", "Of the 64, those that it judges.", len(core.missions.partitions))
    yield GaugeMetricFamily("teamwatch_events_in_memory", "Their events.", sum(one.live.event_count for one in loaded))
    yield GaugeMetricFamily(
        "teamwatch_links_lost", "Their silent agents.", sum(len(one.journal.lost) for one in loaded)
    )
    lasting = GaugeMetricFamily("teamwatch_events_kept_for_good", "Those that no horizon lets go.", labels=["rule"])
    kept = sum((Counter(one.live.kept_for_good()) for one in loaded), Counter[str]())
    for name in core.policy.rules:
        lasting.add_metric([name], kept[name])
    rows = (row for row in core.store.missions() if row.name not in core.missions.loaded)
    statuses = [core.missions.stored_status(row, -1, core.now()) for row in rows]
    statuses += [one.status() for one in loaded if one.statuses]
    missions = GaugeMetricFamily("teamwatch_missions", "Missions by state and verdict.", labels=["state", "verdict"])
    states = Counter((status["state"], status["verdict"]) for status in statuses)
    rules = GaugeMetricFamily("teamwatch_rule_verdicts", "Missions by a rule's verdict.", labels=["rule", "verdict"])
    verdicts = Counter((name, rule["verdict"]) for status in statuses for name, rule in status["rules"].items())
    for verdict in Verdict:
        for state in ("running", "ended", "closed"):
            missions.add_metric([state, verdict.value], states[state, verdict])
        for name in core.policy.rules:
            rules.add_metric([name, verdict.value], verdicts[name, verdict])
    yield from (lasting, missions, rules)
