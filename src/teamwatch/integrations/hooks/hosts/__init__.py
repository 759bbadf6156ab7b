"""One module to a host: its payloads, its answers, and where it keeps its settings and logs."""

from teamwatch.integrations.hooks.hosts.claude_code import ClaudeCode
from teamwatch.integrations.hooks.hosts.codex import Codex
from teamwatch.integrations.hooks.hosts.gemini import Gemini
from teamwatch.integrations.hooks.hosts.protocol import Host

HOSTS: dict[str, Host] = {host.name: host for host in (ClaudeCode(), Codex(), Gemini())}
