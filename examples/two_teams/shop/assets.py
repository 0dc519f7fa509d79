"""The shop's team publishes `orders`. It knows nothing of who reads them."""

import csv
from pathlib import Path

import headwater as hw


@hw.asset(max_lag="downstream", code_version="1")
def orders():
    with Path(__file__).with_name("orders.csv").open(newline="") as file:
        return [{"id": row["id"], "cents": int(row["cents"])} for row in csv.DictReader(file)]


@hw.check(orders)
def no_order_is_negative(orders):
    return all(order["cents"] >= 0 for order in orders)
