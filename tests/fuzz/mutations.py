"""Damages good inputs, reproducibly. FUZZ_SEED and FUZZ_CASES choose which and how many."""

import copy
import json
import os
import random

SEED, CASES = int(os.environ.get("FUZZ_SEED", 1)), int(os.environ.get("FUZZ_CASES", 60))

NUMBERS = (0, -1, 1, 0.5, 1e-320, 1e308, 2**31, 2**63, -(2**63) - 1, 10**400, float("nan"), float("inf"))
TEXTS = (
    *("", " ", ".", "..", "/", "*", "%", "%s", "[", "(", "\\", "'", '"', "`", "a b", "a.b.c.d.e", "x" * 5000),
    *("\x00", "\ud800", "\n", "é😀", "²", "٣", "{", "{x}", "{{ x }}", "${X}", "://", "x://[", "x://h:99999"),
    *("0s", "-1d", "1e9", "99999999999999d", "3000000d", "0.0000001s", "P1Y", "* * * * *", "0 0 31 2 *"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "9999-12-31", "2026-02-30", "Europe"),
)
ODD_VALUES = (None, True, False, [], {}, [None], [[]], [{}], {"": None}, {"a": {"b": []}}, *NUMBERS, *TEXTS)
ODD_BYTES = (
    *(b"\x00", b"\xff", b"\xef\xbb\xbf", b"\t", b"\r", b"\n", b'"', b"'", b"\\", b"\\ud800", b"{", b"}"),
    *(b",", b": ", b"- ", b"? ", b"&a ", b"*a ", b"<<: ", b"\n---\n", b"%YAML 1.3\n---\n", b"|\n"),
    *(b"!!set ", b"!!binary ", b"!!omap ", b"!!bool ", b"!!float ", b"!!int ", b"!!timestamp ", b"!x "),
    *(b"9" * 5000, b"[" * 100, b"]", b"0x", b"2026-13-01", b" ~", b" ="),
)


def damaged(originals, parse, changes=(1, 1, 2, 4)):
    """Bytes: mostly well-formed with odd values, since broken syntax stops at the parser."""
    chance, parsed = random.Random(SEED), {}
    for _ in range(CASES):
        content = chance.choice(originals)
        if chance.random() < 0.25:
            yield _with_odd_bytes(content, chance)
            continue
        if content not in parsed:
            parsed[content] = parse(content)
        document = copy.deepcopy(parsed[content])
        for _ in range(chance.choice(changes)):
            _change_one_value(document, chance)
        yield json.dumps(document, default=str).encode()


def _places(node):
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from _places(node[key])


def _change_one_value(document, chance):
    if not (places := list(_places(document))):
        return
    (holder, key), (other_holder, other_key) = chance.choices(places, k=2)
    roll = chance.random()
    if roll < 0.1:
        del holder[key]
    elif roll < 0.2:
        holder[key] = copy.deepcopy(other_holder[other_key])
    elif roll < 0.3 and isinstance(holder, dict):
        holder[chance.choice((*TEXTS, str(other_key)))] = holder.pop(key)
    elif roll < 0.7 and isinstance(holder[key], str):
        holder[key] = chance.choice(("", holder[key])) + chance.choice(TEXTS)
    elif roll < 0.7 and isinstance(holder[key], int | float):
        holder[key] = chance.choice(NUMBERS)
    else:
        holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))


def _with_odd_bytes(content, chance):
    start = chance.randrange(len(content))
    if chance.random() < 0.5:
        # At the start of a value, YAML gives most characters a meaning.
        start = content.find(b": ", start) + 2
    end = chance.choice((start, start, start + chance.randrange(20), len(content)))
    return content[:start] + chance.choice(ODD_BYTES) + content[end:]
