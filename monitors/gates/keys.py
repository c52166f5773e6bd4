"""The keys by which one gate's results are matched with those of other gates."""

from lineage.names import key_of
from monitors.gates.queue import Claim
from monitors.gates.subjects import Subject
from sql.bodies import to_json


class Keys:
    def __init__(self, claim: Claim, subject: Subject) -> None:
        self._gate, self._request, self._subject = claim.gate, claim.request, subject
        request, task = claim.request, claim.request.run
        # The same for gates that look at the same rows.
        self.scope = key_of(
            request.table or "", request.scope or "", to_json(sorted(request.parameters.items()))
        )
        # The same for gates that share an incident.
        self.group = (
            key_of(task.namespace, task.dag_id, task.run_id)
            if task
            else key_of(subject.contract_id or claim.gate.dataset, request.table or "")
        )

    def series(self, dataset: str, check: str) -> int:
        """The same for one check from one run of a task to the next."""
        task, request = self._request.run, self._request
        who = (task.namespace, task.dag_id, task.task_id) if task else ("staging" if request.table else "",)
        # A slice that passes says nothing of the whole table, and has counts of another size.
        slicing = (*request.partition, "interval" if request.interval else "")
        places = sorted({each.warehouse for each in self._subject.monitors if each.table == dataset})
        return key_of(*who, (self._gate.contract or "").partition("@")[0], *places, dataset, check, *slicing)
