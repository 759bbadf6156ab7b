import os

from hypothesis import settings

# So that no test, nor a program that it starts, makes a key in the user's own folder.
os.environ["TEAMWATCH_HIDING_KEY"] = "a key for the tests alone, and no secret"

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
