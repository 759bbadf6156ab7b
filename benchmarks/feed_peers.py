"""The peers of `Monitor.feed`, run where reelay, rtamt and msgspec are. For each batch that it is asked
to judge, it prints the seconds and the incidents.
"""

import json
import sys
import time

from msgspec.json import decode

PARTS = " and ".join(f"(once{{kind: collect, target: *t, part: p{part}}})" for part in range(4))
REELAY = {
    "authorisation": "exists[z]. ({kind: enter, zone: *z} and (not (once{kind: authorize, zone: *z})))",
    "dossier": f"exists[t]. ({{kind: collect, target: *t}} and {PARTS})",
}
RTAMT = "(enter > 0.5) and not once((collect > 0.5) and once(authorize > 0.5))"
KINDS = ("enter", "collect", "authorize")


def reelay_monitor(rule):
    import reelay

    update = reelay.discrete_timed_monitor(pattern=REELAY[rule], condense=False).update
    # Reelay keeps a field's last value while it is absent.
    blank = {"zone": "", "target": "", "part": ""}
    return lambda number, line: update(blank | decode(line))["value"]


def rtamt_monitor():
    import rtamt

    monitor = rtamt.StlDiscreteTimeOnlineSpecification()
    for kind in KINDS:
        monitor.declare_var(kind, "float")
    monitor.spec = RTAMT
    monitor.parse()
    signals = {kind: [(other, float(other == kind)) for other in KINDS] for kind in (*KINDS, None)}
    return lambda number, line: monitor.update(number, signals.get(decode(line)["kind"], signals[None])) > 0


def main(rule, log):
    is_broken = reelay_monitor(rule) if rule in REELAY else rtamt_monitor()
    with open(log, "rb") as file:
        lines = list(enumerate(file))
    for request in sys.stdin:
        batch, began = lines[slice(*json.loads(request))], time.process_time()
        found = [number for number, line in batch if is_broken(number, line)]
        print(json.dumps([time.process_time() - began, found]), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
