"""The `vehicles` and `messages` sections: how what robots record becomes agents and events."""

from collections.abc import Mapping

from teamwatch.policy.document import Part
from teamwatch.policy.model import Field, Translation, Vehicle
from teamwatch.policy.numbers import as_number
from teamwatch.policy.tree import NUMBER, TIME, family
from teamwatch.policy.zones import read_measure
from teamwatch.wording import quote, suggest


def read_vehicles(section: Part) -> tuple[Vehicle, ...]:
    vehicles = []
    for key, part in section.pairs("vehicles"):
        given = part.options(f"vehicle {quote(key.content)}", ("files", "system", "namespace", "geoid"))
        system = given["system"].scalar("system") if "system" in given else None
        if not (system is None or (type(system) is int and 1 <= system <= 255)):
            raise given["system"].error("`system` is a MAVLink system id, from 1 to 255.")
        vehicles.append(
            Vehicle(
                key.content,
                tuple(one.text("a file pattern") for one in _one_or_more(given.get("files"))),
                system,
                given["namespace"].text("namespace").strip("/") if "namespace" in given else None,
                read_measure(given["geoid"], "geoid", "metres", -120) if "geoid" in given else None,
            )
        )
    return tuple(vehicles)


def read_translations(section: Part, events: Mapping[str, Mapping[str, Field]]) -> tuple[Translation, ...]:
    translations = []
    for key, parts in section.pairs("messages"):
        if (kind := key.content.casefold()) not in events:
            raise key.error(f"unknown kind {quote(key.content)}: declare it under `events`. {suggest(kind, events)}")
        translations += [_read_translation(part, kind, events[kind]) for part in _one_or_more(parts)]
    return tuple(translations)


def _one_or_more(part: Part | None) -> list[Part]:
    return [] if part is None else part.content if part.is_list else [part]


def _read_translation(part: Part, kind: str, fields: Mapping[str, Field]) -> Translation:
    what = f"the source of {quote(kind)}"
    given = part.options(what, ("from", "fields", "scale", "occasional")) if part.is_mapping else {"from": part}
    if "from" not in given or not given["from"].text("from").strip("/"):
        raise part.error(f"{what} has no `from`: a message's name, such as SYS_STATUS, or a topic.")
    paths, scales = {name: name for name in fields}, {}
    for name, path in given["fields"].options("fields", fields).items() if "fields" in given else ():
        paths[name] = path.text("a message's field")
    for name, written in given["scale"].options("scale", fields).items() if "scale" in given else ():
        if (scale := as_number(written.scalar("a scale"))) is None or family(fields[name].type) not in (NUMBER, TIME):
            raise written.error("`scale` gives a number for a field that is one, such as {volts: 0.001}.")
        scales[name] = scale
    is_occasional = given["occasional"].scalar("occasional") if "occasional" in given else False
    if not isinstance(is_occasional, bool):
        raise given["occasional"].error("`occasional` is true or false.")
    return Translation(kind, given["from"].content, paths, scales, is_occasional)
