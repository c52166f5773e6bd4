"""The config's sections on names: `aliases` and `environments`."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from lineage.names import Name
from lineage.producers.event import clean_name
from lineage.settings import PRODUCTION, Rule
from monitors.validation.fields import OneOrMore, Section, Text


class AliasEnd(Section):
    namespace: Text
    name: Text | None = None


End = Annotated[
    AliasEnd, BeforeValidator(lambda value: {"namespace": value} if isinstance(value, str) else value)
]


class AliasConfig(Section):
    """Two namespaces, or two datasets, that are one. `to` is the name that is shown."""

    source: End = Field(alias="from")
    to: End

    @property
    def datasets(self) -> tuple[Name, Name] | None:
        if self.source.name is None or self.to.name is None:
            return None
        return clean_name(self.source.namespace, self.source.name), clean_name(
            self.to.namespace, self.to.name
        )

    @property
    def namespaces(self) -> tuple[str, str] | None:
        ends = clean_name(self.source.namespace, "").namespace, clean_name(self.to.namespace, "").namespace
        return None if self.datasets else ends

    @model_validator(mode="after")
    def _ends_are_alike(self) -> Self:
        if (self.source.name is None) != (self.to.name is None):
            raise ValueError("give `from` and `to` as two namespaces, or as two {namespace, name}")
        return self


class EnvironmentConfig(Section):
    name: Text
    namespace: OneOrMore | None = None
    database: OneOrMore | None = None
    schema_: OneOrMore | None = Field(None, alias="schema")
    job: OneOrMore | None = None
    ignore: bool = False

    @property
    def rule(self) -> Rule:
        return Rule(
            self.name,
            self.namespace or (),
            self.database or (),
            self.schema_ or (),
            self.job or (),
            self.ignore,
        )

    @model_validator(mode="after")
    def _matches_something(self) -> Self:
        if not (self.namespace or self.database or self.schema_ or self.job):
            raise ValueError("give a pattern for namespace, database, schema or job")
        if self.job and (self.database or self.schema_):
            raise ValueError("a job has no database or schema; make these two entries with one name")
        if self.ignore and self.name == PRODUCTION:
            raise ValueError("production cannot be ignored; give the entry another name")
        return self
