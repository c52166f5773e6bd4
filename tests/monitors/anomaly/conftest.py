from tests.monitors.checks.conftest import lite, pg, queries, shared_database

__all__ = ["lite", "pg", "queries", "shared_database"]
