"""The parameters that only pages take."""

from typing import Annotated

from fastapi import Form, Query

PAGE_SIZE = 50

Before = Annotated[int | None, Query(ge=0, lt=2**63)]
# The folds of the graph that have been opened.
Opened = Annotated[list[str], Query(alias="open", default_factory=list, max_length=50)]
Text = Annotated[str, Form(max_length=10_000)]
