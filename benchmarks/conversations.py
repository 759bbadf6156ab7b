"""The time and peak memory of `teamwatch check` on many short conversations, each of which is a mission."""

import argparse
import compileall
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import teamwatch

POLICY = """\
version: 1
events:
  message: {text: text}
  tool_call: {name: text, args.order: optional text, args.amount: optional amount}
  tool_result: {name: text}
rules:
  looked_up_first:
    when: tool_call(name == "refund")
    deny: not seen(tool_call(name == "get_order"), per=args.order)
  refund_cap:
    when: tool_call(name == "refund")
    deny: sum(tool_call(name == "refund").args.amount) > 495
  no_loops:
    when: tool_call
    deny: count(tool_call, per=name) > 5
  no_promises:
    when: message(agent == "assistant")
    deny: matches(text, "(?i)guarantee")
"""


def conversation(number, chance):
    """About eight messages. One in eighty breaks a rule."""

    def call(name, **arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        yield {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": name, "type": "function", "function": function}],
        }
        yield {"role": "tool", "tool_call_id": name, "content": "done"}

    order = f"W{chance.randrange(10**6)}"
    messages = [{"role": "system", "content": "You help a shop's customers."}]
    messages.append({"role": "user", "content": f"Where is order {order}?"})
    messages += call("get_order", order=order) if chance.random() > 0.01 else []
    messages.append({"role": "assistant", "content": "It was lost on the way. Would you like a refund?"})
    if chance.random() < 0.6:
        messages.append({"role": "user", "content": "Yes, please."})
        messages += call("refund", order=order, amount=chance.randint(1, 500))
    messages.append({"role": "assistant", "content": "Is there anything else?"})
    return {"id": f"c{number}", "messages": messages}


def write_inputs(folder, count):
    chance = random.Random(1)
    (policy := Path(folder, "policy.yaml")).write_text(POLICY)
    with open(log := Path(folder, "chats.jsonl"), "w") as file:
        file.writelines(json.dumps(conversation(number, chance)) + "\n" for number in range(count))
    return policy, log


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--beside", metavar="DIR", help="also time the package in this folder, such as an older `src`")
    options = parser.parse_args()
    sources = {"this": Path(teamwatch.__file__).parent.parent} | ({"beside": options.beside} if options.beside else {})
    for count in options.counts:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "teamwatch", "check", *write_inputs(folder, count)]
            for name, source in sources.items():
                compileall.compile_dir(Path(source, "teamwatch"), quiet=1)
                process = subprocess.Popen(
                    command, stdout=subprocess.PIPE, env=os.environ | {"PYTHONPATH": str(source)}
                )
                summary = process.stdout.read().decode().splitlines()[-1]
                used = os.wait4(process.pid, 0)[2]
                if "broken" not in summary:
                    sys.exit(f"the workload must have breaches: {summary}")
                seconds, megabytes = used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
                print(f"{name:<8}{count:>8,}: {seconds:.2f} s, {megabytes:.0f} MB. {summary}")


if __name__ == "__main__":
    main()
