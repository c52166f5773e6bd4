"""The parts of an event that Airflow and dbt have in common."""

from dataclasses import dataclass
from typing import Any

from benchmarks.blame.simulator.calendar import stamp
from benchmarks.blame.simulator.deployment import DATABASE, WAREHOUSE, Table
from benchmarks.blame.simulator.wire import Event

Facets = dict[str, Any]


@dataclass(frozen=True)
class Run:
    producer: str
    namespace: str
    job: str
    id: str
    integration: str
    job_type: str
    parent: "Run | None" = None

    def event(
        self,
        state: str,
        time: float,
        run_facets: Facets,
        job_facets: Facets | None = None,
        inputs: list[Facets] | None = None,
        outputs: list[Facets] | None = None,
    ) -> Event:
        job_type = {"integration": self.integration, "jobType": self.job_type, "processingType": "BATCH"}
        if root := self.parent:
            while root.parent:
                root = root.parent
            run_facets = run_facets | {"parent": self.parent.reference() | {"root": root.reference()}}
        return {
            "eventTime": stamp(time),
            "eventType": state,
            "producer": self.producer,
            "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "job": {
                "namespace": self.namespace,
                "name": self.job,
                "facets": {"jobType": job_type} | (job_facets or {}),
            },
            "run": {"runId": self.id, "facets": run_facets},
            "inputs": inputs or [],
            "outputs": outputs or [],
        }

    def reference(self) -> Facets:
        return {"job": {"namespace": self.namespace, "name": self.job}, "run": {"runId": self.id}}


def dataset(table: Table, **facets: Facets) -> Facets:
    return {"namespace": WAREHOUSE, "name": table.full_name, "facets": facets}


def error(message: str | None) -> Facets:
    return {"errorMessage": {"message": message, "programmingLanguage": "python"}} if message else {}


def select_from(table: Table) -> str:
    """Its compiled SQL, in which ephemeral models are inlined."""
    sources = (
        f"({select_from(source)})"
        if source.kind == "ephemeral"
        else f'"{DATABASE}"."{source.schema}"."{source.name}"'
        for source in table.inputs
    )
    return "select t0.* from " + " natural join ".join(f"{source} t{n}" for n, source in enumerate(sources))
