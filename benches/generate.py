"""Writes the race's files with DuckDB. It runs in the peers' environment.

generate.py ROWS SOURCE TARGET    the format is that of the names: csv, jsonl or parquet

The rows are like those of orders.sql, and the target has the same 100 differences as `orders_few`.
A Parquet target is shuffled, as a table is that a parallel job has rewritten.
"""

import sys

import duckdb

ORDERS = """
SELECT g * 2 AS id, (h % 200000)::int AS customer_id, (h // 7 % 50 + 1)::int AS qty,
  ((h // 11 % 10000000)::decimal(12, 0) * 0.01)::decimal(12, 2) AS amount,
  (h // 13 % 1000000) / 1000 AS weight,
  ['new', 'paid', 'shipped', 'delivered', 'returned'][h // 17 % 5 + 1] AS status,
  'Order item ' || md5(g::text) || CASE WHEN g % 20 = 0 THEN ' café' ELSE '' END AS descr,
  h // 19 % 3 > 0 AS paid, date '2020-01-01' + (h // 23 % 2000)::int AS order_date,
  timestamp '2020-01-01' + to_microseconds(h // 29 % 170000000000000) AS updated_at,
  CASE WHEN h // 37 % 10 < 3 THEN 'note ' || lower(hex(hash(h))) END AS note
FROM (SELECT g, (hash(g) >> 4)::bigint AS h FROM {numbers})
"""
# One row in each hundredth of the keys is picked, and `n` says what is done to it.
PICK = "CASE WHEN (g - 1) % {step} = hash((g - 1) // {step}) % {step} AND g <= 100 * {step} \
THEN (g - 1) // {step} % 5 END"
DRIFTED = """
SELECT id + extra AS id, customer_id, qty,
  (amount + CASE WHEN n = 0 THEN 0.01 ELSE 0 END)::decimal(12, 2) AS amount, weight,
  CASE WHEN n = 1 THEN 'cancelled' ELSE status END AS status, descr, paid, order_date,
  updated_at + to_microseconds(CASE WHEN n = 2 THEN 1 ELSE 0 END) AS updated_at, note
FROM (SELECT *, unnest(CASE n WHEN 3 THEN [] WHEN 4 THEN [0, 1] ELSE [0] END) AS extra
  FROM (SELECT *, id // 2 AS g, {pick} AS n FROM ({orders})))
"""
# A prime. Multiplying by it, modulo the number of rows, shuffles them with no sort.
STRIDE = 2_147_483_647


def main(rows: int, source: str, target: str) -> None:
    in_order = f"(SELECT range + 1 AS g FROM range({rows}))"
    shuffled = f"(SELECT range * {STRIDE} % {rows} + 1 AS g FROM range({rows}))"
    numbers = shuffled if target.endswith(".parquet") else in_order
    pick = PICK.format(step=rows // 100)
    connection = duckdb.connect()
    connection.execute(f"COPY ({ORDERS.format(numbers=in_order)}) TO '{source}'")
    drifted = DRIFTED.format(pick=pick, orders=ORDERS.format(numbers=numbers))
    connection.execute(f"COPY ({drifted}) TO '{target}'")
    print("done")


if __name__ == "__main__":
    main(int(sys.argv[1]), *sys.argv[2:])
