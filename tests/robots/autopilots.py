"""Synthetic ULog and DataFlash files, from rows of a message's name and its fields."""

import struct

_ULOG_TYPES = {int: ("int64_t", "q"), float: ("double", "d"), bool: ("bool", "?")}


def write_ulog(path, rows):
    """A field that is a dict is a nested message."""

    def message(kind, body):
        return struct.pack("<HB", len(body), ord(kind)) + body

    def formats(name, fields):
        for key, value in fields.items():
            if isinstance(value, dict):
                yield from formats(f"{name}_{key}", value)
        types = {key: f"{name}_{key}" if type(v) is dict else _ULOG_TYPES[type(v)][0] for key, v in fields.items()}
        listed = "".join(f"{'uint64_t' if key == 'timestamp' else kind} {key};" for key, kind in types.items())
        yield message("F", f"{name}:{listed}".encode())

    def packed(fields):
        return b"".join(
            packed(value) if type(value) is dict else struct.pack(f"<{_ULOG_TYPES[type(value)][1]}", value)
            for value in fields.values()
        )

    topics = dict(rows)
    numbers = {name: number for number, name in enumerate(topics)}
    parts = [b"ULog\x01\x12\x35\x01", bytes(8)]
    parts += [part for name, fields in topics.items() for part in formats(name, fields)]
    parts += [message("A", struct.pack("<BH", 0, number) + name.encode()) for name, number in numbers.items()]
    parts += [message("D", struct.pack("<H", numbers[name]) + packed(fields)) for name, fields in rows]
    path.write_bytes(b"".join(parts))
    return path


def write_dataflash(path, rows):
    def definition(number, length, name, codes, labels):
        return b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", number, length, *map(str.encode, (name, codes, labels)))

    layouts = {name: "".join("d" if type(v) is float else "q" for v in row.values()) for name, row in rows}
    numbers = {name: number for number, name in enumerate(layouts, 1)}
    parts = [definition(128, 89, "FMT", "BBnNZ", "Type,Length,Name,Format,Columns")]
    for name, fields in dict(rows).items():
        parts.append(definition(numbers[name], 3 + 8 * len(fields), name, layouts[name], ",".join(fields)))
    for name, fields in rows:
        parts.append(bytes([0xA3, 0x95, numbers[name]]) + struct.pack(f"<{layouts[name]}", *fields.values()))
    path.write_bytes(b"".join(parts))
    return path
