import gzip
import io
import json
import os

import pytest

from teamwatch.errors import LogError
from teamwatch.evidence.lines import LONGEST_LINE, Broken, JsonLines, Record
from teamwatch.readers import read

EVENTS = [{"agent": "a", "kind": "ping", "note": "é"}, {"agent": "b", "kind": "ping", "note": "x"}]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
FORMS = {
    "lines": "\n".join(LINES) + "\n",
    "lines without a last line end": "\n".join(LINES),
    "lines under a title": "[INFO] Export of Monday\n// two events\n" + "\n".join(LINES),
    "lines with commas": ",\n".join(LINES) + ",\n",
    "list": json.dumps(EVENTS),
    "indented list": json.dumps(EVENTS, indent=2),
    "list with an item a line": "[\n" + ",\n".join(LINES) + "\n]\n",
    "fenced list": "```json\n" + json.dumps(EVENTS, indent=2) + "\n```\n",
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
}
TABLE = "agent,kind,note\na,ping,é\nb,ping,x\n"


def data(found):
    return [item.data for item in found]


@pytest.mark.parametrize("name", ["log.jsonl", "log.JSON", "log.csv", "log"])
@pytest.mark.parametrize("form", ["lines", "list", "indented list", "indented objects"])
def test_json_is_read_under_any_name(items, save, name, form):
    assert data(items(save(name, FORMS[form]))) == EVENTS


@pytest.mark.parametrize("text", [*FORMS.values(), TABLE], ids=[*FORMS, "table"])
@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: gzip.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
    ],
    ids=["plain", "gzip", "windows", "old mac"],
)
def test_every_form_is_recognised_on_standard_input(items, monkeypatch, text, saved):
    stdin = io.TextIOWrapper(io.BytesIO(saved(text)))
    monkeypatch.setattr("sys.stdin", stdin)
    found = items("-")
    assert data(found) == EVENTS
    assert {item.file for item in found} == {"<stdin>"}
    assert not stdin.closed


def test_lines_come_in_batches_and_keep_their_numbers(save):
    lines = [json.dumps({"agent": "a", "kind": "ping", "seq": seq, "note": "é" * 20}) for seq in range(1, 20_000)]
    batches = list(read([save("log.jsonl", "\n".join(lines))], None, None))
    assert len(batches) > 2
    assert all(isinstance(batch, JsonLines) for batch in batches)
    assert [pair for batch in batches for pair in enumerate(batch.lines, batch.first_line)] == list(enumerate(lines, 1))


def test_only_a_line_end_ends_a_line(items, save):
    (record,) = items(save("log.jsonl", '{"agent": "a", "kind": "ping", "note": "a\u2028b\x85c"}'))
    assert record.data["note"] == "a\u2028b\x85c"


def test_overlong_lines_are_broken_and_the_numbering_goes_on(items, save):
    long = "x" * (LONGEST_LINE + 1)
    found = items(save("log.jsonl", "\n".join([LINES[0], long, LINES[1], long])))
    assert [(type(item), item.line) for item in found] == [(Record, 1), (Broken, 2), (Record, 3), (Broken, 4)]
    assert found[1].events is None
    assert "16 MB" in found[1].cause


def test_a_bad_byte_breaks_only_its_line(items, save):
    found = items(save("log.jsonl", FORMS["lines"].encode("latin-1")))
    assert found == [Broken("log.jsonl", 1, "not UTF-8 text"), Record("log.jsonl", 2, EVENTS[1])]


@pytest.mark.parametrize("extension", ["jsonl", "json", "csv"])
@pytest.mark.parametrize("kept", [0.5, 0.51, 0.52, 0.999])
def test_a_truncated_gzip_keeps_its_whole_events(items, save, extension, kept):
    events = [{"agent": "a", "kind": "transmit", "bytes": str(number**3)} for number in range(3000)]
    text = {
        "jsonl": "\n".join(map(json.dumps, events)),
        "json": json.dumps(events),
        "csv": "\n".join(",".join(row) for row in [events[0], *(event.values() for event in events)]),
    }[extension]
    packed = gzip.compress(text.encode())
    *records, rest = items(save(f"log.{extension}.gz", packed[: int(len(packed) * kept)]))
    assert len(records) > 1000
    assert data(records) == events[: len(records)]
    assert (rest.cause, rest.events) == ("the gzip data is cut short", None)


def test_a_wrong_gzip_checksum_is_reported(items, save):
    packed = gzip.compress(FORMS["lines"].encode())
    *records, rest = items(save("log.jsonl.gz", packed[:-8] + bytes(8)))
    assert data(records) == EVENTS
    assert "corrupt" in rest.cause
    assert rest.events is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv", TABLE.encode("utf-16"), "log.csv:1: this is UTF-16"),
        ("log.jsonl", FORMS["lines"].encode("utf-16-le"), "UTF-16"),
        ("log.csv.gz", gzip.compress(TABLE.encode("utf-16"), mtime=0), "UTF-16"),
        ("log.xlsx", b"PK\x03\x04\x14\x00", "Save it as CSV"),
        ("log.csv.gz", b"\x1f\x8bnonsense at length", "log.csv.gz:1: no readable event: the gzip data is corrupt"),
        ("log.json", '[\n{"agent": "a", "ki', "log.json:2: no readable event"),
        ("log.json", json.dumps({"events": EVENTS}), 'a list of events under "events"'),
        ("other.yaml", "version: 1\nrules:\n", "this is a policy"),
    ],
)
def test_an_unreadable_file_is_refused_with_its_cause(items, save, name, content, message):
    with pytest.raises(LogError, match=message):
        items(save(name, content))


def test_a_ruined_file_beside_a_sound_one_is_missing_evidence(items, save):
    found = items(save("a.json", '[{"agent": "a", "ki'), save("b.jsonl", FORMS["lines"]))
    assert [type(item) for item in found] == [Broken, Record, Record]


def test_a_missing_file_is_named(items):
    with pytest.raises(LogError, match="nowhere: cannot be read: No such file"):
        items("nowhere")


def test_a_misspelt_format_gets_a_suggestion(items):
    with pytest.raises(LogError, match='Did you mean "chat"'):
        items("log", format="chats")


def test_a_folder_is_its_logs_in_order(items, save):
    logs = ["logs/a.jsonl", "logs/a.jsonl.1", "logs/b/c.NDJSON", "logs/d.txt", "logs/e.log"]
    for name in [*reversed(logs), "logs/.hidden.jsonl", "logs/.git/x.json", "logs/a.jsonl.bak", "logs/policy.yaml"]:
        save(name, LINES[0])
    save("logs/notes.txt", "Flown on Monday {windy}")
    os.symlink("..", "logs/b/loop")
    assert [item.file for item in items("logs")] == logs


def test_a_file_named_twice_is_read_once(items, save):
    assert len(items(save("logs/a.jsonl", LINES[0]), "logs", "./logs/a.jsonl")) == 1


def test_a_folder_without_logs_is_refused(items):
    with pytest.raises(LogError, match="no log in this folder"):
        items(".")


def test_a_gzipped_copy_is_read_once_and_any_other_file_in_full(items, save):
    first, second = (f'{{"agent": "a", "kind": "ping", "n": {n}}}\n'.encode() for n in (1, 2))
    padding = b" " * 2**17 + b"\n"
    for name, content in {"a.jsonl": first, "b.jsonl": padding + first}.items():
        save(f"logs/{name}", content)
    for name, content in {"a.jsonl.gz": first, "b.jsonl.gz": padding + second, "old/c.jsonl.gz": first}.items():
        save(f"logs/{name}", gzip.compress(content))
    assert [item.file for item in items("logs")] == ["logs/a.jsonl", "logs/b.jsonl", "logs/b.jsonl.gz"]
