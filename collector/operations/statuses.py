"""What lists can be narrowed to. Spelt out, so that the command line's help need not load the tracer."""

from typing import Literal

DatasetStatus = Literal["broken", "at_risk", "unknown", "healthy"]
RunStatus = Literal[
    "failed", "lost", "blocked", "retrying", "skipped", "marked_success", "running", "succeeded"
]
JobStatus = Literal["missed", RunStatus, "retired"]
