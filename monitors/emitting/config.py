"""The config's `openlineage` section."""

from datetime import timedelta
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from monitors.alerts.channels.base import web_address
from monitors.validation.fields import Cadence, Section, Text

USUAL_PATH = "/api/v1/lineage"


class OpenLineageConfig(Section):
    url: SecretStr
    api_key: SecretStr | None = None
    # Of the jobs that stand for gates and checks. Tables keep their own.
    namespace: Text = "hopwatch"
    send: Annotated[tuple[Literal["gates", "checks"], ...], Field(min_length=1)] = ("gates",)
    timeout: Cadence = timedelta(seconds=5)

    @property
    def endpoint(self) -> str:
        """An address with a path is the whole endpoint, as in the Java client."""
        parts = urlsplit(self.url.get_secret_value().strip())
        return parts._replace(path=parts.path if parts.path.strip("/") else USUAL_PATH).geturl()

    @field_validator("url")
    @classmethod
    def _is_a_web_address(cls, url: SecretStr) -> SecretStr:
        web_address(url.get_secret_value().strip())
        return url
