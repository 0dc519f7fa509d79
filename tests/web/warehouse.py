"""A seeded project of any size, named as dbt projects are: long names that differ in one word.

    project.write(definitions(models(600)))
    python -m tests.web.warehouse 600 > definitions.py

`models` is plain data, so a test can judge a page by it without asking the product.
"""

import itertools
import random
import sys
from typing import NamedTuple

HUB = "analytics.core.dim_customers"
HUB_CONSUMERS = 123
POOLS = {"snowflake": 4, "salesforce_api": 1}
SYSTEMS = {
    "stripe": "finance",
    "netsuite": "finance",
    "salesforce": "sales",
    "hubspot": "marketing",
    "google_ads": "marketing",
    "zendesk": "support",
    "segment": "product",
    "shopify": "product",
}
THINGS = (
    "accounts", "invoices", "invoice_line_items", "subscriptions", "subscription_items", "refunds",
    "contacts", "opportunities", "campaigns", "sessions", "orders", "order_line_items",
)  # fmt: skip
REGIONS = ("", "_emea", "_apac", "_amer", "_latam")
STEPS = ("joined_to_customers", "pivoted_by_month", "deduplicated")
GRAINS = ("daily", "weekly", "monthly")


class Model(NamedTuple):
    name: str
    reads: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    max_lag: str | None = None
    pool: str | None = None
    fails: bool = False


def models(count=600, seed=1):
    """Parents come first. Three fail. At 600 or more, the hub has all of its consumers."""
    chance = random.Random(seed)
    domains = sorted(set(SYSTEMS.values()))
    raw, staged = [], {domain: [] for domain in domains}
    for thing, system in itertools.islice(_pairs(SYSTEMS), max(count // 5, len(SYSTEMS))):
        domain, pool = SYSTEMS[system], "salesforce_api" if system == "salesforce" else None
        raw.append(Model(f"raw.{system}.{thing}", (), ("ingest", "owner=platform"), pool=pool))
        name = f"analytics.staging.stg_{system}__{thing}"
        staged[domain].append(Model(name, (raw[-1].name,), ("staging", f"owner={domain}")))
    hub = Model(HUB, tuple(each[0].name for each in staged.values()), ("core", "owner=platform"))
    left = count - 2 * len(raw) - 1

    def some(among, most):
        chosen = chance.sample(among, min(chance.randint(1, most), len(among)))
        return tuple(model.name for model in chosen)

    joined = {domain: [] for domain in domains}
    for thing, (step, domain) in itertools.islice(_pairs(_by(STEPS, domains)), left * 2 // 5):
        name = f"analytics.intermediate.int_{domain}__{thing}_{step}"
        tags = ("intermediate", f"owner={domain}")
        joined[domain].append(Model(name, some(staged[domain], 3), tags, pool="snowflake"))
    left -= sum(map(len, joined.values()))
    marts = []
    for thing, (grain, domain) in itertools.islice(_pairs(_by(GRAINS, domains)), left * 5 // 6):
        name = f"analytics.marts.{domain}.fct_{thing}_{grain}_snapshot"
        reads = some(joined[domain] or staged[domain], 2) + (HUB,) * (len(marts) < HUB_CONSUMERS)
        lag = chance.choice([None, None, "6h", "1d"])
        marts.append(Model(name, reads, ("mart", grain, f"owner={domain}"), lag, "snowflake"))
    reports = [
        Model(f"reporting.{domain}.rpt_{thing}_board", some(marts, 3), (f"owner={domain}",), "1d")
        for thing, domain in itertools.islice(_pairs(domains), left - len(marts))
    ]
    broken = {each[-1].name for each in (staged["support"], joined["finance"], marts) if each}
    found = [*raw, *_all(staged), hub, *_all(joined), *marts, *reports]
    return [model._replace(fails=model.name in broken) for model in found]


def definitions(made):
    rows = "".join(f"    {tuple(model)!r},\n" for model in made)
    return f"""import headwater as hw

pools = [hw.Pool(name, slots) for name, slots in {POOLS!r}.items()]
MODELS = [
{rows}]


def succeed():
    return None


def fail():
    raise RuntimeError("Database Error: column CUSTOMER_ID does not exist")


for name, reads, tags, max_lag, pool, fails in MODELS:
    declare = hw.asset(name=name, reads=list(reads), tags=list(tags), max_lag=max_lag, pool=pool)
    declare(fail if fails else succeed)
"""


def _pairs(others):
    """Each thing with each of `others`, without end."""
    for number in itertools.count(1):
        for region, thing, other in itertools.product(REGIONS, THINGS, others):
            yield f"{thing}{region}{f'_v{number}' if number > 1 else ''}", other


def _by(kinds, domains):
    return list(itertools.product(kinds, domains))


def _all(by_domain):
    return itertools.chain.from_iterable(by_domain.values())


if __name__ == "__main__":
    print(definitions(models(*map(int, sys.argv[1:]))), end="")
