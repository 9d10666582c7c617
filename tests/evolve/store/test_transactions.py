import sqlite3
from contextlib import closing

import pytest

from skerry.evolve.store.transactions import atomic


@pytest.fixture
def connection():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE numbers (number UNIQUE)")
        yield connection


def add(connection, number):
    connection.execute("INSERT OR ROLLBACK INTO numbers VALUES (?)", [number])


def stored(connection):
    assert not connection.in_transaction
    return [number for (number,) in connection.execute("SELECT number FROM numbers ORDER BY number")]


def test_an_inner_block_that_fails_takes_back_only_its_own_part(connection):
    with atomic(connection):
        add(connection, 1)
        with pytest.raises(KeyError), atomic(connection):
            add(connection, 2)
            with pytest.raises(IndexError), atomic(connection):
                add(connection, 3)
                raise IndexError
            with atomic(connection):
                add(connection, 4)
            raise KeyError
        add(connection, 5)
    assert stored(connection) == [1, 5]


def test_an_interruption_takes_back_the_inner_blocks_that_had_ended(connection):
    with pytest.raises(KeyboardInterrupt), atomic(connection):
        with atomic(connection):
            add(connection, 1)
        raise KeyboardInterrupt
    assert stored(connection) == []


def test_an_error_that_ends_the_whole_transaction_is_the_one_raised(connection):
    with pytest.raises(sqlite3.IntegrityError), atomic(connection), atomic(connection):
        add(connection, 1)
        add(connection, 1)
    assert stored(connection) == []
