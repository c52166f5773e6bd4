"""A DAG that an asset starts. Its runs have no logical date."""

from datetime import UTC, datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, Asset

START = datetime(2025, 1, 1, tzinfo=UTC)
DEFAULTS = {"owner": "web-team", "conn_id": "warehouse", "split_statements": True}
REVIEWS = Asset("raw.reviews")

with DAG("load_reviews", schedule="0 5 * * *", start_date=START, default_args=DEFAULTS):
    SQLExecuteQueryOperator(
        task_id="load",
        sql="DELETE FROM raw.reviews; INSERT INTO raw.reviews SELECT * FROM shop.reviews",
        outlets=[REVIEWS],
    )

with DAG("rate_products", schedule=[REVIEWS], default_args=DEFAULTS):
    count = SQLExecuteQueryOperator(
        task_id="count", sql="INSERT INTO reports.review_counts SELECT now(), count(*) FROM raw.reviews"
    )
    average = SQLExecuteQueryOperator(
        task_id="average",
        sql="""
            DELETE FROM reports.ratings;
            INSERT INTO reports.ratings SELECT sku, avg(stars) FROM raw.reviews GROUP BY sku
        """,
    )
    count >> average
