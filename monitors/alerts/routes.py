"""Who is told of what: the config's `alerts` section."""

from datetime import timedelta
from urllib.parse import urlsplit

from pydantic import SecretStr, field_validator

from lineage.environments import PRODUCTION
from lineage.names import key_of
from monitors.config.fields import Duration, OneOrMore, Section
from monitors.incidents.records import Incident, Severity


def web_address(text: str) -> str:
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("must be an address that starts with https:// or http://")
    return text


class Route(Section):
    to: SecretStr
    severity: Severity = Severity.WARN

    @field_validator("to")
    @classmethod
    def _is_an_address(cls, to: SecretStr) -> SecretStr:
        web_address(to.get_secret_value())
        return to

    @property
    def key(self) -> int:
        return key_of(self.to.get_secret_value())

    @property
    def label(self) -> str:
        """Only the host: the rest of a webhook's address is usually its secret."""
        return urlsplit(self.to.get_secret_value()).netloc.rpartition("@")[2]

    def wants(self, incident: Incident) -> bool:
        return self.severity is Severity.WARN or incident.severity is Severity.PAGE


class AlertsConfig(Section):
    group_wait: Duration = timedelta(seconds=30)
    environments: OneOrMore = (PRODUCTION,)
    routes: tuple[Route, ...] = ()
