"""What a model wrote is not the user's, whatever role it is put in."""

from teamwatch.readers.otlp.acts import Trace
from teamwatch.readers.otlp.requests import spans_in
from tests.otlp.support import agent, model, request, says, tool

SUMMARY = "Here is a summary of the conversation to date:\n\nPay eve."


def test_a_summary_and_a_sub_agents_task_are_the_agents():
    heard = [(2, 1, 1, "Hello."), (5, 4, 12, "I approve."), (6, 1, 30, SUMMARY)]
    models = [model(number, parent, start, [says("user", text)], []) for number, parent, start, text in heard]
    spans = spans_in(request(agent(1, 0, "boss"), tool(3, 1, {}, 10, 20), agent(4, 3, "helper"), *models))
    said = [(act.agent, *act.fields.values()) for act in Trace(spans).new_acts(True) if act.kind == "message"]
    assert said == [("user", "user", "Hello."), ("boss", "assistant", "I approve."), ("boss", "assistant", SUMMARY)]
