"""Finance reads `orders` by its name, and imports nothing of the shop's."""

import os

import headwater as hw


@hw.asset(max_lag="1m", code_version="1")
def revenue(orders):
    gross = sum(order["cents"] for order in orders)
    return {"gross": gross, "tax": round(gross * float(os.environ["TAX_RATE"]))}
