"""Loads the catalog from the folder and the registry."""

from dataclasses import replace

from monitors.config.sampling import SamplePolicies
from monitors.config.sections import Config
from monitors.contracts import registry
from monitors.contracts.catalog import Catalog
from monitors.contracts.folder import list_folder, recall_files, remember_files
from monitors.contracts.scrubbing import scrub_if_due
from sql.store import Store


def load_catalog(store: Store | None, config: Config) -> Catalog:
    """Without a store, it is the folder alone, as it is now."""
    catalog = _read_catalog(store, config)
    if store:
        certain = replace(catalog, policies=SamplePolicies(catalog.policies.certain))
        scrub_if_due(store, certain.applied_to(config), certain.policies)
    return catalog


def _read_catalog(store: Store | None, config: Config) -> Catalog:
    folder, revision, saved, remembered = config.contracts.folder, 0, [], {}
    if store:
        with store.read() as connection:
            revision, saved = registry.revision(connection), registry.newest_versions(connection)
            remembered = recall_files(connection, folder) if folder else {}
    if not (folder or saved):
        return Catalog(policies=SamplePolicies(config.datasets))
    # The standard's schema is slow to load, and most commands have no use for it.
    from monitors.contracts.gathering import Gatherer

    listing, gatherer = list_folder(folder), Gatherer(config)
    if folder:
        working = gatherer.add_folder(folder, listing, remembered)
        if store:
            remember_files(store, folder, remembered, working)
    gatherer.add_registry(saved)
    return Catalog(gatherer.fitted_entries(), gatherer.problems, listing, revision, gatherer.policies())
