"""The config's `kafka` section."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import BeforeValidator, Field, SecretStr, field_validator

from monitors.validation import Duration, OneOrMore, Section, Text

_TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
_GUARANTEE = "Hopwatch sets it, so that an offset is committed only after its event"
RESERVED = {
    "bootstrap.servers": "use kafka.brokers",
    "metadata.broker.list": "use kafka.brokers",
    "group.id": "use kafka.group",
    "enable.auto.commit": _GUARANTEE,
    "enable.auto.offset.store": _GUARANTEE,
    "enable.partition.eof": "Hopwatch sets it, to know when it has caught up",
    "auto.offset.reset": "Hopwatch sets it to earliest, so that no event is skipped",
}


def _as_property(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


class KafkaConfig(Section):
    brokers: OneOrMore
    topics: OneOrMore
    group: Annotated[Text, Field(max_length=249, pattern=r"^[^\x00-\x1f]+$")] = "hopwatch"
    # For librdkafka. Any of them may be a password.
    properties: dict[str, Annotated[SecretStr, BeforeValidator(_as_property)]] = Field(default_factory=dict)
    # How long alerts about absent runs wait for a consumer that is getting nowhere.
    patience: Duration = timedelta(minutes=30)

    @field_validator("brokers")
    @classmethod
    def _hold_no_password(cls, brokers: tuple[str, ...]) -> tuple[str, ...]:
        if any("@" in broker for broker in brokers):
            raise ValueError("write host:port, and put sasl.username and sasl.password under properties")
        return brokers

    @field_validator("topics")
    @classmethod
    def _are_names(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        for topic in topics:
            if not _TOPIC.fullmatch(topic):
                raise ValueError(f"{topic!r} is not a topic's name; list each in full, as in [one, two]")
        return tuple(dict.fromkeys(topics))

    @field_validator("properties")
    @classmethod
    def _are_not_ours(cls, properties: dict[str, SecretStr]) -> dict[str, SecretStr]:
        for key in sorted(properties.keys() & RESERVED.keys()):
            raise ValueError(f"remove {key}: {RESERVED[key]}")
        return properties
