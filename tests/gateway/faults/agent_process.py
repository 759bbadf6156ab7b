"""One agent of the fault test, run as a script. It flies each order on its standard input, from where it had got to.

Its journal is the true log. An act goes into it as the client reads the clock for its stamp, and so before the outbox
has it; `returned` follows once `emit` has. Of the acts under one number, the last is the one that happened.
"""

import json
import sys
import threading
import time

from teamwatch import load_policy
from teamwatch.fabric.agent import Agent

TIME_TO_DELIVER = 60


def fly(name, url, outbox, policy, key, order, write):
    about_to = None

    def clock():
        now = round(time.time(), 6)
        if about_to and threading.current_thread() is threading.main_thread():
            write({"act": {"agent": name, "mission": order["mission"], "time": now, **about_to}})
        return now

    agent = Agent(name, url, outbox, mission=order["mission"], policy=policy, key=key, heartbeat=0.2, clock=clock)
    write({"resumed": agent.seq})
    for seq, (offset, kind, fields) in list(enumerate(order["acts"], 1))[agent.seq :]:
        time.sleep(max(0, order["start"] + offset - time.time()))
        about_to = {"seq": seq, "kind": kind, **fields}
        write({"returned": agent.emit(kind, **fields)})
    about_to = None if agent.ended else {"seq": len(order["acts"]), "kind": "end"}
    write({"closed": agent.close(TIME_TO_DELIVER)})


def main(name, url, outbox, policy_file, key=None):
    policy = load_policy(policy_file)
    print("ready", flush=True)
    for line in sys.stdin:
        order = json.loads(line)
        with open(order["journal"], "a", buffering=1) as journal:
            fly(name, url, outbox, policy, key, order, lambda entry: journal.write(json.dumps(entry) + "\n"))


if __name__ == "__main__":
    main(*sys.argv[1:])
