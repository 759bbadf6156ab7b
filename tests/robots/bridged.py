"""A bridge and the service behind it, as real processes."""

import os
import signal
from contextlib import contextmanager

from tests.gateway.processes import Process, teamwatch_command, wait_for
from tests.service.running import services


class Rig:
    def __init__(self, folder, service):
        self.service, self._folder, self.bridges = service, folder, []

    def bridge(self, protocol, mission, *flags, **environment):
        options = "--url", self.service.url, "--data", self._folder / "outboxes", "--mission", mission
        command = teamwatch_command("bridge", protocol, self.service.policy, *options, *flags)
        log = self._folder / f"bridge-{len(self.bridges)}.log"
        self.bridges.append(bridge := Process(command, log, env=os.environ | environment).start())
        bridge.wait_to_say("listening on")
        return bridge

    def report(self, mission):
        found = self.service.http.get("/v1/report", params={"mission": mission}).json().get("missions")
        return found[0] if found else None

    def once(self, mission, is_so):
        return wait_for(lambda: (report := self.report(mission)) and is_so(report) and report, deadline=30)


def stop(bridge):
    bridge.popen.send_signal(signal.SIGINT)
    return bridge.popen.wait(30)


@contextmanager
def rig_for(folder, policy_text):
    with services(folder, policy_text) as start:
        rig = Rig(folder, start())
        try:
            yield rig
        finally:
            for bridge in rig.bridges:
                bridge.kill()
