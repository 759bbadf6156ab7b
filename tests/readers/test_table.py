from decimal import Decimal

import pytest

from teamwatch import load_policy
from teamwatch.checking import check_logs
from teamwatch.errors import LogError
from teamwatch.evidence import UNREADABLE
from teamwatch.evidence.lines import Broken, Record
from teamwatch.policy.dates import read_date
from teamwatch.readers import read

TABLE = "agent,kind,bytes,note\na,transmit,12,hello\nb,transmit,7,\n"
EVENTS = [
    {"agent": "a", "kind": "transmit", "bytes": "12", "note": "hello"},
    {"agent": "b", "kind": "transmit", "bytes": "7"},
]
SAVED = {
    "commas": TABLE,
    "semicolons": TABLE.replace(",", ";"),
    "tabs": TABLE.replace(",", "\t"),
    "sep line": "sep=:\n" + TABLE.replace(",", ":"),
    "titles": '"Radio log, unfinished\n\nExported,2024-03-01,,\n' + TABLE,
    "empty rows": TABLE.replace("\nb", "\n\n  \n,,,\nb") + ",,,\n",
    "header case": TABLE.replace("agent,kind,bytes,note", "Agent , KIND,Bytes ,NOTE"),
    "padding": TABLE.replace(",", " , "),
    "quotes": TABLE.replace("hello", ' "hello"').replace("agent", '"agent"'),
    "last separator": TABLE.replace("\n", ",\n"),
    "last separator on rows only": TABLE.replace("\n", ",\n").replace("note,", "note"),
    "comments": f"```csv\n{TABLE}# c,transmit,1,\n# that is all\n```\n",
    "header again": TABLE.replace("\nb", "\n\ufeffagent,kind,bytes,note\nb"),
}


@pytest.fixture
def column(items, save):
    """How the cells of one column are read: each one's value, or else why its row is broken."""

    def column(name, cells, separator=";"):
        rows = [["agent", "kind", name], *(["a", "transmit", f'"{cell}"'] for cell in cells), ["a", "end", ""]]
        found = items(save("log.csv", "\n".join(map(separator.join, rows))))[:-1]
        return [item.data[name] if isinstance(item, Record) else item.cause for item in found]

    return column


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_ways_of_saving_a_table(items, save, text):
    assert [item.data for item in items(save("log.csv", text))] == EVENTS


def test_records_keep_the_policys_source_names(items, save):
    policy = load_policy(save("own.yaml", "version: 1\nsource: {agent: robot_id, kind: event}\nevents: {}\nrules:\n"))
    (record,) = items(save("log.tsv", "Robot ID\tEvent\nr1\tping\n"), policy=policy)
    assert record == Record("log.tsv", 2, {"robot_id": "r1", "event": "ping"})


@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (["12,5", "1.234", "1,234", "1.234,5"], ";", ["12.5", "1234", "1.234", "1234.5"]),
        (["1,234.5", "1,234", "1.234"], ",", ["1234.5", "1234", "1.234"]),
        (["1\xa0234,5", "1'000", "1,234,567", "\u22120,5"], ";", ["1234.5", "1000", "1234567", "-0.5"]),
        (["1.234", "1e3", "n/a", "1,23,4"], ",", ["1.234", "1e3", "n/a", "1,23,4"]),
    ],
)
def test_numbers(column, cells, separator, numbers):
    assert column("bytes", cells, separator) == numbers


@pytest.mark.parametrize(("cell", "separator"), [("1,234", ","), ("1,234", ";"), ("1.234", ";")])
def test_an_ambiguous_number_is_not_guessed(column, cell, separator):
    assert column("bytes", [cell], separator) == [f'"{cell}" may mean 1234 or a fraction; write 1234 or 1.2340']


@pytest.mark.parametrize(
    ("cells", "times"),
    [
        (["01/02/2024 9:05", "13/02/2024"], ["2024-02-01T09:05:00", "2024-02-13T00:00:00"]),
        (["1/2/2024 12:05:07 AM", "1/13/2024 1:00 pm"], ["2024-01-02T00:05:07", "2024-01-13T13:00:00"]),
        (["01.02.2024 10:00:00,25", "2024/2/1 10:00 UTC"], ["2024-02-01T10:00:00.25", "2024-02-01T10:00:00Z"]),
        (["1 Feb 2024 10:00 +02:00", "March 3, 2024"], ["2024-02-01T10:00:00+02:00", "2024-03-03T00:00:00"]),
        (["2024-02-01T10:00:00.5Z", "12,5", "noon"], ["2024-02-01T10:00:00.5Z", "12.5", "noon"]),
    ],
)
def test_times(column, cells, times):
    read_as = column("time", cells)
    assert [read_date(cell) or cell for cell in read_as] == [read_date(time) or time for time in times]


def test_a_date_that_may_be_either_of_two_is_not_guessed(column):
    with pytest.raises(ValueError, match="may have the day or the month first"):
        read_date(column("time", ["01/02/2024"])[0])


@pytest.mark.parametrize("cells", [["45366.41669", "45366.5", "45367.41671"], ["45366,4166898148"]])
def test_serial_dates_are_not_taken_for_seconds(column, cells):
    with pytest.raises(LogError, match="serial dates"):
        column("time", cells)


@pytest.mark.parametrize("cells", [["45366.25", "50367.125"], ["39366.416695", "45366.516701"]])
def test_seconds_of_the_day_are_not_taken_for_serial_dates(column, cells):
    assert column("time", cells) == cells


OVERDUE = """\
version: 1
events:
  pay: {due: time, note: optional text}
rules:
  overdue: {when: pay, deny: due < "2024-02-01"}
"""


def test_dates_are_read_only_in_time_fields(items, save):
    policy = load_policy(save("overdue.yaml", OVERDUE))
    log = save("log.csv", "agent,kind,due,note\na,pay,01/02/2024 9:05,01/02/2024\na,pay,13/02/2024,1 Feb 2024\n")
    assert [(item.data["due"], item.data["note"]) for item in items(log, policy=policy)] == [
        ("2024-02-01T09:05:00", "01/02/2024"),
        ("2024-02-13T00:00:00", "1 Feb 2024"),
    ]


@pytest.mark.parametrize(
    ("due", "verdict"),
    [
        ("31.01.2024 23:59", "violation"),
        ("1 Feb 2024 00:30 +01:00", "violation"),
        ("2024-02-01", "no_violation"),
        ("01/02/2024", "unknown"),
        ("soon", "unknown"),
        ("", "unknown"),
    ],
)
def test_rules_compare_a_time_field(save, due, verdict):
    policy = load_policy(save("overdue.yaml", OVERDUE))
    log = save("log.csv", f"agent,kind,due\na,pay,2024-03-01\na,pay,{due}\n")
    assert check_logs(policy, read([log], None, policy), log, True, True).verdict == verdict


def test_serial_dates_are_refused_in_a_time_field_too(items, save):
    policy = load_policy(save("overdue.yaml", OVERDUE))
    with pytest.raises(LogError, match="serial dates"):
        items(save("log.csv", "agent,kind,due\na,pay,45366.41669\n"), policy=policy)


def test_truth_values_are_read_only_in_bool_fields(column):
    assert column("urgent", ["TRUE", "false", "Yes", "0", "perhaps"]) == [True, False, True, False, "perhaps"]
    assert column("note", ["TRUE", "1,5"]) == ["TRUE", "1,5"]


def test_a_columns_type_follows_the_rows_kind(items, save):
    found = items(save("log.csv", "agent;kind;note\na;transmit;1,5\na;PAY;1,5\n"))
    assert [item.data["note"] for item in found] == ["1,5", "1.5"]


def test_json_in_cells(items, save):
    text = (
        "agent\tkind\thops\targs\tcounts\tkinds\n"
        'a\ttransmit\t["b"]\t\t\t\n'
        'a\tpay\t\t{"amount": 0.1}\t\t\n'
        "a\tpay\t\t{'amount': 5}\t\t\n"
        'a\tend\t\t\t{"pay": 2}\t\n'
        'a\tgap\t\t\t\t["pay"]\n'
    )
    values = [list(item.data.values())[2:] for item in items(save("log.tsv", text))]
    assert values == [[["b"]], [{"amount": Decimal("0.1")}], [UNREADABLE], [{"pay": 2}], [["pay"]]]


def test_a_bad_byte_spoils_only_its_cell(items, save):
    first, second = items(save("log.csv", TABLE.replace("hello", "é").replace("b,", "é,").encode("latin-1")))
    assert first.data == EVENTS[0] | {"note": UNREADABLE}
    assert "not UTF-8" in second.cause


def test_a_cell_may_span_lines(items, save):
    long = "one, two\n\n# three" + "!" * 200_000
    found = items(save("log.csv", TABLE.replace("hello", f'"{long}"')))
    assert [(item.line, item.data.get("note")) for item in found] == [(2, long), (5, None)]


def test_free_text_in_the_first_column_is_no_comment(items, save):
    (record,) = items(save("log.csv", "note,agent,kind\n# Heading,a,transmit\n"))
    assert record.data["note"] == "# Heading"


@pytest.mark.parametrize(
    ("rows", "events", "cause"),
    [
        ("a,transmit,1", 1, "3 cells where the header has 4"),
        ("a,transmit,1,200,", 2, "5 cells"),
        ("a,transmit,1,xa,transmit,2,y", 2, "7 cells"),
        ('a,transmit,1,"x\na,transmit,2,y\na,transmit,3,z', 3, "swallows the lines up to 6"),
        ('a,transmit,1,"x\na,transmit,2,y\na,transmit,3,z"', 3, "swallows the lines up to 6"),
    ],
)
def test_a_damaged_row_is_broken(items, save, rows, events, cause):
    *_, broken = items(save("log.csv", TABLE + rows))
    assert (type(broken), broken.line, broken.events) == (Broken, 4, events)
    assert cause in broken.cause


def test_data_above_the_header_is_not_taken_for_a_title(items, save):
    assert [type(item) for item in items(save("log.csv", "c,transmit,5,x\n" + TABLE))] == [Broken, Record, Record]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Log\nrobot,kind\nr1,ping\n", r'log.csv:2: no column is named "agent".*source: \{agent: "robot"\}'),
        ("agent,kind,bytes,bytes\n", 'columns 3 and 4 are both named "bytes"'),
        ("just words\n", "no header"),
        ("agent,kind\na,ping\nkind,agent\nping,a\n", "log.csv:3: the header comes again"),
    ],
)
def test_a_bad_header_is_refused(items, save, text, message):
    with pytest.raises(LogError, match=message):
        items(save("log.csv", text))
