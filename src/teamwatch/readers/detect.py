"""Telling a log's format from its name and its first lines."""

import re

from teamwatch.policy import Policy
from teamwatch.readers.chat import transcript_format
from teamwatch.readers.files import LogFile, extension
from teamwatch.readers.json_layout import Head, is_document
from teamwatch.readers.keys import guess_source, source_of
from teamwatch.readers.otlp import looks_like_otlp
from teamwatch.readers.table import looks_like_table
from teamwatch.wording import quote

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
        if looks_like_table(log.head, policy):
            return "csv"
    head = Head(log)
    objects = head.objects
    kind_key = source_of(policy)["kind"]
    if not any(kind_key in data for data in objects):
        if transcript_format(head):
            return "chat"
        if len(objects) == 1:
            _refuse_wrapped_list(log, objects[0])
    return "json" if is_document(log.head) else "jsonl"


def _refuse_wrapped_list(log: LogFile, wrapper: dict[str, object]) -> None:
    if "agent" in guess_source(wrapper):
        return
    for key, value in wrapper.items():
        if isinstance(value, list) and value and isinstance(value[0], dict):
            raise log.error(
                1, f"this is one object with a list under {quote(key)}. If that holds the events, give the list alone."
            )
