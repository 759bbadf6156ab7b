"""The service's figures, for Prometheus. No label holds an agent's or a mission's text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from teamwatch.errors import needs
from teamwatch.service.core import Core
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


def exposition(core: Core, busy_seconds: float, bytes_waiting: int) -> bytes:
    registry = CollectorRegistry()
    ProcessCollector(registry=registry)
    load = [
        CounterMetricFamily("teamwatch_busy_seconds", "Time spent storing, judging and reporting.", busy_seconds),
        GaugeMetricFamily("teamwatch_bytes_waiting", "Bodies over HTTP that are not yet stored.", bytes_waiting),
    ]
    registry.register(_Snapshot([*_of_core(core), *load]))
    return generate_latest(registry)


def _of_core(core: Core) -> Iterator[Metric]:
    loaded = core.missions.loaded.values()
    yield CounterMetricFamily("teamwatch_lines_stored", "New lines of evidence.", core.counts["stored"])
    yield CounterMetricFamily("teamwatch_lines_refused", "Lines that were bad or forged.", core.counts["refused"])
    yield CounterMetricFamily("teamwatch_failed_signatures", "Lines without a true seal.", core.forged.total())
    yield CounterMetricFamily("teamwatch_changes", "Changes announced.", core.changes.last)
    yield GaugeMetricFamily("teamwatch_missions_in_memory", "Missions held in memory.", len(loaded))
    yield GaugeMetricFamily("teamwatch_events_in_memory", "Their events.", sum(one.live.event_count for one in loaded))
    yield GaugeMetricFamily(
        "teamwatch_links_lost", "Their silent agents.", sum(len(one.journal.lost) for one in loaded)
    )
    lasting = GaugeMetricFamily("teamwatch_events_kept_for_good", "Those that no horizon lets go.", labels=["rule"])
    kept = sum((Counter(one.live.kept_for_good()) for one in loaded), Counter[str]())
    for name in core.policy.rules:
        lasting.add_metric([name], kept[name])
    statuses = [*core.missions.unloaded.values(), *(one.status() for one in loaded if one.statuses)]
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
