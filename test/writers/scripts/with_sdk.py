"""Writes through ducklake-sdk's own Rust core, under a data path that a URL must escape."""

from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import ducklake as dl
import polars as pl
from steps import step

Path("lake data").mkdir()
# Polars takes the escaped URL for a path. The link is there only while the SDK works.
ESCAPED = Path("lake%20data")
ESCAPED.symlink_to("lake data")
lake = dl.create("sqlite:///lake.sqlite", data_path=f"{Path('lake data').resolve()}/")
columns = {
    "id": (dl.Int64(), pl.Int64),
    "note": (dl.Varchar(), pl.String),
    "total": (dl.Decimal(12, 2), pl.Decimal(12, 2)),
    "day": (dl.Date(), pl.Date),
    "seen": (dl.Timestamp(), pl.Datetime("us")),
    "paid": (dl.TimestampTz(), pl.Datetime("us", "UTC")),
    "ratio": (dl.Float64(), pl.Float64),
    "is_open": (dl.Boolean(), pl.Boolean),
}
schema = {name: types[0] for name, types in columns.items()}
table = lake.create_table("orders", schema=schema)


def orders(ids):
    seen = datetime(2024, 2, 29, 1, 2, 3, 456789)
    paid = seen.replace(tzinfo=timezone.utc)
    rows = [(id, f"order {id}", Decimal(id) / 4, date(2024, 2, 29), seen, paid, id / 3, id % 2 == 0) for id in ids]
    return pl.DataFrame(rows, schema={name: types[1] for name, types in columns.items()}, orient="row")


def done(name):
    rows = table.read_polars().to_arrow()
    ESCAPED.unlink()
    step(name, {"main.orders": rows})
    ESCAPED.symlink_to("lake data")


table.sink_polars(orders(range(100)).lazy())
done("file")
table.write_polars(orders([100, 101]))
done("inlined")
table.sink_polars(orders([]).lazy())
done("no-rows")
with lake.transaction(author="loader", message="Two files") as transaction:
    for ids in (range(200, 250), range(250, 300)):
        transaction.table("orders").sink_polars(orders(ids).lazy())
done("transaction")
table.rename_column("note", "remark")
table.add_column(dl.Column("region", dl.Varchar()))
table.write_polars(orders([300]).rename({"note": "remark"}).with_columns(region=pl.lit("north")))
done("columns")
with lake.transaction() as transaction:
    transaction.delete_table("orders")
    transaction.create_table("orders", schema=schema).sink_polars(orders(range(5, 102)).lazy())
table = lake.table("orders")
done("replace")
