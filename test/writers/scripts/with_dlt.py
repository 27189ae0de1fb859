"""Appends, replaces and merges, with nested rows and a column that appears later."""

from datetime import datetime, timezone
from decimal import Decimal
from pathlib import Path

import dlt
from dlt.destinations.impl.ducklake.configuration import DuckLakeCredentials
from steps import read_with_duckdb, step

credentials = DuckLakeCredentials(
    "lake", catalog=f"sqlite:///{Path('lake.sqlite').resolve()}", storage=str(Path("data").resolve())
)
pipeline = dlt.pipeline(
    "shop", pipelines_dir="state", destination=dlt.destinations.ducklake(credentials=credentials), dataset_name="shop"
)


def load(name, ids, **more):
    seen = datetime(2024, 2, 29, 12, 0, 0, 123456, timezone.utc)
    rows = [{"id": id, "total": Decimal(id) / 4, "seen": seen, **more} for id in ids]
    nested = [{**row, "lines": [{"sku": f"sku {row['id']}"}, {"sku": "bag"}]} for row in rows]
    pipeline.run(
        [
            dlt.resource(rows, name="appended", write_disposition="append"),
            dlt.resource(rows, name="replaced", write_disposition="replace"),
            dlt.resource(nested, name="merged", write_disposition="merge", primary_key="id"),
        ]
    )
    tables = ["shop.appended", "shop.replaced", "shop.merged", "shop.merged__lines"]
    step(name, read_with_duckdb("sqlite:lake.sqlite", tables))


load("first", range(100))
load("overlapping", range(50, 150), note="a new column")
