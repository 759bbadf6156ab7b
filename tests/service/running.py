"""The real service, for any test that needs one."""

import os
from contextlib import contextmanager

import httpx

from tests.gateway.processes import Process, free_port, teamwatch_command


@contextmanager
def services(folder, policy_text, *own_flags):
    """Gives a function that starts the process, with `url`, `data`, `policy` and an HTTP client `http` added."""
    started = []

    def start(*flags, data=folder / "data", **environment):
        port, policy = free_port(), folder / "policy.yaml"
        policy.write_text(policy_text)
        command = teamwatch_command("serve", policy, "--data", data, "--port", port, *own_flags, *flags)
        started.append(service := Process(command, folder / "service.log", port, env=os.environ | environment))
        service.url, service.data, service.policy = f"http://127.0.0.1:{port}", data, policy
        service.http = httpx.Client(base_url=service.url, trust_env=False, timeout=60)
        return service.start()

    try:
        yield start
    finally:
        for service in started:
            service.http.close()
            service.kill()
