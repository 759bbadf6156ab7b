"""The field path: agents -> Mosquitto -> a squad's gateway -> NATS JetStream -> the service, and receipts back.

Nothing here may tell an agent that an event is stored. Only the service says so, and until then the agent resends.
"""
