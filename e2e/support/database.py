from contextlib import contextmanager

import psycopg


class Database:
    def __init__(self, url):
        self.url = url

    def execute(self, statements):
        with psycopg.connect(self.url) as connection:
            connection.execute(statements)

    def rows(self, query, *parameters):
        with psycopg.connect(self.url) as connection:
            return connection.execute(query, parameters).fetchall()

    def column(self, query, *parameters):
        return [row[0] for row in self.rows(query, *parameters)]

    @contextmanager
    def locked(self, table):
        """Whoever reads the table waits until the block ends."""
        with psycopg.connect(self.url) as connection:
            connection.execute(f"LOCK TABLE {table}")
            yield
