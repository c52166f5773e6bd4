"""The `access` section: who may sign in under their own name."""

from typing import Self

from pydantic import Field, IPvAnyNetwork, SecretStr, model_validator

from monitors.validation.fields import Section, Text

SHORTEST_TOKEN = 16


class AccessConfig(Section):
    tokens: dict[Text, SecretStr] = Field(default_factory=dict)
    proxy_header: Text | None = None
    trusted_proxies: tuple[IPvAnyNetwork, ...] = ()

    @model_validator(mode="after")
    def _is_safe(self) -> Self:
        if bool(self.proxy_header) != bool(self.trusted_proxies):
            raise ValueError(
                "give proxy_header and trusted_proxies together, or anyone could send the header"
            )
        secrets = {each.get_secret_value() for each in self.tokens.values()}
        if len(secrets) < len(self.tokens) or any(len(each) < SHORTEST_TOKEN for each in secrets):
            raise ValueError(f"each name needs a token of its own, of at least {SHORTEST_TOKEN} characters")
        return self
