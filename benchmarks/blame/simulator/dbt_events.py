"""Events as dbt-ol sends them, in its default mode and with structured logs."""

from benchmarks.blame.simulator.deployment import DATABASE, Model, Project, Table, test_name
from benchmarks.blame.simulator.openlineage import Facets, Run, dataset, error, select_from
from benchmarks.blame.simulator.wire import Event

PRODUCER = "https://github.com/OpenLineage/OpenLineage/tree/1.54.0/integration/dbt"
NAMESPACE = "dbt"

# What each test found: the number of bad rows, or None if it never ran.
Results = dict[int, int | None]


class Reporter:
    """Words the events of one invocation."""

    def __init__(self, project: Project, run_id: str, invocation_id: str, parent: Run | None) -> None:
        self.project, self._own_tables = project, {model.table for model in project.models}
        namespace = parent.namespace if parent and not project.structured else NAMESPACE
        self.run = Run(PRODUCER, namespace, project.invocation_job, run_id, "DBT", "JOB", parent)
        self._facets = {"dbt_run": {"invocation_id": invocation_id, "project_name": project.name}}

    def invocation(self, state: str, time: float) -> Event:
        message = "Command `dbt build` failed" if state == "FAIL" and self.project.structured else None
        return self.run.event(state, time, self._facets | error(message))

    def model(self, model: Model, run_id: str, state: str, time: float, rows: int | None = None) -> Event:
        table, structured = model.table, self.project.structured
        job_type = "SNAPSHOT" if table.kind == "snapshot" else "MODEL"
        run = Run(PRODUCER, NAMESPACE, self.project.job_of(model), run_id, "DBT", job_type, self.run)
        about = _node(self.project.node_of(model), table.schema, table.name)
        inputs, outputs = table.inputs, [self._dataset(table)]
        if structured:
            message = f"Database Error in model {table.name}" if state == "FAIL" else None
        else:
            message, about["sql"] = None, {"dialect": "postgres", "query": select_from(table)}
            inputs = [source for source in inputs if source.kind != "snapshot"]
            outputs = [] if state == "FAIL" else outputs
            if rows is not None and table.holds_rows:
                outputs[0]["outputFacets"] = {"outputStatistics": {"rowCount": rows}}
        facets = self._facets | error(message)
        return run.event(state, time, facets, about, list(map(self._dataset, inputs)), outputs)

    def tests(self, model: Model, run_id: str, state: str, time: float, results: Results) -> Event:
        """The default mode has one job for all of a model's tests, and structured logs one for each."""
        number, table = min(results), model.table
        job = self.project.test_job_of(model, number)
        run = Run(PRODUCER, NAMESPACE, job, run_id, "DBT", "TEST", self.run)
        found = {"dataQualityAssertions": {"assertions": [self._result(model, *r) for r in results.items()]}}
        if not self.project.structured:
            about = _node(self.project.node_of(model), table.schema, table.name)
            tested = dataset(table, **found) | {"inputFacets": found}
            return run.event(state, time, self._facets, about, [tested])
        audit = Table("dbt_test__audit", test_name(model, number), kind="test")
        tested = self._dataset(table)
        tested["facets"] |= {} if state == "START" else found
        message = "Got 1 result, configured to fail if != 0" if state == "FAIL" else None
        about = _node(job, audit.schema, audit.name)
        return run.event(state, time, self._facets | error(message), about, [tested], [dataset(audit)])

    def _result(self, model: Model, number: int, bad_rows: int | None) -> Facets:
        result = {
            "assertion": "not_null",
            "column": f"c{number}",
            "name": test_name(model, number),
            "severity": model.tests[number],
            "success": bad_rows == 0,
        }
        is_measured = bad_rows is not None or self.project.structured
        return result | ({"actual": str(bad_rows or 0), "expected": "0"} if is_measured else {})

    def _dataset(self, table: Table) -> Facets:
        if table not in self._own_tables:
            return dataset(table)
        return dataset(table, dbt_model={"config": {"materialized": table.kind}})


def _node(unique_id: str, schema: str, alias: str) -> Facets:
    return {"dbt_node": {"unique_id": unique_id, "database": DATABASE, "schema": schema, "alias": alias}}
