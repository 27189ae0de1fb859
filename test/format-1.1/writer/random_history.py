"""A seeded life of a lake, one move at a time."""

import random
from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
from ducklakepy import types as t
from ducklakepy.exceptions import UnsupportedLayoutError
from ducklakepy.schema import Column, Schema
from values import sample_rows

OF_1_0 = [
    t.Int32Type(),
    t.VarcharType(),
    t.Float64Type(),
    t.BlobType(),
    t.DateType(),
    t.TimestampTzType(),
    t.TimeNsType(),
    t.StructType((Column("a", t.Int32Type()), Column("at", t.TimeNsType()))),
]
OF_1_1 = [t.NullType(), t.TimestampTzNsType(), t.ListType(Column("element", t.TimestampTzNsType()))]
NESTED_SCHEMAS = ["sales", "sales.europe", "hr", "hr.europe", "hr.europe.north"]


class RandomHistory:
    """Two lakes in three begin as 1.0, and are migrated somewhere in the middle."""

    def __init__(self, seed, lake, migrate, moves):
        self.random = random.Random(seed)
        self.lake, self.migrate_lake = lake, migrate
        self.migration_at = None if self.is_new else self.random.randrange(moves // 3, moves * 2 // 3)
        self.tables, self.count, self.next_id, self.next_name = [], 0, 0, 0

    @property
    def is_new(self):
        return self.lake.spec_version() == "1.1"

    def move(self):
        """Makes one move, and says what it was."""
        self.count += 1
        weights = {
            self.change_rows: 40,
            self.transaction: 12,
            self.change_column: 10,
            self.maintain: 14,
            self.set_option: 4,
            self.create: 5,
            self.rename_or_drop: 3,
            self.expire: 2,
        }
        move = self.random.choices(list(weights), list(weights.values()))[0]
        if self.count == 1:
            move = self.set_up
        elif self.count == self.migration_at:
            move = self.migrate
        elif not self.tables:
            move = self.create
        try:
            return f"{move.__name__} {move()}"
        except UnsupportedLayoutError as refusal:
            # ducklakepy inlines a variant, and refuses to write one to a file.
            assert "variant" in str(refusal), refusal
            return f"{move.__name__} was refused"

    def name(self, prefix):
        self.next_name += 1
        return f"{prefix}{self.next_name}"

    def any_table(self):
        return self.lake.load_table(self.random.choice(self.tables))

    def any_type(self):
        return self.random.choice(OF_1_0 + OF_1_1 * 2 * self.is_new)

    def set_up(self):
        self.lake.set_option("write_deletion_vectors", self.random.random() < 0.8)

    def migrate(self):
        self.lake = self.migrate_lake()

    def set_option(self):
        option = self.random.choice(
            [("write_deletion_vectors", on) for on in (True, False)] + [("data_inlining_row_limit", n) for n in (0, 10, 30)]
        )
        self.lake.set_option(*option)
        return option

    def create(self):
        schema = self.random.choice(["main", *(NESTED_SCHEMAS if self.is_new else ["sales"])])
        parts = schema.split(".")
        name = f"{schema}.orders" if f"{schema}.orders" not in self.tables else f"{schema}.{self.name('t')}"
        columns = [Column(self.name("x"), self.any_type()) for _ in range(self.random.randrange(4))]
        if self.is_new and self.random.random() < 0.3:
            columns.append(Column(self.random.choice(["row_id", "end_snapshot"]), t.Int32Type()))
        if self.is_new and self.random.random() < 0.15:
            columns = [Column("doc", t.VariantType())]
        for depth in range(1, len(parts) + 1):
            if not self.lake.namespace_exists(tuple(parts[:depth])):
                self.lake.create_namespace(tuple(parts[:depth]))
        self.lake.create_table(name, schema=Schema(Column("id", t.Int64Type()), Column("v", t.Int32Type()), *columns))
        self.tables.append(name)
        size = 4 if any(column.name == "doc" for column in columns) else 150
        self.next_id += size
        table = self.lake.load_table(name)
        table.append(sample_rows(table, range(self.next_id - size, self.next_id)))
        return name, columns

    def stage(self, transaction, table):
        kind = self.random.choice(["append", "delete", "delete", "update", "update"])
        if kind == "append":
            size = self.random.choice([1, 3, 8, 40, 120])
            self.next_id += size
            transaction.append(table, sample_rows(table, range(self.next_id - size, self.next_id)))
            return kind, str(table.identifier), size
        ids = table.to_arrow()["id"].to_pylist()
        start = self.random.randrange(len(ids) + 1)
        some = sorted(ids)[start :: self.random.choice([1, 3])][: self.random.choice([1, 4, 15, 15, 30, 500])]
        where = pc.field("id").isin(pa.array(some, pa.int64()))
        if kind == "delete":
            transaction.delete(table, where)
        else:
            transaction.update(table, where, {"v": self.random.randrange(3)})
        return kind, str(table.identifier), some

    def change_rows(self, count=1):
        names = self.random.sample(self.tables, min(count, len(self.tables)))
        with self.lake.transaction() as transaction:
            return [self.stage(transaction, self.lake.load_table(name)) for name in names]

    def transaction(self):
        return self.change_rows(3)

    def change_column(self):
        table = self.any_table()
        fields = table.schema().fields[2:]
        column = self.random.choice(fields) if fields and self.random.random() < 0.7 else None
        kind, update = column and column.field_type.name, table.update_schema()
        if not column:
            added = self.any_type()
            default = {"int32": 5, "varchar": "none"}.get(added.name) if self.random.random() < 0.7 else None
            update.add_column(self.name("x"), added, default=default)
        elif kind == "null":
            update.set_column_type(column.name, self.random.choice([t.VarcharType(), t.DateType(), t.TimeNsType()]))
        elif kind == "int32" and self.random.random() < 0.6:
            update.set_column_type(column.name, t.Int64Type())
        elif kind == "struct" and self.random.random() < 0.4:
            update.rename_column((column.name, column.field_type.fields[0].name), self.name("f"))
        elif kind == "struct":
            update.add_column((column.name, self.name("f")), t.Int32Type())
        elif self.random.random() < 0.5:
            update.rename_column(column.name, self.name("x"))
        else:
            update.drop_column(column.name)
        update.commit()
        return str(table.identifier), column

    def maintain(self):
        name, lake = self.random.choice(self.tables), self.lake
        jobs = {
            "flush": lambda: lake.flush_inlined_data(name),
            "merge": lambda: lake.merge_adjacent_files(name),
            "rewrite": lambda: lake.rewrite_data_files(name, delete_threshold=0.2),
            "clean up": lambda: lake.cleanup_old_files(older_than=timedelta(0), exclusive=True),
        }
        job = self.random.choice(["flush", *jobs])
        jobs[job]()
        return job, name

    def expire(self):
        """Any snapshot but the last two, since the readers stand at the head."""
        old = [snapshot.snapshot_id for snapshot in self.lake.snapshots()][:-2]
        versions = self.random.sample(old, min(len(old), 2))
        if versions:
            self.lake.expire_snapshots(versions=versions)
        return versions

    def rename_or_drop(self):
        name = self.tables.pop(self.random.randrange(len(self.tables)))
        if self.random.random() < 0.5:
            self.lake.drop_table(name)
        else:
            self.tables.append(f"{name.rpartition('.')[0]}.{self.name('t')}")
            self.lake.rename_table(name, self.tables[-1])
        return name
