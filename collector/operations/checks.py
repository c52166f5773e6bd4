"""Operations on checks and SLOs."""

from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StrictBool

from collector import clock
from collector.app import App
from collector.operations.masks import masked
from collector.operations.registry import AsOf, operation, with_plus
from lineage.producers.event import prose
from monitors.anomaly.catalog_poll import check_watched
from monitors.anomaly.volume import Backtest, run_backtest
from monitors.checks.history import CheckResults, ResultFilter, ResultPage, stored_results
from monitors.checks.monitor import monitors_on, recall
from monitors.checks.results import as_answer, save_results
from monitors.checks.runner import run_checks
from monitors.contracts.status import as_results
from monitors.slos.observations import Observation, take_external
from monitors.slos.review import SloReview, review
from monitors.validation import Timestamp
from sql.errors import InputError


@dataclass(frozen=True)
class Checks:
    app: App

    @operation("POST", "/check")
    def check(self, dataset: str | None = None, at: AsOf = None) -> CheckResults:
        """Runs the config's checks now, on one dataset or on all."""
        app = self.app
        if at is None:
            app.record()
        unusable = as_results(app.catalog.problems, dataset, clock.now())
        try:
            monitors, automatic = check_watched(
                app.store, app.settings, app.config.warehouses, app.monitors, dataset, at, clock.now
            )
        except InputError:
            if not unusable:
                raise
            return CheckResults(unusable)
        with app.snapshot(at) as snapshot:
            # The table as it is now, evaluated as of another time, is no fact about that time.
            memories = recall(snapshot, monitors) if at is None else {}
        results = run_checks(
            app.config.warehouses, monitors, at or clock.now(), memories, events=lambda: app.snapshot(at)
        )
        if at is None:
            save_results(app.store, results)
        return CheckResults(as_answer(results).results + automatic + unusable)

    @operation("GET", "/backtest")
    def backtest(
        self,
        dataset: str,
        from_: Annotated[str, Field(description="ISO 8601.")],
        to: Annotated[str, Field(description="ISO 8601, not included.")],
        check: str | None = None,
    ) -> Backtest:
        """What a volume check would have said of each bucket, given only the earlier ones."""
        monitors, span = monitors_on(self.app.monitors, dataset), (with_plus(from_), with_plus(to))
        return run_backtest(self.app.config.warehouses, monitors, check, span, clock.now(), self.app.snapshot)

    @operation("GET", "/check-results")
    def results(self, wanted: ResultFilter) -> ResultPage:
        """Stored results, newest first."""
        with self.app.store.read() as connection:
            page = stored_results(connection, wanted)
        return replace(page, results=masked(self.app, page.results))


class SentObservation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    dataset: str
    indicator: str
    observed_at: Timestamp
    passed: StrictBool
    value: Annotated[float, Field(allow_inf_nan=False)] | None = None
    detail: str | dict[str, object] | None = None


@dataclass(frozen=True)
class Stored:
    stored: int


@dataclass(frozen=True)
class Slos:
    app: App

    @operation("GET", "/slos", name="slos")
    def review(self, at: AsOf = None) -> SloReview:
        """Every SLO, least budget first."""
        with self.app.snapshot(at) as snapshot:
            return review(snapshot, self.app.objectives, self.app.monitors)

    @operation("POST", "/observations", name="observations", status=201, scopes=("ingest", "write"))
    def observe(self, body: list[SentObservation]) -> Stored:
        """For SLOs with `source: external`. Sending a timestamp again corrects it."""
        observations = [
            Observation(
                sent.dataset, sent.indicator, sent.observed_at, sent.passed, sent.value, prose(sent.detail)
            )
            for sent in body
        ]
        take_external(self.app.store, self.app.objectives, observations, clock.now())
        return Stored(len(observations))
