"""How a writer's script hands over to the test after each step."""

import json
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet as parquet


def step(name, tables):
    """Saves each table as the writer reads it back, then waits until the test has compared the mirror."""
    folder = Path("expected", name).resolve()
    folder.mkdir(parents=True)
    files = {table: str(folder / f"{table}.parquet") for table in tables}
    for table, rows in tables.items():
        parquet.write_table(rows, files[table])
    print("STEP", json.dumps({"name": name, "files": files}), flush=True)
    sys.stdin.readline()


def read_with_duckdb(catalog, tables):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(f"ATTACH 'ducklake:{catalog}' AS lake (READ_ONLY)")
        return {table: connection.sql(f"FROM lake.{table}").to_arrow_table() for table in tables}
