"""A contract's tables as datasets on a warehouse, to be checked like any in the config."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from monitors.checks.base import Check
from monitors.checks.kinds.references import References
from monitors.config.sections import DatasetConfig
from monitors.contracts.contract import Contract, Rule
from monitors.contracts.placing import schema_of, warehouse_of
from monitors.warehouses.registry import WarehouseConfig, table_parts


@dataclass(frozen=True)
class Compiled:
    warehouse: str | None
    # The tables that have checks.
    datasets: list[DatasetConfig]
    tables: list[str]
    rules: list[Rule]


def compile_contract(
    contract: Contract, warehouses: Mapping[str, WarehouseConfig] | None = None, warehouse: str | None = None
) -> Compiled:
    """Without warehouses there are no datasets, and tables are named as the contract names them."""
    if warehouses is None:
        return Compiled(None, [], [each.table for each in contract.plans], contract.rules)
    name = warehouse_of(contract, warehouses, warehouse)
    schema = schema_of(contract, name, warehouses[name])

    def placed(table: str) -> str:
        return f"{schema}.{table}" if schema and len(table_parts(table)) == 1 else table

    def with_parent(check: Check) -> Check:
        return (
            check.model_copy(update={"parent": placed(check.parent)})
            if isinstance(check, References)
            else check
        )

    datasets = [
        DatasetConfig.model_validate(
            {
                "owner": contract.owner,
                **plan.settings,
                "table": placed(plan.table),
                "warehouse": name,
                "checks": [with_parent(each) for each in plan.checks],
            }
        )
        for plan in contract.plans
        if plan.checks
    ]
    rules = [replace(each, table=each.table and placed(each.table)) for each in contract.rules]
    return Compiled(name, datasets, [placed(each.table) for each in contract.plans], rules)
