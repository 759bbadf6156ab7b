"""The results of tau2-bench: one file, or `results.json` with a file to each simulation. Each is a mission."""

from collections.abc import Iterator, Mapping
from typing import Any

from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken
from teamwatch.readers.chat.evaluations.documents import listed, read_documents
from teamwatch.readers.chat.messages import role_of
from teamwatch.readers.chat.transcript import Act, Call, Format, Gap, Result, Text, Transcript, Turn, name_from
from teamwatch.readers.fields import Fields, skip_numbers
from teamwatch.readers.files import LogFile
from teamwatch.readers.json_layout import Head
from teamwatch.readers.usage import NO_REQUEST, Used, dig, first_text, stated_cost, tokens_in
from teamwatch.wording import plural

_BESIDE_SIMULATIONS = ("timestamp", "info", "tasks", "format_version")
_BESIDE_MESSAGES = (
    *("id", "task_id", "timestamp", "start_time", "end_time", "termination_reason", "reward_info", "mode", "info"),
    *("speech_environment", "review", "user_only_review", "auth_classification", "hallucination_check", "policy"),
    *("provider_session_id", "effect_timeline", "agent_usage", "user_usage"),
)
_BESIDE_CONTENT = (
    *("turn_idx", "cost", "usage", "raw_data", "generation_time_seconds", "requestor", "turn_taking_action"),
    *("audio_format", "audio_path", "audio_script_gold", "speech_effects", "source_effects", "channel_effects"),
    *("utterance_ids", "chunk_id", "is_final_chunk", "source", "contains_speech", "timestamp"),
)
_SPEECH = Gap("speech is not read", "speech", frozenset({"message"}), "anywhere")


class Tau2(Format):
    title = "results of tau2-bench"

    def __init__(self) -> None:
        self._listed: dict[tuple[str, int], set[str | None]] = {}
        """The simulations that each index names."""
        self._found: set[str | None] = set()

    @staticmethod
    def recognises(head: Head) -> bool:
        # The tasks come first, and may be too long to see past.
        is_results = {"info", "tasks"} <= head.keys and ("simulations" in head.keys or '"user_info"' in head.text)
        return is_results or {"task_id", "termination_reason"} <= head.keys

    def read(self, log: LogFile) -> Iterator[Transcript]:
        for line, data in read_documents(log):
            if isinstance(data, Broken):
                yield Transcript.broken(data)
            elif "info" in data and "tasks" in data:
                yield from self._read_results(log.name, line, Fields(data, _BESIDE_SIMULATIONS))
            else:
                yield self._read_simulation(log.name, line, data, [])

    def _read_results(self, file: str, line: int, results: Fields) -> Iterator[Transcript]:
        simulations, index = listed(results, "simulations"), listed(results, "simulation_index")
        self._listed[file, line], unread = {name_from(entry.get("id")) for entry in index}, results.unread()
        yield from (self._read_simulation(file, line, one, unread) for one in simulations)
        if not simulations and (unread or not index):
            yield Transcript(file, line, None, [Turn(line, [Gap("it holds no simulation")], is_numbered=False)], unread)

    def _read_simulation(self, file: str, line: int, data: Mapping[str, Any], unread: list[str]) -> Transcript:
        simulation = Fields(data, _BESIDE_MESSAGES)
        skip_numbers(simulation)
        self._found.add(own_id := name_from(data.get("id")))
        messages, ticks = listed(simulation, "messages"), listed(simulation, "ticks")
        turns = [_read_message(one, line) for one in messages] or [_read_tick(one, line) for one in ticks]
        task, trial = name_from(data.get("task_id")), name_from(data.get("trial"))
        name = f"task {task}/{trial}" if task and trial else own_id
        turns = turns or [Turn(line, [Gap("the simulation has no messages", "messages")], is_numbered=False)]
        return Transcript(file, line, name, turns, [*unread, *simulation.unread()])

    def finish(self) -> Iterator[Transcript]:
        for (file, line), named in self._listed.items():
            if lacking := named - self._found:
                gap = Gap(
                    f"the files given lack {plural(len(lacking), 'simulation')} that it lists", "simulation_index"
                )
                yield Transcript(file, line, None, [Turn(line, [gap], is_numbered=False)])


def _read_message(data: Mapping[str, Any], line: int) -> Turn:
    message = Fields(data, _BESIDE_CONTENT)
    role, acts = role_of({"role": message.take("role")}), list[Act]()
    if role == "tool":
        several = message.objects("tool_messages")
        acts += map(_result, several or [message])
    elif role in ("system", "user", "assistant"):
        text, is_audio = message.text("content"), message.flag("is_audio")
        acts += [_SPEECH] if is_audio else [Text(role, role, text or "")]
        acts += (_call(call, role) for call in message.objects("tool_calls"))
    else:
        message.reject(role or "role")
    return Turn(line, acts, message.unread(), data.get("timestamp"), used=_used(data) if role == "assistant" else None)


def _used(message: Mapping[str, Any]) -> Used | None:
    """The opening greeting is a fixed text, with a cost of zero."""
    if not message.get("usage"):
        return NO_REQUEST if message.get("cost") == 0 and message.get("turn_idx") in (0, None) else None
    model = first_text(dig(message, "raw_data", "model"))
    return Used(model, tokens_in(message["usage"]), cost=stated_cost(message.get("cost")))


def _read_tick(data: Mapping[str, Any], line: int) -> Turn:
    """In a full-duplex run both sides act in each tick, and what they say is cut into pieces."""
    tick, acts = Fields(data, ["timestamp"]), list[Act]()
    skip_numbers(tick)
    pieces = [tick.take(key) for key in ("agent_chunk", "user_chunk", "user_transcript")]
    acts += [_SPEECH] * any(pieces)
    for side, role in (("agent", "assistant"), ("user", "user")):
        acts += (_call(call, role) for call in tick.objects(f"{side}_tool_calls"))
        acts += map(_result, tick.objects(f"{side}_tool_results"))
    return Turn(line, acts, tick.unread(), data.get("timestamp"))


def _call(call: Fields, agent: str) -> Call:
    call.skip("requestor", "compare_args", "accepted_values")
    args = call.take("arguments")
    return Call(agent, call.take("name"), call.take("id") or None, UNREADABLE if args is None else args)


def _result(message: Fields) -> Result:
    message.skip("role", *_BESIDE_CONTENT)
    return Result(message.take("id") or None, message.take("content"), message.flag("error"))
