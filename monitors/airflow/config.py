"""The config's `airflow` section."""

import re
from datetime import timedelta
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator, model_validator

from monitors.validation import Cadence, Duration, Names, Section, Text


class AirflowConfig(Section):
    url: Text
    # That of its OpenLineage events.
    namespace: Text
    username: Text | None = None
    password: SecretStr | None = None
    token: SecretStr | None = None
    every: Cadence = timedelta(seconds=20)
    max_calls: Annotated[int, Field(ge=10)] = 60
    history: Duration = timedelta(days=30)
    repair: bool = False
    sign_in: bool = False
    writers: Names = ()

    @field_validator("url")
    @classmethod
    def _is_the_base_address(cls, url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be an address that starts with https:// or http://")
        if "@" in parts.netloc or parts.query:
            raise ValueError("give the address alone, and the login as username and password, or as token")
        # People copy the address of the API, or of the page that they are on.
        return re.sub(r"(/api/v[12]|/home|/dags)?/*$", "", parts._replace(fragment="").geturl(), count=1)

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value().strip() if token else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("holds a line break or a character beyond ASCII; copy it again")
        return SecretStr(text) if text else None

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if bool(self.username) != bool(self.password) or bool(self.token) == bool(self.username):
            raise ValueError("give either username and password, or token")
        if self.writers and not self.sign_in:
            raise ValueError("writers are people who sign in with Airflow, so add sign_in: true")
        return self
