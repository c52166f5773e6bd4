"""What retention needs to find the rows of a deleted event."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("shapes", sa.Column("query_key", sa.BigInteger()))
    connection = op.get_bind()
    with_queries = connection.execute(
        sa.text("SELECT shape_key, body FROM shapes WHERE body LIKE '%query_key%'")
    )
    if keys := [{"shape": key, "query": json.loads(body).get("query_key")} for key, body in with_queries]:
        connection.execute(sa.text("UPDATE shapes SET query_key = :query WHERE shape_key = :shape"), keys)
    op.create_index("shapes_by_query", "shapes", ["query_key"])
    op.create_index("ignored_facets_by_digest", "ignored_facets", ["digest"])
    op.create_index("reports_by_run", "reports", ["run_key"])
