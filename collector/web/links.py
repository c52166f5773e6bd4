"""The addresses of pages, relative to the page that links to them."""

from dataclasses import dataclass
from datetime import datetime
from urllib.parse import urlencode

from starlette.datastructures import QueryParams

from lineage.names import Name


@dataclass(frozen=True)
class Links:
    root: str
    query: QueryParams

    def to(self, page: str, **query: object) -> str:
        """Keeps the instant that the page is shown as of."""
        wanted = {"at": self.query.get("at")} | query
        given = {
            key: each.isoformat() if isinstance(each, datetime) else each
            for key, each in wanted.items()
            if each
        }
        return self.root + page + (f"?{urlencode(given)}" if given else "")

    def dataset(self, dataset: Name, **query: object) -> str:
        return self.to("dataset", name=dataset.name, namespace=dataset.namespace, **query)

    def job(self, job: Name, **query: object) -> str:
        return self.to("job", name=job.name, namespace=job.namespace, **query)

    def run(self, job: Name, run_id: str) -> str:
        return self.to("run", job=job.name, namespace=job.namespace, id=run_id)

    def contract(self, ref: str) -> str:
        return self.to("contract", id=ref, at=None)

    def here(self, **changes: object) -> str:
        kept = [(key, each) for key, each in self.query.multi_items() if key not in changes]
        return "?" + urlencode(kept + [(key, str(each)) for key, each in changes.items() if each])

    def opening(self, fold: str) -> str:
        return "?" + urlencode([*self.query.multi_items(), ("open", fold)]) + "#lineage"
