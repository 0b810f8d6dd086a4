"""Reads Iceberg tables with PyIceberg, which shares no code with icefence.

Each line of standard input is a request, and is answered by one line of JSON:

    {"catalog": {"name": ..., PROPERTY: ...}, "table": "a.b", "op": "scan", "args": {...}}
    {"result": ...} or {"error": "..."}

It stays running because importing PyIceberg takes longer than most requests.
"""

import base64
import json
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from meddling import compact, expire, recreate
from readback import spell

Json = dict[str, Any]


def describe(table: Table) -> Json:
    """The table's identity, leaf columns, partitioning and snapshots."""
    schema, head = table.schema(), table.current_snapshot()
    fields = {name: schema.find_field(name) for name in schema.column_names}
    return {
        "uuid": str(table.metadata.table_uuid),
        "location": table.location(),
        "format_version": table.format_version,
        "columns": {name: str(field.field_type) for name, field in fields.items() if field.field_type.is_primitive},
        "partition_by": [f"{f.transform}({schema.find_column_name(f.source_id)})" for f in table.spec().fields],
        "snapshots": [snapshot.snapshot_id for snapshot in table.snapshots()],
        "summary": head.summary.additional_properties if head and head.summary else {},
    }


def files(table: Table) -> Json:
    """The head's data files, and the metadata files that lead to them."""
    head = table.current_snapshot()
    lists = [head.manifest_list, *(manifest.manifest_path for manifest in head.manifests(table.io))] if head else []
    data = [task.file.file_path for task in table.scan().plan_files()]
    return {"data": data, "metadata": [table.metadata_location, *lists]}


def scan(table: Table, columns: list[str], where: str) -> Json:
    """Some columns of the rows that pass a filter, and how many files had to be opened for them."""
    planned = table.scan(row_filter=where or "true", selected_fields=tuple(columns))
    return {"files": len(list(planned.plan_files())), "columns": leaves(planned.to_arrow()).to_pydict()}


def count(table: Table, column: str) -> Json:
    """Sums up a column of whole numbers that is too long to send."""
    values = table.scan(selected_fields=(column,)).to_arrow()[column]
    return {"rows": len(values), "distinct": pc.count_distinct(values).as_py(), **pc.min_max(values).as_py()}


def read_all(table: Table) -> int:
    """Decodes every column of every row, keeps none, and returns how many rows there were."""
    return sum(batch.num_rows for batch in table.scan().to_arrow_batch_reader())


def compare(table: Table, path: str, key: str, ignore: list[str], where: str) -> list[str]:
    """How the rows that pass a filter differ from a file of JSON Lines, as parsed by Arrow. A unique key pairs them."""
    got = leaves(table.scan(row_filter=where or "true").to_arrow()).drop_columns(ignore)
    want = leaves(pyarrow.json.read_json(path))
    if sorted(got.column_names) != sorted(want.column_names):
        return [f"columns are {sorted(got.column_names)}, want {sorted(want.column_names)}"]
    if got.num_rows != want.num_rows:
        return [f"{got.num_rows} rows, want {want.num_rows}"]

    got, want = got.sort_by(key), want.sort_by(key)
    differences = []
    for name in got.column_names:
        expected = want[name].cast(got[name].type)
        if not got[name].equals(expected):
            rows = zip(want[key], got[name], expected, strict=True)
            at, seen, wanted = next(row for row in rows if not row[1].equals(row[2]))
            differences.append(f"{name} is {seen.as_py()!r} at {key} {at}, want {wanted.as_py()!r}")
    return differences


def printout(table: Table, where: str) -> Json:
    """The columns and rows as text, without _kafka. Arrow spells nanoseconds, for which Python has no type."""
    planned = table.scan(row_filter=where or "true")
    rows = planned.to_arrow().sort_by([(("_kafka", "offset"), "ascending")]).drop_columns("_kafka")
    columns = [(c.cast(pa.string()) if c.type == pa.timestamp("ns") else c).to_pylist() for c in rows.columns]
    return {
        "columns": ", ".join(f"{f.name} {spell(f.field_type)}" for f in table.schema().fields if f.name != "_kafka"),
        "rows": ["|".join(map(str, row)) for row in zip(*columns, strict=True)],
        "files": len(list(planned.plan_files())),
    }


def create(catalog: Catalog, name: str, columns: list[tuple[str, object]]) -> None:
    origin = {"type": "struct", "fields": [{"id": 1, "name": "offset", "type": "long", "required": False}]}
    named = enumerate([*columns, ("_kafka", origin)], start=2)
    fields = [{"id": i, "name": column, "type": kind, "required": False} for i, (column, kind) in named]
    catalog.create_namespace_if_not_exists(name.rpartition(".")[0])
    catalog.create_table(name, Schema.model_validate({"fields": fields}))


def leaves(rows: pa.Table) -> pa.Table:
    """Replaces each struct by its fields, named with dots."""
    while any(pa.types.is_struct(field.type) for field in rows.schema):
        rows = rows.flatten()
    return rows


OPERATIONS: dict[str, Callable[..., object]] = {
    "describe": describe,
    "files": files,
    "scan": scan,
    "count": count,
    "read_all": read_all,
    "compare": compare,
    "print": printout,
    "compact": compact,
    "expire": expire,
    "recreate": recreate,
}


def answer(request: Json) -> Json:
    try:
        with load_catalog(**request["catalog"]) as catalog:
            if request["op"] == "create":
                create(catalog, request["table"], **request["args"])
                return {}
            return {"result": OPERATIONS[request["op"]](catalog.load_table(request["table"]), **request["args"])}
    except Exception as error:  # the test decides whether it is a failure
        return {"error": f"{type(error).__name__}: {error}"}


def encode(value: object) -> str:
    """Spells bytes and times as Go's encoding/json reads them."""
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    return value.isoformat(timespec="microseconds") if isinstance(value, datetime) else str(value)


def main() -> None:
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line)), default=encode), flush=True)


if __name__ == "__main__":
    main()
