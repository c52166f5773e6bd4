"""JSON for text columns. Equal values give equal text, so a key can be a hash of it."""

import msgspec

_ENCODER = msgspec.json.Encoder(order="deterministic")


def to_json(value: object) -> str:
    return _ENCODER.encode(value).decode()
