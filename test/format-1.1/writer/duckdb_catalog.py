"""What the tests need of DuckDB 2.0 itself, which has no DuckLake extension here."""

import os
import sqlite3

import duckdb

SPEC_TYPES = {"DATETIME": "TIMESTAMPTZ", "TIMESTAMP": "TIMESTAMPTZ", "CHAR(32)": "UUID"}
LAKE_TYPES = {"null": '"NULL"', "int32": "INTEGER", "int64": "BIGINT", "float64": "DOUBLE"}


def connect(path=":memory:"):
    connection = duckdb.connect(path, config={"autoinstall_known_extensions": False, "threads": 1})
    connection.execute("SET TimeZone = 'UTC'")
    return connection


def run_in_duckdb(sql):
    with connect() as connection:
        return connection.execute(sql).fetchall()


def export_catalog(source, target, storage="latest"):
    """Writes a SQLite catalog as a DuckDB one, in which inlined values have their own types. No column may have changed."""
    with sqlite3.connect(source) as sqlite, connect() as duck:
        duck.execute(f"ATTACH '{target}.new' AS out (STORAGE_VERSION '{storage}'); USE out")
        inlined = dict(sqlite.execute("SELECT table_name, table_id FROM ducklake_inlined_data_tables"))
        for (name,) in sqlite.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            own = "SELECT column_name, column_type FROM ducklake_column WHERE table_id = ?"
            lake_types = dict(sqlite.execute(own, [inlined.get(name)]))
            types = {
                column: LAKE_TYPES.get(lake_types[column], lake_types[column])
                if column in lake_types
                else SPEC_TYPES.get(kind, kind)
                for _, column, kind, *_ in sqlite.execute(f"PRAGMA table_info({name})")
            }
            duck.execute(f"CREATE TABLE {name} ({', '.join(f'{chr(34)}{c}{chr(34)} {k}' for c, k in types.items())})")
            marks = ", ".join("variant_bytes_to_variant(?::BLOB)" if kind == "variant" else "?" for kind in types.values())
            for row in sqlite.execute(f"SELECT * FROM {name}"):
                duck.execute(f"INSERT INTO {name} VALUES ({marks})", row)
    os.replace(f"{target}.new", target)
