"""Telling a log's format from its name and its first lines, and reading the two plain formats of JSON events."""

import re
from collections.abc import Iterator

from teamwatch.evidence.lines import Broken, Item, JsonLines, decode_line
from teamwatch.policy import Policy
from teamwatch.readers.files import LogFile, extension
from teamwatch.readers.json_layout import Head, is_document
from teamwatch.readers.json_values import split_values
from teamwatch.readers.keys import source_of
from teamwatch.readers.otlp import looks_like_otlp
from teamwatch.readers.table import flight_header, looks_like_table

_JSON_EXTENSIONS = (".jsonl", ".ndjson", ".json", ".traj")
_START_OF_JSON = re.compile(r'\s*+(\[\s*+)?\{\s*+"')
_START_OF_POLICY = re.compile(r"^(rules|events):", re.MULTILINE)


def detect_format(log: LogFile, policy: Policy | None) -> str:
    named = extension(log.name)
    if named in (".yaml", ".yml") and _START_OF_POLICY.search(log.head):
        raise log.error(1, "this is a policy, where a log was expected.")
    if log.flight_format:
        return log.flight_format
    if log.is_archive:
        return "chat"
    if looks_like_otlp(log):
        return "otlp"
    if named not in _JSON_EXTENSIONS and not _START_OF_JSON.match(log.head):
        if named in (".csv", ".tsv"):
            return named[1:]
        if looks_like_table(log.head, policy) or flight_header(log.head, policy):
            return "csv"
    head, source = Head(log), source_of(policy)
    names_events = [data for data in head.objects if source["kind"] in data]
    # Some transcripts have a "kind" too, but not beside an agent.
    if not any(source["agent"] in data for data in names_events):
        # Imported here, since they would add a sixth to the time that a small log of events takes.
        from teamwatch.readers.chat.conversations import Conversations
        from teamwatch.readers.chat.reader import transcript_format
        from teamwatch.readers.refusals import foreign_format, wrapped_list

        found = transcript_format(head)
        if found in (None, Conversations) and (refusal := foreign_format(head)):
            raise log.error(1, refusal)
        if found and not (found is Conversations and names_events):
            return "chat"
        if len(head.objects) == 1 and not names_events and (refusal := wrapped_list(head.objects[0], source["kind"])):
            raise log.error(1, refusal)
    return "json" if is_document(log.head) else "jsonl"


def read_json_lines(log: LogFile, policy: Policy | None) -> Iterator[Item]:
    for lines in log.lines():
        yield lines if isinstance(lines, Broken) else JsonLines(log.name, lines.first, lines.texts)


def read_json_list(log: LogFile, policy: Policy | None) -> Iterator[Item]:
    """A JSON list of events, or pretty-printed events one after another."""
    agent_key = source_of(policy)["agent"]
    for value in split_values(log):
        if isinstance(value, Broken):
            yield value
        else:
            item = decode_line(log.name, value.line, value.text, agent_key)
            yield item or Broken(log.name, value.line, "not a JSON object")
