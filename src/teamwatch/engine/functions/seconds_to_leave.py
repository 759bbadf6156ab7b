from functools import partial

from teamwatch.engine.borders import seconds_to_border

for_policy = partial(seconds_to_border, enters=False)
