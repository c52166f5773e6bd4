"""Two simple ways to use the same events. Both are given the true graph, and ignore doubled events."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator

from benchmarks.blame.claims import Alert, Answer, Question
from benchmarks.blame.simulator.deployment import Deployment, Table, Task
from benchmarks.blame.simulator.wire import Event


class _Baseline(ABC):
    def __init__(self, deployment: Deployment) -> None:
        # The jobs that write or test each table.
        self.jobs: dict[Table, set[str]] = defaultdict(set)
        for task in deployment.tasks:
            if task.output:
                self.jobs[task.output].add(task.job)
        for _, project, model in deployment.models():
            tests = (project.test_job_of(model, number) for number in range(len(model.tests)))
            self.jobs[model.table] |= {project.job_of(model), *tests}
        self.table_of = {job: table for table, jobs in self.jobs.items() for job in jobs}
        self._last_end: dict[str, tuple[str, str]] = {}
        self._unalerted: list[str] = []

    def hear(self, arrivals: list[tuple[float, Event]]) -> None:
        for _, event in arrivals:
            job, end = event["job"]["name"], (event["eventTime"], event["eventType"])
            if end[1] in ("COMPLETE", "FAIL") and end > self._last_end.get(job, ("", "")):
                self._last_end[job] = end
                self._unalerted += [job] if end[1] == "FAIL" else []

    def failures_by_distance(self, tables: list[Table]) -> Iterator[set[str]]:
        """The jobs whose last end was a FAIL: those of the tables, then of their inputs, and so on."""
        while tables:
            jobs = (job for table in tables for job in self.jobs[table])
            yield {job for job in jobs if self._last_end.get(job, ("", ""))[1] == "FAIL"}
            tables = list(dict.fromkeys(source for table in tables for source in table.inputs))

    def answer(self, questions: Iterable[Question], now: float) -> dict[Question, Answer]:
        """They know of no intervals and no gaps."""
        tables = {
            question: question.subject.output if isinstance(question.subject, Task) else question.subject
            for question in questions
        }
        return {question: Answer(self.blamed(table)) for question, table in tables.items()}

    @abstractmethod
    def blamed(self, table: Table) -> set[str]: ...

    def new_failures(self) -> list[str]:
        failures, self._unalerted = self._unalerted, []
        return failures


class EveryFailure(_Baseline):
    """Alerts on every FAIL, and blames all that have failed at or above a table."""

    def work(self, now: int) -> list[Alert]:
        return [Alert(now, job) for job in self.new_failures()]

    def blamed(self, table: Table) -> set[str]:
        return set().union(*self.failures_by_distance([table]))


class NearestFailure(_Baseline):
    """Blames the nearest failed ancestor, and alerts on a FAIL that touches a table and has none."""

    def work(self, now: int) -> list[Alert]:
        tables = {job: self.table_of[job] for job in self.new_failures() if job in self.table_of}
        return [
            Alert(now, job)
            for job, table in tables.items()
            if not any(self.failures_by_distance(table.inputs))
        ]

    def blamed(self, table: Table) -> set[str]:
        return next(filter(None, self.failures_by_distance([table])), set())
