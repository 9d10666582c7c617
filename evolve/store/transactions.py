"""Transactions that may be nested."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def atomic(connection: sqlite3.Connection) -> Iterator[None]:
    """Store all that the block writes, or none of it. An inner block that fails takes back only its own part."""
    is_inner = connection.in_transaction
    connection.execute("SAVEPOINT block" if is_inner else "BEGIN")
    try:
        yield
        connection.execute("RELEASE block" if is_inner else "COMMIT")
    except BaseException:
        if not is_inner:
            connection.rollback()
        elif connection.in_transaction:  # A full disk may have ended the whole transaction.
            connection.execute("ROLLBACK TO block")
            connection.execute("RELEASE block")
        raise
