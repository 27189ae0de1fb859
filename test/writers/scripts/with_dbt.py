"""Builds a table model and two incremental ones, then rebuilds them from a source with a few real changes."""

import json
import os
import shutil
from pathlib import Path

from dbt.adapters.duckdb.connections import DuckDBConnectionManager
from dbt.cli.main import dbtRunner
from steps import read_with_duckdb, step

shutil.copytree(Path(__file__).parent.parent / "dbt-project", ".", dirs_exist_ok=True)
os.environ["LAKE_DATA_PATH"] = str(Path("data").resolve())


def run(name, version, *flags):
    result = dbtRunner().invoke(["run", "--quiet", "--vars", json.dumps({"version": version}), *flags])
    if not result.success:
        raise RuntimeError(result.exception or result.result)
    DuckDBConnectionManager.close_all_connections()
    step(name, read_with_duckdb("sqlite:lake.sqlite", ["main.rebuilt", "main.merged", "main.replaced_by_key"]))


run("build", 1)
run("rebuild", 2)
run("full-refresh", 2, "--full-refresh")
