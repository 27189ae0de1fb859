"""Sample values for each type, and the lake as ducklakepy reads it, spelled as docs/types.md says."""

from base64 import b64encode
from datetime import datetime, timedelta

import pyarrow as pa
from ducklakepy._arrow import arrow_type_for
from ducklakepy.schema import nested_children

NO_NAMES = b"\x01\x00\x00"
VARIANTS = [
    (NO_NAMES, b"\x0c\x2a", "42"),
    (NO_NAMES, b"\x09hi", '"hi"'),
    (NO_NAMES, b"\x04", "true"),
    (b"\x01\x01\x00\x01a", b"\x02\x01\x00\x00\x02\x0c\x07", '{"a":7}'),
]
DAY_NS = 86_400 * 10**9


def sample(kind, seed):
    if seed % 7 == 6:
        return None
    children = [child for _, child in nested_children(kind)]
    match kind.name:
        case "struct":
            return {field.name: sample(field.field_type, seed + index) for index, field in enumerate(children)}
        case "list":
            return [sample(children[0].field_type, seed + index) for index in range(seed % 3)]
        case "variant":
            return dict(zip(["metadata", "value"], VARIANTS[seed % len(VARIANTS)]))
    return {
        "null": None,
        "int32": seed,
        "int64": seed * 1000,
        "float64": seed + 0.25,
        "boolean": seed % 2 == 0,
        "varchar": f"ü'{seed}",
        "blob": bytes([0, 255, seed % 256]),
        "date": 19_000 + seed,
        "timestamp": 1_700_000_000_123_456 + seed,
        "timestamptz": 1_700_000_000_123_456 + seed,
        "timestamp_ns": 1_700_000_000_123_456_789 + seed,
        "timestamptz_ns": (1_700_000_000_123_456_789 + seed) * (-1 if seed % 5 == 4 else 1),
        "time": 45_296_123_456 + seed,
        "time_ns": (45_296_123_456_789 + seed * 7_000_000_000_001) % DAY_NS,
    }[kind.name]


def arrow_table(table, rows):
    fields = table.schema().fields
    return pa.table({f.name: pa.array([row.get(f.name) for row in rows], arrow_type_for(f.field_type)) for f in fields})


def sample_rows(table, ids):
    fields = table.schema().fields
    return arrow_table(table, [{**{f.name: sample(f.field_type, id) for f in fields}, "id": id} for id in ids])


def moment(ticks, digits):
    seconds, fraction = divmod(ticks, 10**digits)
    return f"{datetime(1970, 1, 1) + timedelta(seconds=seconds):%Y-%m-%dT%H:%M:%S}.{fraction:0{digits}d}"


def spell(kind, cell):
    if not cell.is_valid:
        return None
    children = [child for _, child in nested_children(kind)]
    digits = 9 if kind.name.endswith("_ns") else 6
    match kind.name.removesuffix("_ns"):
        case "struct":
            return {field.name: spell(field.field_type, cell[field.name]) for field in children}
        case "list":
            return [spell(children[0].field_type, item) for item in cell.values]
        case "variant":
            return next(text for _, value, text in VARIANTS if value == cell["value"].as_py())
        case "blob":
            return b64encode(cell.as_py()).decode()
        case "date":
            return cell.as_py().isoformat()
        case "time":
            return moment(cell.value, digits).split("T")[1]
        case "timestamp":
            return moment(cell.value, digits)
        case "timestamptz":
            return moment(cell.value, digits) + "Z"
    return cell.as_py()


def describe(column):
    """The tests give defaults only to integers and text."""
    default, kind = column.initial_default, column.field_type
    return {
        "id": column.column_id,
        "name": column.name,
        "type": kind.name,
        "initialDefault": default,
        "initial": int(default) if default is not None and kind.name.startswith("int") else default,
        "children": [describe(child) for _, child in nested_children(kind)],
    }


def read_truth(lake, snapshot_id):
    """Each table at a snapshot or the head, by its dotted path."""
    truth = {}
    snapshot = lake.current_snapshot() if snapshot_id is None else lake.snapshot_by_id(snapshot_id)
    for namespace in lake.list_namespaces(snapshot=snapshot):
        for name in lake.list_tables(namespace, snapshot=snapshot):
            table = lake.load_table(name, snapshot=snapshot)
            fields, rows = table.schema().fields, table.to_arrow()
            cells = [[spell(field.field_type, cell) for cell in rows[field.name]] for field in fields]
            truth[f"{namespace}.{table.name}".replace('"', "")] = {
                "id": table.table_id,
                "columns": [describe(field) for field in fields],
                "rows": [dict(zip([field.name for field in fields], row)) for row in zip(*cells)],
            }
    return truth
