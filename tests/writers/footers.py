"""Writes Parquet files whose meaning is partly in their footers: footers.py FOLDER."""

import datetime
import os
import sys

import duckdb
import pandas
import pyarrow
import pyarrow.parquet

DAY_IN_MICROSECONDS = 86_400_000_000


def with_pandas() -> None:
    for name, first in [("from_1", 1), ("from_101", 101)]:
        orders = pandas.DataFrame({"order_id": range(first, first + 3), "item": ["a", "b", "c"]})
        orders.set_index("order_id").to_parquet(f"{name}.parquet", row_group_size=2)
    backwards = pandas.RangeIndex(30, 0, -10, name="n")
    pandas.DataFrame({"n": [1, 2, 3]}, index=backwards).to_parquet("backwards.parquet")
    pandas.DataFrame({"n": [1, 2, 3]}).iloc[1:].to_parquet("unnamed.parquet")

    frequencies = ["Y-MAR", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "15min", "ns"]
    periods = {name: [pandas.Period("2026-05-15 10:11:12", freq=name)] for name in frequencies}
    pandas.DataFrame(periods).to_parquet("periods.parquet")
    starts = {name: [period.start_time] for name, [period] in periods.items()}
    pandas.DataFrame(starts).to_parquet("starts.parquet")
    for closed in ["left", "right"]:
        bins = pandas.interval_range(0, 2, closed=closed)
        pandas.DataFrame({"id": [1, 2], "bin": bins}).to_parquet(f"{closed}.parquet")


def with_duckdb() -> None:
    queries = {
        "month": "SELECT 1 AS id, INTERVAL 1 MONTH AS v, [{'v': INTERVAL 1 MONTH}] AS deep",
        "year": "SELECT 1 AS id, INTERVAL 12 MONTH AS v, [{'v': INTERVAL 12 MONTH}] AS deep",
        "spans": """FROM (VALUES (1, INTERVAL '02:30:00'), (2, INTERVAL '14 months 3 days 0.5 s'),
            (3, INTERVAL 1000 HOUR)) t(id, v)""",
        "endless": """FROM (VALUES (1, 'infinity'::DATE, ['-infinity'::TIMESTAMP]),
            (2, DATE '2030-01-01', [TIMESTAMP '2030-01-01'])) t(id, day, moments)""",
    }
    for name, query in queries.items():
        duckdb.sql(f"COPY ({query}) TO '{name}.parquet'")


def as_spark_does() -> None:
    """These are pyarrow's files, with the keys and the types that Spark gives its own."""
    last = datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)
    stamp = pyarrow.timestamp("us")
    deep = {
        "id": [1, 2],
        "top": [last, None],
        "list": [[last, None], None],
        "struct": [{"at": datetime.datetime(1, 1, 1)}, None],
        "map": pyarrow.array(
            [[("k", [last])], []], pyarrow.map_(pyarrow.string(), pyarrow.list_(stamp))
        ),
    }
    pyarrow.parquet.write_table(
        pyarrow.table(deep), "int96.parquet", use_deprecated_int96_timestamps=True
    )

    # 1 January of the year 1, 4 and 15 October 1582 and 1 January 1970, in the legacy calendar.
    days = [-719164, -141428, -141427, 0]
    instants = [day * DAY_IN_MICROSECONDS for day in days]
    table = pyarrow.table(
        {
            "day": pyarrow.array(days, pyarrow.date32()),
            "days": pyarrow.array([[day] for day in days], pyarrow.list_(pyarrow.date32())),
            "at": pyarrow.array(instants, pyarrow.timestamp("us", "UTC")),
        }
    )
    for name, is_int96, keys in [
        ("marked", False, {"legacyDateTime": ""}),
        ("spark_2", True, {"version": "2.4.8"}),
        ("spark_3", True, {"version": "3.5.1"}),
        ("only_int96", True, {"version": "3.0.3"}),
        ("paris", False, {"version": "3.5.1", "legacyDateTime": "", "timeZone": "Europe/Paris"}),
    ]:
        marked = table.replace_schema_metadata({f"org.apache.spark.{k}": keys[k] for k in keys})
        pyarrow.parquet.write_table(
            marked, f"{name}.parquet", use_deprecated_int96_timestamps=is_int96
        )


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    with_pandas()
    with_duckdb()
    as_spark_does()
