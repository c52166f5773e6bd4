"""Does once, in the process that test servers are forked from, what each would do at its start."""

import importlib

from collector.web.rendering import _templates

for module in (
    "alembic.command",
    "collector.server.main",
    "httpcore",
    "jsonschema",
    "psycopg",
    "pygraphviz",
    "pytest",
    "sqlalchemy.dialects.postgresql",
    "sqlalchemy.dialects.sqlite",
    "sqlglot.dialects.postgres",
    "sqlglot.dialects.sqlite",
    "uvloop",
):
    importlib.import_module(module)
for name in _templates.list_templates():
    _templates.get_template(name)
