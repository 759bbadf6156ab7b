"""The live service: it stores evidence, acknowledges it, judges it, and announces each change.

All that it knows of a mission follows from the store and the clock, so it may be killed at any moment.
`core` does the work on one thread and has no socket; `backend` and `routes` put it on the network.
"""
