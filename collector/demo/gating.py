"""A contract on the billing pipeline's table, and a gate that meets a bad batch."""

import sqlite3
from contextlib import closing
from pathlib import Path

from collector.contracting import Contracts
from collector.demo.history import TABLE
from collector.gating import Gating
from collector.installation import Installation
from monitors.gates.request import GateRequest, Mode, Task

STAGING = f"{TABLE}_staging"
# Enough for the last batch to stand out as an anomaly.
GOOD_BATCHES, BATCH_ROWS = 5, 60

FIRST_VERSION = f"""\
apiVersion: v3.1.0
kind: DataContract
id: invoices
name: Issued invoices
version: 1.0.0
status: active
customProperties:
  - property: owner
    value: billing-team
slaProperties:
  - property: latency
    value: 8
    unit: h
    element: {TABLE}.issued_at
schema:
  - name: {TABLE}
    quality:
      - name: matches_the_ledger
        type: text
        description: The month's total matches the ledger.
    properties:
      - name: issued_at
        logicalType: timestamp
        required: true
      - name: customer
        logicalType: string
        quality:
          - name: customer_is_numbered
            metric: invalidValues
            arguments:
              pattern: ^C-[0-9]+$
            mustBe: 0
      - name: amount
        logicalType: number
"""
SECOND_VERSION = f"""{FIRST_VERSION}\
        quality:
          # Credit notes have a table of their own.
          - name: amount_is_positive
            type: custom
            engine: airflow-dq
            severity: blocking
            implementation:
              rule: valueRange
              params:
                mustBeGreaterThan: 0
"""


def gate_batches(site: Installation, warehouse: Path) -> Installation:
    """Returns the installation with the contract in force."""
    Contracts(site).save(FIRST_VERSION, 0, by="billing-team")
    Contracts(site).save(SECOND_VERSION, 1, by="billing-team", note="Keep credit notes out.")
    site = Installation(site.store, site.declared)
    with closing(sqlite3.connect(warehouse, isolation_level=None)) as database:
        database.execute(f"CREATE TABLE {STAGING} (issued_at TIMESTAMP, customer TEXT, amount REAL)")
        for batch in range(1, GOOD_BATCHES + 2):
            database.execute(f"DELETE FROM {STAGING}")
            newest = f"SELECT * FROM {TABLE} ORDER BY issued_at DESC LIMIT {BATCH_ROWS}"
            database.execute(f"INSERT INTO {STAGING} {newest}")
            if batch > GOOD_BATCHES:
                database.execute(f"UPDATE {STAGING} SET amount = -amount WHERE rowid % 9 = 0")
                database.execute(f"UPDATE {STAGING} SET customer = 'unknown' WHERE rowid % 25 = 0")
            run = Task(namespace="billing", dag_id="billing", run_id=f"batch_{batch}", task_id="gate")
            Gating(site).run(GateRequest(contract="invoices", table=STAGING, mode=Mode.QUARANTINE, run=run))
    return site
