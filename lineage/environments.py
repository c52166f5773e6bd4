"""Which datasets and runs are production's, by the config's rules and by conventional names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from lineage.facts import DatasetRef
from lineage.names import Name, normal_namespace

PRODUCTION, DEV, CI = "production", "dev", "ci"

_PRODUCTION_WORDS = {"prod", "prd", "production", "live"}
_CI_WORDS = {"ci", "cicd"}
_DEV_WORDS = {"dev", "develop", "development", "sandbox", "local"}
# `dbt_marts` is named after what it holds, and `dbt_alex` after who builds there.
_LAYERS = {
    *("analytics", "artifacts", "base", "bronze", "core", "data", "dw", "dwh", "gold", "int", "intermediate"),
    *("mart", "marts", "metrics", "models", "raw", "reporting", "seeds", "silver", "snapshots", "staging"),
    *("stg", "test", "warehouse"),
}
_PULL_REQUEST = re.compile(r"(?:^|_)(?:pr|mr|pull_request)_?\d+(?:_|$)")


@dataclass(frozen=True)
class Rule:
    """Matches what fits one pattern of each kind that it has."""

    environment: str
    namespaces: Sequence[str] = ()
    databases: Sequence[str] = ()
    schemas: Sequence[str] = ()
    jobs: Sequence[str] = ()
    ignore: bool = False

    def has_dataset(self, dataset: Name) -> bool:
        above = [part.strip('"`[]') for part in dataset.name.split(".")[:-1]]
        # In a name of two parts, the first is the database on some platforms and the schema on others.
        in_place = _fits(self.databases, *above[:1]) and _fits(self.schemas, *above[-1:])
        return not self.jobs and in_place and self._has_namespace(dataset.namespace)

    def has_job(self, job: Name) -> bool:
        return (
            not (self.databases or self.schemas)
            and _fits(self.jobs, job.name)
            and self._has_namespace(job.namespace)
        )

    def _has_namespace(self, namespace: str) -> bool:
        normal = normal_namespace(namespace)
        return _fits(self.namespaces, namespace, normal) or normal in map(normal_namespace, self.namespaces)


@dataclass(frozen=True)
class Environments:
    """The first rule that matches decides. What none matches is production."""

    rules: Sequence[Rule] = ()

    def of_dataset(self, dataset: Name) -> str:
        return _name(self._dataset_rule(dataset))

    def has_rule_for(self, dataset: Name) -> bool:
        return self._dataset_rule(dataset) is not None

    def of_shape(self, job: Name, outputs: Sequence[DatasetRef], inputs: Sequence[DatasetRef]) -> str:
        return _name(self.rule_for_run(job, outputs, inputs))

    def rule_for_run(
        self, job: Name, outputs: Sequence[DatasetRef], inputs: Sequence[DatasetRef]
    ) -> Rule | None:
        """By its job, else by what it writes. What it reads comes last: developers read production too."""
        if not self.rules:
            return None
        if rule := next((rule for rule in self.rules if rule.has_job(job)), None):
            return rule
        written = [self._dataset_rule(use.dataset) for use in outputs]
        if written:
            return None if PRODUCTION in map(_name, written) else written[0]
        read = (self._dataset_rule(use.dataset) for use in inputs)
        return next((rule for rule in read if _name(rule) != PRODUCTION), None)

    def _dataset_rule(self, dataset: Name) -> Rule | None:
        return next((rule for rule in self.rules if rule.has_dataset(dataset)), None)


def environment_of_target(target: str | None) -> str | None:
    """What the name of a deployment target suggests."""
    return PRODUCTION if _PRODUCTION_WORDS.intersection(_words(target or "")) else _suggested_by(target or "")


def conventional_names(dataset: Name) -> dict[int, str]:
    """The environments that its schema (at 0) and database (at 1) are named after."""
    places = dataset.name.split(".")[-2::-1] if "/" not in dataset.name else []
    return {index: found for index, place in enumerate(places) if (found := _suggested_by(place))}


def is_pull_request(dataset: Name) -> bool:
    return any(_PULL_REQUEST.search("_".join(_words(place))) for place in dataset.name.split(".")[:-1])


@lru_cache(maxsize=4096)
def _suggested_by(place: str) -> str | None:
    words = _words(place)
    if _PULL_REQUEST.search("_".join(words)) or _CI_WORDS.intersection(words):
        return CI
    if _PRODUCTION_WORDS.intersection(words):
        return None
    is_personal = len(words) > 1 and words[0] == "dbt" and words[1] not in _LAYERS
    return DEV if is_personal or _DEV_WORDS.intersection(words) else None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", name.lower())


def _name(rule: Rule | None) -> str:
    return rule.environment if rule else PRODUCTION


def _fits(patterns: Sequence[str], *texts: str) -> bool:
    return not patterns or any(
        fnmatchcase(text.lower(), pattern.lower()) for pattern in patterns for text in texts
    )
