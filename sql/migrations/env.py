"""Alembic's entry point. `sql.migrate` passes in a connection whose transaction is open."""

from alembic import context

from sql.migrate import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
