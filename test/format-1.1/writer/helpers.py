"""The names that a test's Python can use."""

# ruff: noqa: F401, F403
from functools import partial, partialmethod

import pyarrow as pa
import pyarrow.parquet as pq
from duckdb_catalog import export_catalog, run_in_duckdb
from ducklakepy import DuckLakeCatalog
from ducklakepy.expressions import col
from ducklakepy.schema import Column, Schema
from ducklakepy.types import *
from random_history import RandomHistory
from values import arrow_table, read_truth, sample_rows

lake = None
place = {}


def create(url, data_path, version, encrypted=False, properties=None):
    global lake
    place.update(url=url, data_path=data_path, properties=properties)
    lake = DuckLakeCatalog("lake", spec_version=version, **place)
    lake.initialize(encrypted=encrypted)


def migrate():
    global lake
    lake.close()
    lake = DuckLakeCatalog("lake", spec_version="1.1", automatic_migration=True, **place)
    assert lake.spec_version() == "1.1"
    return lake


def write_old_pages():
    """Has pyarrow write pages of version 1, as it did up to its release 26."""
    pq.ParquetWriter.__init__ = partialmethod(pq.ParquetWriter.__init__, data_page_version="1.0")
    pq.write_table = partial(pq.write_table, data_page_version="1.0")


def table(name):
    return lake.load_table(name)


def make(name, **types):
    """Makes a table of `id` and these columns, and the schemas that it needs."""
    parts = name.split(".")
    for depth in range(1, len(parts)):
        if not lake.namespace_exists(tuple(parts[:depth])):
            lake.create_namespace(tuple(parts[:depth]))
    columns = [Column(column, kind) for column, kind in {"id": Int64Type(), **types}.items()]
    lake.create_table(name, schema=Schema(*columns))


def add(name, ids):
    """Appends sample rows. Up to 10 are inlined."""
    table(name).append(sample_rows(table(name), ids))


def struct(**types):
    return StructType(tuple(Column(name, kind) for name, kind in types.items()))


def sql(statement):
    with lake.engine.begin() as connection:
        result = connection.exec_driver_sql(statement)
        return [list(row) for row in result] if result.returns_rows else None
