"""Every kind of write that ducklake-dataframe has, in files and inlined."""

from datetime import date, datetime
from pathlib import Path

import ducklake_pandas
import ducklake_polars as lake
import polars as pl
import pyarrow
from steps import step

CATALOG = "lake.sqlite"
ID = pl.col("id")


def orders(ids, note="first"):
    rows = [(id, f"{note} {id}", id / 4, date(2024, 2, 29), datetime(2024, 2, 29, 1, 2, 3, id)) for id in ids]
    return pl.DataFrame(rows, schema=["id", "note", "total", "day", "seen"], orient="row")


def done(name, table="orders"):
    # Its Polars reader needs an older Polars than ducklake-sdk accepts.
    rows = ducklake_pandas.read_ducklake(CATALOG, table)
    step(name, {f"main.{table}": pyarrow.Table.from_pandas(rows, preserve_index=False)})


lake.write_ducklake(orders(range(100)), CATALOG, "orders", data_path=f"{Path('data').resolve()}/")
done("create")
lake.write_ducklake(orders(range(100, 200)), CATALOG, "orders", mode="append")
done("append")
lake.delete_ducklake(CATALOG, "orders", ID < 10)
done("delete")
lake.delete_ducklake(CATALOG, "orders", ID.is_between(10, 19))
done("delete-again")
lake.delete_ducklake(CATALOG, "orders", ID == 20, data_inlining_row_limit=10)
done("inlined-delete")
lake.delete_ducklake(CATALOG, "orders", ID.is_between(21, 39))
done("delete-after-inlined")
lake.update_ducklake(CATALOG, "orders", {"note": "updated"}, ID.is_between(40, 44))
done("update")
lake.write_ducklake(orders([200, 201]), CATALOG, "orders", mode="append", data_inlining_row_limit=10)
done("inlined-insert")
lake.write_ducklake(orders([202]), CATALOG, "orders", mode="append", data_inlining_row_limit=10)
done("inlined-insert-again")
lake.merge_ducklake(CATALOG, "orders", orders([50, 51, 300], "merged"), "id", when_matched_update=True)
done("merge")
lake.write_ducklake(orders(range(150, 203)), CATALOG, "orders", mode="overwrite")
done("overwrite")
lake.delete_ducklake(CATALOG, "orders", ID == 150)
done("delete-after-overwrite")
lake.alter_ducklake_add_column(CATALOG, "orders", "region", pl.String)
lake.alter_ducklake_rename_column(CATALOG, "orders", "note", "remark")
done("columns")
lake.delete_ducklake(CATALOG, "orders", ID == 160)
lake.rewrite_data_files_ducklake(CATALOG, "orders")
done("rewrite")
lake.rename_ducklake_table(CATALOG, "orders", "sales")
done("rename", "sales")
