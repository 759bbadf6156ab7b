"""A hook that adds its payload to a file, with the few lines of the host's logs that the guard would look at.

`TEAMWATCH_RECORD=1 make hosts` installs it beside the guard's, and writes `recorded/` anew.
"""

import json
import os
import sys
from pathlib import Path


def needed(log):
    records = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    if log.name.startswith("rollout-"):
        meta = {key: value for key, value in records[0]["payload"].items() if key in ("id", "cwd", "agent_path")}
        ended = [one for one in records if "exit_code" in (one["payload"].get("item") or {})]
        return [records[0] | {"payload": meta}, *ended[-1:]]
    rounds = [one["toolCalls"] for one in records if "toolCalls" in one][-1:]
    return [
        {"toolCalls": [{key: call[key] for key in ("id", "name", "args", "status")} for call in one]} for one in rounds
    ]


if __name__ == "__main__":
    host, payload = sys.argv[1], json.load(sys.stdin)
    log = Path(payload["transcript_path"])
    logs = [] if host == "claude-code" else [log, *(log.parent / payload["session_id"]).glob("*.jsonl")]
    names = ("CLAUDE_PROJECT_DIR", "CLAUDE_CODE_SESSION_ATTENDED")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    with open(sys.argv[2], "a") as file:
        print(
            json.dumps({"payload": payload, "variables": variables, "logs": {str(one): needed(one) for one in logs}}),
            file=file,
        )
