"""The contracts in force, and what is wrong with any of them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from monitors.config.sampling import SamplePolicies
from monitors.config.sections import Config
from monitors.contracts import registry
from monitors.contracts.folder import Listing, list_folder
from monitors.contracts.versions import ContractVersion
from sql.store import Store

if TYPE_CHECKING:
    from monitors.contracts.binding import Bound


@dataclass(frozen=True)
class ContractProblem:
    id: str | None
    source: str
    message: str
    # The tables that it is known to concern.
    tables: list[str] = field(default_factory=list)
    owner: str | None = None
    # False where a registry is used with no warehouse at all, and so is not meant to monitor.
    is_fault: bool = True


@dataclass(frozen=True)
class Entry:
    id: str
    # While its file is broken, the version that last worked, if any did.
    version: ContractVersion | None
    # Null unless it is monitored.
    bound: "Bound | None" = None
    problem: ContractProblem | None = None
    # Why the newest text cannot be read or bound, if `version` stands in for it.
    unreadable: str | None = None
    is_retired: bool = False
    # For a contract in the folder: the key of its files in the listing.
    family: str | None = None


@dataclass(frozen=True)
class Catalog:
    entries: dict[str, Entry] = field(default_factory=dict)
    problems: list[ContractProblem] = field(default_factory=list)
    # What it was read from.
    listing: Listing = field(default_factory=Listing)
    revision: int = 0
    # Those of the config too.
    policies: SamplePolicies = field(default_factory=SamplePolicies, compare=False)

    def applied_to(self, config: Config) -> Config:
        added = [dataset for each in self.entries.values() if each.bound for dataset in each.bound.datasets]
        datasets = tuple(self.policies.applied_to(dataset, config) for dataset in (*config.datasets, *added))
        return config.model_copy(update={"datasets": datasets})

    def is_outdated(self, store: Store, config: Config) -> bool:
        with store.read() as connection:
            revision = registry.revision(connection)
        return revision != self.revision or list_folder(config.contracts.folder) != self.listing
