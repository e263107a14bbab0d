"""Making a file odd while it stays well-formed, so that the oddness gets past its reader.

Each change picks one kind of field, and alters one, some or all of the fields of that kind.
"""

import copy
import json
import math
import re
import struct
from collections import defaultdict

from tests.support.tracer_files import record

INTEGERS = (
    0,
    0,
    1,
    2,
    7,
    -1,
    -(10**9),
    2**31,
    2**32 - 1,
    10**15,
    2**60,
    2**62,
    2**63 - 1,
    -(2**63),
)
FLOATS = (0.0, -1.0, 1e-300, 1e18, 1e38, 1e308, math.nan, math.inf, -math.inf)
TEXTS = (
    *(
        b"",
        b" ",
        b"\xff\xfe\xc3",
        b"\0",
        b"/",
        b"a//b/",
        b"(",
        b"(?P<",
        b"%",
        b"#=,#",
        b":",
        b"nan",
    ),
    *(b"-1", b"1e999", b"9" * 30, b"x(" + b"9" * 30 + b")", b"a/" * 400, "²٣".encode()),
    b"'\"\\\r\n<b>=1",
)
_VARINT, _DOUBLE, _BYTES, _FLOAT = 0, 1, 2, 5


def made_odd(name, data, random):
    if random.random() < 0.1:
        return _damaged(data, random)
    if name.endswith(".json"):
        return _odd_json(data, random)
    if "tfevents" in name:
        return b"".join(record(_odd_proto(r, random, 0.3)) for r in _records(data))
    if name.endswith((".pb", ".trace")) or "report_pb" in name:
        return _odd_proto(data, random)
    return _odd_text(data, random)


def _damaged(data, random):
    at = random.randrange(len(data))
    rest = random.choice([b"", random.randbytes(1) + data[at + 1 :], data[at + 9 :]])
    return data[:at] + rest


def _odd_text(data, random, share=0.02):
    def replace(match):
        odd = str(random.choice(INTEGERS + FLOATS)).encode()
        return odd if random.random() < share else match[0]

    return re.sub(rb"\d+", replace, data)


def _change(places, random, odd_value):
    """`places` maps a kind of field to pairs of a container and a key."""
    kind = places[random.choice(list(places))]
    chosen = random.sample(kind, random.choice([1, len(kind), (len(kind) + 1) // 2]))
    container, key = random.choice(kind)
    value = container[key] if random.random() < 0.2 else odd_value(container[key])
    for container, key in chosen:
        container[key] = copy.deepcopy(value)


def _odd_json(data, random):
    def visit(value, path):
        for key in value if isinstance(value, dict) else range(len(value)):
            below = (*path, key) if isinstance(value, dict) else (*path, 0)
            places[below].append((value, key))
            if isinstance(value[key], dict | list):
                visit(value[key], below)

    def odd_value(old):
        if random.random() < 0.15:
            return None
        if isinstance(old, str):
            return _odd_bytes(old.encode(errors="replace"), random).decode(errors="surrogateescape")
        if isinstance(old, dict | list):
            return random.choice([type(old)(), old * 2 if isinstance(old, list) else old])
        return random.choice([*INTEGERS, *filter(math.isfinite, FLOATS), "NaN", "Infinity"])

    tree, places = json.loads(data), defaultdict(list)
    visit(tree, ())
    for _ in range(random.randint(1, 8)):
        _change(places, random, odd_value)
    return json.dumps(tree, ensure_ascii=False).encode(errors="surrogateescape")


def _odd_bytes(old, random):
    return random.choice(
        [random.choice(TEXTS), old + random.choice(TEXTS), _odd_text(old, random, 0.7)]
    )


def _odd_proto(data, random, chance=1.0):
    def visit(fields, path):
        for field in fields:
            places[(*path, field[0])].append((field, 1))
            if isinstance(field[1], list):
                visit(field[1], (*path, field[0]))

    def odd_value(old):
        if isinstance(old, list):
            return random.choice([None, [], old * 2, old[::-1]])
        if old is None or random.random() < 0.15:
            return None
        if isinstance(old, bytes):
            return _odd_bytes(old, random)
        return random.choice(FLOATS if isinstance(old, float) else (*INTEGERS, old + 1, old * 1000))

    tree, places = _decode(data), defaultdict(list)
    if not tree or random.random() > chance:
        return data
    visit(tree, ())
    for _ in range(random.randint(1, 8)):
        _change(places, random, odd_value)
    return _encode(tree)


def _records(data):
    while data:
        (length,) = struct.unpack_from("<Q", data)
        yield data[12 : 12 + length]
        data = data[16 + length :]


def _read_varint(data, at):
    value = shift = 0
    while data[at] & 0x80:
        value, shift, at = value | (data[at] & 0x7F) << shift, shift + 7, at + 1
    return value | data[at] << shift, at + 1


def _decode(data):
    """Lists of a tag and a value, without a schema: bytes that parse count as a message."""
    fields, at = [], 0
    try:
        while at < len(data):
            tag, at = _read_varint(data, at)
            if tag & 7 in (_DOUBLE, _FLOAT):
                form = "<d" if tag & 7 == _DOUBLE else "<f"
                value, at = struct.unpack_from(form, data, at)[0], at + struct.calcsize(form)
            elif tag & 7 in (_VARINT, _BYTES) and tag >> 3:
                value, at = _read_varint(data, at)
            else:
                return None
            if tag & 7 == _BYTES:
                inner, at = data[at : at + value], at + value
                is_text = re.fullmatch(rb"[ -~]*", inner)
                value = (not is_text and _decode(inner)) or inner
            fields.append([tag, value])
    except (IndexError, struct.error):
        return None
    return fields if at == len(data) else None


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def _encode(fields):
    pieces = []
    for tag, value in fields:
        if value is None:
            continue
        if tag & 7 == _BYTES:
            inner = _encode(value) if isinstance(value, list) else value
            body = varint(len(inner)) + inner
        elif tag & 7 == _VARINT:
            body = varint(value)
        elif tag & 7 == _DOUBLE:
            body = struct.pack("<d", value)
        else:
            body = struct.pack("<f", value if not abs(value) > 3e38 else value * math.inf)
        pieces.append(varint(tag) + body)
    return b"".join(pieces)
