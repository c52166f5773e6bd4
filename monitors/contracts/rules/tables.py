"""The tables that a contract describes, and what its names stand for in the warehouse."""

from dataclasses import dataclass

from monitors.contracts.contract import Node, custom_of, entries, is_airflow_dq


@dataclass(frozen=True, eq=False)
class Table:
    # In the contract, and in the warehouse.
    name: str
    physical: str
    node: Node

    def column(self, name: object) -> str:
        found = self.find_column(name)
        return physical_name(found) if found else str(name)

    def find_column(self, name: object) -> Node | None:
        return _named(name, [each for _, each in entries(self.node, "properties")])

    def is_called(self, name: str) -> bool:
        spellings = (self.name, self.physical, self.physical.rpartition(".")[2], *_names(self.node))
        return name.lower() in (each.lower() for each in spellings)


def physical_name(node: Node) -> str:
    return str(node.get("physicalName") or node.get("name"))


def tables_of(document: Node) -> list[Table]:
    """One for each schema object. Without any, the one that `dataset` names."""
    objects = [each for _, each in entries(document, "schema")]
    dataset = document.get("dataset") or custom_of(document).get("dataset")
    dataset = dataset if isinstance(dataset, str) else None
    if is_airflow_dq(document):
        only = dataset or (physical_name(objects[0]) if objects else str(document.get("id")))
        return [Table(only, only, each) for each in objects or [{}]]
    if dataset and len(objects) <= 1:
        return [Table(str(each.get("name", dataset)), dataset, each) for each in objects or [{}]]
    return [Table(str(each.get("name")), physical_name(each), each) for each in objects]


def find_table(name: str, tables: list[Table]) -> Table | None:
    exact = next((each for each in tables if each.name == name), None)
    return exact or next((each for each in tables if each.is_called(name)), None)


def _names(node: Node) -> list[str]:
    return [str(node[key]) for key in ("name", "physicalName", "id") if key in node]


def _named(name: object, nodes: list[Node]) -> Node | None:
    exact = next((each for each in nodes if each.get("name") == name), None)
    return exact or next((each for each in nodes if str(name).lower() in map(str.lower, _names(each))), None)
