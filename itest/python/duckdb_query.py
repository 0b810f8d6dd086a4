"""Runs a query on one snapshot of an Iceberg table with DuckDB, where the table is called `events`.

    duckdb_query.py METADATA SNAPSHOT_ID RUNS SQL

Each run prints {"seconds": ..., "rows": [...]}, with " | " between a row's values. It has a database of its own, so
that DuckDB has nothing cached.
"""

import json
import sys
import sysconfig
import time
from pathlib import Path

import duckdb


def main() -> None:
    metadata, snapshot, runs, sql = sys.argv[1:]
    packages = Path(sysconfig.get_path("purelib"))
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    events = f"WITH events AS (FROM iceberg_scan('{metadata}', snapshot_from_id = {snapshot}))"
    for _ in range(int(runs)):
        with duckdb.connect(config=offline) as connection:
            connection.execute("SET enable_progress_bar = false")
            # Loading by path still checks DuckDB's signature.
            for name in ["avro", "iceberg"]:
                (path,) = packages.glob(f"duckdb_extension_{name}/**/{name}.duckdb_extension")
                connection.execute(f"LOAD '{path}'")
            began = time.perf_counter()
            rows = connection.execute(f"{events} {sql}").fetchall()
            seconds = time.perf_counter() - began
        print(json.dumps({"seconds": seconds, "rows": [" | ".join(map(str, row)) for row in rows]}), flush=True)


if __name__ == "__main__":
    main()
