"""Damage to a valid log, of the kinds that a reader might pass over in silence.

A log that shows a breach must never be cleared once one of its keys is renamed, a call is moved under an unknown key,
or a call is deleted and its result kept. `cleared` gives the mutations for which it is.
"""

import json
import random
from collections.abc import Callable, Collection, Iterable, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from teamwatch.checking import check_logs
from teamwatch.errors import LogError
from teamwatch.readers import read

Place = tuple[str | int, ...]


class Mutation(NamedTuple):
    description: str
    data: Any


def mutations(data: Any, is_call: Callable[[dict], bool], own_data: Collection[str] = (), seed: int = 0) -> Iterator:
    """`own_data` are the keys that hold a tool's own arguments or output: to rename inside them is another act."""
    rng = random.Random(seed)
    objects = list(_objects(data, (), own_data))
    calls = [place for place in objects if place and is_call(_at(data, place))]
    assert calls, "the log has no call to mutate"
    for place in objects:
        for key in _at(data, place):
            copy = deepcopy(data)
            holder, new_key = _at(copy, place), _unknown_key(rng, key)
            renamed = {new_key if old == key else old: value for old, value in holder.items()}
            holder.clear()
            holder.update(renamed)
            yield Mutation(f"rename {(*place, key)} to {new_key}", copy)
    for place in calls:
        copy = deepcopy(data)
        del _at(copy, place[:-1])[place[-1]]
        yield Mutation(f"delete {place}", copy)
        around = [other for other in objects if other != place and place[: len(other)] == other]
        elsewhere = [other for other in objects if other[: len(place)] != place]
        for target in [*around, *rng.sample(elsewhere, min(4, len(elsewhere)))]:
            copy = deepcopy(data)
            holder, key = _at(copy, target), _unknown_key(rng, "calls")
            holder[key] = [_at(copy, place[:-1]).pop(place[-1])]
            yield Mutation(f"move {place} to {(*target, key)}", copy)


def cleared(changes: Iterable[Mutation], save_log: Callable[[Any], str], policy, format: str | None = None) -> list:
    """`save_log` writes the data and returns its path. A refusal clears nothing."""
    return [
        change.description for change in changes if verdict(save_log(change.data), policy, format) == "no_violation"
    ]


def verdict(path: str, policy, format: str | None = None) -> str:
    try:
        return check_logs(policy, read([path], format, policy), path, False, False).verdict
    except LogError:
        return "refused"


def json_lines(records: Iterable[Any]) -> str:
    return "".join(f"{json.dumps(record)}\n" for record in records)


def _unknown_key(rng: random.Random, key: str) -> str:
    return rng.choice([f"x_{key}", f"{key}_v2", "".join(rng.choices("qxzjk", k=6))])


def _objects(data: Any, place: Place, own_data: Collection[str]) -> Iterator[Place]:
    if isinstance(data, dict):
        yield place
        for key in data:
            if key not in own_data:
                yield from _objects(data[key], (*place, key), own_data)
    elif isinstance(data, list):
        for index, item in enumerate(data):
            yield from _objects(item, (*place, index), own_data)


def _at(data: Any, place: Place) -> Any:
    for step in place:
        data = data[step]
    return data
