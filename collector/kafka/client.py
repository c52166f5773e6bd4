"""Sets librdkafka up, and keeps the config's secrets out of whatever it says."""

import logging
import re
from typing import Any

from monitors.kafka.config import KafkaConfig
from sql.errors import InputError

NO_DRIVER = (
    "The Kafka client is not installed, so no event is read. In Hopwatch's clone, run: "
    "pip install '.[kafka]', or pipx inject --force hopwatch '.[kafka]'."
)
DEFAULTS = {
    "client.id": "hopwatch",
    # Left on, the client sends its metrics to any broker that asks.
    "enable.metrics.push": "false",
    "auto.commit.interval.ms": "1000",
    "queued.max.messages.kbytes": "16384",
    # This counts compressed bytes, and events compress very well.
    "fetch.max.bytes": "1048576",
    # With a queue that small, the usual second's pause after it fills would set the pace.
    "fetch.queue.backoff.ms": "50",
    # Producers often create the topic with their first event.
    "topic.metadata.refresh.interval.ms": "30000",
    "socket.keepalive.enable": "true",
}
FIXED = {
    # The client commits, retries and hands over only the offsets that we have marked as stored.
    "enable.auto.offset.store": "false",
    "enable.auto.commit": "true",
    "enable.partition.eof": "true",
    "auto.offset.reset": "earliest",
}
_SECRET = re.compile(r"password|passphrase|secret|token|pem|\.config$|credentials|extensions|assertion")
# Which connection failed and how soon, which would make one lasting fault look like many.
_PASSING_DETAIL = re.compile(r"^(\S+: )+(?=Connect to|Failed to resolve)| \(after \d+ms in state .*")

logger = logging.getLogger(__name__)


class KafkaClient:
    """`consumer` is a `confluent_kafka.Consumer`, for one thread."""

    def __init__(self, config: KafkaConfig, *, is_member: bool) -> None:
        try:
            from confluent_kafka import Consumer, KafkaException
        except ImportError:
            raise InputError(NO_DRIVER) from None
        given = {key: value.get_secret_value() for key, value in config.properties.items()}
        self._secrets = [value for key, value in given.items() if _SECRET.search(key)]
        self._is_member = is_member
        self.last_error: str | None = None
        self.is_dead = False
        ours = {"bootstrap.servers": ",".join(config.brokers), "group.id": config.group}
        properties: dict[str, Any] = DEFAULTS | given | FIXED | ours
        if not is_member:
            properties.pop("group.instance.id", None)
        try:
            self.consumer: Any = Consumer(properties | {"error_cb": self._on_error, "logger": self})
        except (KafkaException, TypeError, ValueError) as error:
            # It quotes the value that it refuses, which may be a password under the wrong key.
            reason = self.explain(error)
            for value in given.values():
                reason = reason.replace(f'"{value}"', '"***"')
            raise InputError(f"The Kafka client refuses kafka.properties: {reason}.") from None

    def explain(self, error: Any) -> str:
        """Takes a KafkaError, or any exception."""
        cause = error.args[0] if isinstance(error, Exception) and error.args else error
        return self._censored(cause.str() if hasattr(cause, "fatal") else str(error)).rstrip(". ")

    def log(self, level: int, template: str, *arguments: object) -> None:
        """The client's logger. The member's lines are enough, and its failures reach us as errors."""
        if self._is_member and arguments[:1] != ("FAIL",):
            logger.log(max(level, logging.INFO), "Kafka client: %s", self._censored(template % arguments))

    def _on_error(self, error: Any) -> None:
        self.is_dead = self.is_dead or error.fatal() or error.name() == "_FATAL"
        # That all brokers are down says less than why the last one is.
        if error.name() != "_ALL_BROKERS_DOWN" or self.last_error is None:
            self.last_error = _PASSING_DETAIL.sub("", self.explain(error))

    def _censored(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "***")
        return text
