"""Who is notified of what: the config's `alerts` section."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import chain
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, PrivateAttr, SecretStr, model_validator

from lineage.environments import PRODUCTION
from lineage.names import key_of
from lineage.status.faults import Status
from lineage.timetables import Cron
from monitors.alerts.channels.base import Channel, Destination, web_address
from monitors.alerts.channels.registry import CHANNELS, channel_for
from monitors.alerts.messages import Alert, Severity
from monitors.validation import Duration, OneOrMore, Section, Text, ZoneName


def _secret_address(address: SecretStr) -> SecretStr:
    web_address(address.get_secret_value())
    return address


def _channel_name(name: str) -> str:
    if name not in CHANNELS:
        raise ValueError(f"must be one of: {', '.join(CHANNELS)}")
    return name


def fits(patterns: Iterable[str], names: Iterable[str]) -> bool:
    """A pattern may leave out the first steps of a name, as on the command line."""
    names = [name.lower() for name in names]
    return any(
        fnmatchcase(name, pattern.lower()) or fnmatchcase(name, f"*.{pattern.lower()}")
        for pattern in patterns
        for name in names
    )


class AlertRoute(Section):
    to: SecretStr
    type: Annotated[str, AfterValidator(_channel_name)] | None = None
    # A routing key, an API key, or the secret that signs a webhook.
    key: SecretStr | None = None
    severity: Severity | None = None
    owner: OneOrMore | None = None
    dataset: OneOrMore | None = None
    status: Literal["fail", "error"] | None = None
    # Treats everything that it matches as a page, with or without an SLO.
    escalate: bool = False
    # A cron expression. The route then gets warnings only in a digest.
    digest: Text | None = None
    timezone: ZoneName = "UTC"
    # Its place in the list, where another route has the same host.
    _number: int | None = PrivateAttr(None)

    @cached_property
    def destination(self) -> Destination:
        # A secret that was read from a file often ends in a line break.
        key = self.key.get_secret_value().strip() if self.key else None
        return Destination(self.to.get_secret_value().strip(), key)

    @cached_property
    def channel(self) -> Channel:
        return CHANNELS[self.type or channel_for(self.destination.address)]

    @property
    def id(self) -> int:
        return key_of(self.destination.address, self.channel.identity(self.destination))

    @property
    def label(self) -> str:
        """Never the whole address, which is usually a secret."""
        parts = urlsplit(self.destination.address)
        has_host = parts.scheme in ("http", "https", "smtp", "smtps")
        place = parts.netloc.rpartition("@")[2] if has_host else parts.scheme
        return f"{place} (route {self._number})" if self._number else place

    def severity_of(self, alert: Alert) -> Severity:
        return Severity.PAGE if self.escalate else alert.severity

    def matches(self, alert: Alert) -> bool:
        owners = ((name.lower(), pattern.lower()) for pattern in self.owner or () for name in alert.owners)
        tables = chain((dataset.name for dataset in alert.datasets), (slo.dataset for slo in alert.slos))
        return (
            self.severity in (None, self.severity_of(alert))
            and self.status in (None, "error" if alert.cause.effect is Status.UNKNOWN else "fail")
            and (self.owner is None or any(fnmatchcase(*pair) for pair in owners))
            and (self.dataset is None or fits(self.dataset, tables))
        )

    def waits_for_digest(self, alert: Alert) -> bool:
        return self.digest is not None and self.severity_of(alert) is Severity.WARN

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        try:
            urlsplit(self.destination.address)
        except ValueError:
            # Its text would quote a part of the address.
            raise ValueError("`to` is not an address; put a password with punctuation in `key`") from None
        self.channel.check(self.destination)
        if self.escalate and self.severity is Severity.WARN:
            raise ValueError("`escalate` makes everything a page, so `severity: warn` would match nothing")
        if self.digest and (self.escalate or self.severity is Severity.PAGE):
            raise ValueError("a digest holds warnings, and this route gets only pages")
        if self.digest:
            Cron((self.digest,), self.timezone)
            if self.channel.is_pager:
                raise ValueError("a pager cannot take a digest; send it to chat or mail")
        return self


class AlertsConfig(Section):
    group_wait: Duration = timedelta(seconds=30)
    remind_every: Duration = timedelta(minutes=30)
    flap_window: Duration = timedelta(minutes=15)
    catch_up: Duration = timedelta(minutes=10)
    heartbeat: Annotated[SecretStr, AfterValidator(_secret_address)] | None = None
    environments: OneOrMore = (PRODUCTION,)
    routes: tuple[AlertRoute, ...] = ()

    @model_validator(mode="after")
    def _routes_can_be_told_apart(self) -> Self:
        labels = {route.id: route.label for route in self.routes}
        shared = Counter(labels.values())
        for number, route in enumerate(self.routes, 1):
            if shared[labels[route.id]] > 1:
                route._number = number
        return self


def matching_routes(routes: Sequence[AlertRoute], alert: Alert) -> dict[int, AlertRoute]:
    """By id: routes that share an address send one message between them."""
    return {
        route.id: route
        for route in sorted(routes, key=lambda route: route.escalate)
        if route.matches(alert) and not route.waits_for_digest(alert)
    }
