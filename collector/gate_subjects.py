"""Finds the contract or the dataset that a gate names."""

from collector.contracting import Contracts
from collector.installation import Installation
from collector.naming import known_dataset
from lineage.graph.identity import declarations_for, shown
from lineage.names import Name
from monitors.checks.monitor import monitors_on
from monitors.contracts.faults import concerns
from monitors.gates.request import GateRequest
from monitors.gates.subjects import Guarded, Subject
from sql.errors import AmbiguousError, InputError


def find_subject(site: Installation, request: GateRequest) -> Subject:
    if request.dataset is None:
        return _contract(site, request)
    if request.checks == []:
        return _for_lineage(site, request.dataset, request.dataset_namespace)
    monitors = [each for each in site.monitors if request.warehouse in (None, each.warehouse)]
    try:
        monitors = monitors_on(monitors, request.dataset)
    except InputError:
        _refuse_if_rules_are_missing(site, request.dataset)
        raise
    _refuse_if_rules_are_missing(site, monitors[0].table)
    if len({each.warehouse for each in monitors}) > 1:
        raise AmbiguousError(f"{request.dataset!r} is in several warehouses. Name one.")
    first = monitors[0]
    declared = [each for each in site.config.datasets if each.table == first.table]
    return Subject(
        list(dict.fromkeys(Guarded(each.table, each.dataset, each.warehouse) for each in monitors)),
        monitors,
        owner=next((each.owner for each in declared if each.owner), None),
        runbook=next((each.runbook for each in declared if each.runbook), None),
    )


def _refuse_if_rules_are_missing(site: Installation, table: str) -> None:
    """A dataset's checks include its contracts', so the rest alone must not open the gate."""
    for problem in site.catalog.problems:
        if problem.is_fault and concerns(problem, table):
            raise InputError(
                f"A contract on {table} cannot be used, so nothing was checked. {problem.message}"
            )


def _contract(site: Installation, request: GateRequest) -> Subject:
    contracts = Contracts(site)
    if request.contract:
        bound = contracts.bound(request.contract, request.warehouse)
    else:
        bound = contracts.bound_text(request.contract_text or "", request.warehouse)
    home = site.config.warehouses[bound.warehouse]
    tables = dict.fromkeys([*(each.table for each in bound.monitors), *bound.compiled.tables])
    if not tables:
        raise InputError(f"The contract {bound.contract.id} describes no table. Add one under `schema`.")
    return Subject(
        [Guarded(each, home.dataset_name(each), bound.warehouse) for each in tables],
        list(bound.monitors),
        contract_id=bound.contract.id,
        contract=bound.version.ref if request.contract else bound.contract.id,
        owner=bound.contract.owner,
        not_enforced=[each.name for each in bound.contract.rules if not each.enforced],
    )


def _for_lineage(site: Installation, text: str, namespace: str | None) -> Subject:
    """A table that nothing names yet is no mistake: the events of its first build may be on their way."""
    with site.snapshot() as snapshot:
        if (dataset := known_dataset(snapshot, text, namespace)) is None:
            return Subject([Guarded(text, Name(namespace or "", text))], [])
        declared = declarations_for(snapshot, dataset)
        return Subject(
            [Guarded(text, shown(snapshot, dataset))],
            [],
            owner=next((each.owner for each in declared if each.owner), None),
            runbook=next((each.runbook for each in declared if each.runbook), None),
        )
