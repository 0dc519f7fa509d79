"""What a project becomes, when its code counts as changed, and what goes wrong in a load."""

import json
import os

import pytest

import headwater as hw
from headwater.define.loading import collect
from tests.dbt.shop import DUCKDB, EPHEMERAL, TABLE, columns, source

BIG_SEED = "id,text\n" + f"1,{'x' * 100}\n" * 11_000  # dbt's checksum stops at a megabyte


def settings(rate):
    return {"name": "shop", "profile": "shop", "vars": {"rate": rate, "unused": rate}}


def properties(description="Every order.\n\nMore about it.", lag="30m"):
    orders = {
        "name": "orders",
        "description": description,
        "config": {"tags": ["finance"], "meta": {"owner": "Ada", "headwater": {"max_lag": lag}}},
        "columns": columns(id=["unique", {"not_null": {"config": {"severity": "WARN"}}}]),
    }
    fees = {"name": "fees", "tags": ["bank"], "config": {"meta": {"owner": "Bo"}}}
    return {
        "sources": [
            source("orders", {"name": "refunds", "identifier": "Refund_Rows"}, fees),
            {"name": "fixed", "schema": "main", "tables": [{"name": "big"}]},
        ],
        "models": [
            orders,
            {"name": "customers", "latest_version": 2, "versions": [{"v": 1}, {"v": 2}]},
        ],
    }


FILES = {
    "dbt_project.yml": settings(1),
    "models/properties.yml": properties(),
    "models/Staging Area/cleaned.sql": EPHEMERAL + "select * from {{ source('raw', 'orders') }}",
    "models/orders.sql": TABLE + "select * from {{ ref('cleaned') }}",
    "models/of_ephemeral.sql": "select * from {{ ref('inlined') }}",
    "models/inlined.sql": EPHEMERAL + "select 1 as id",
    "models/net.sql": "select 1 from {{ source('raw', 'refunds') }}, {{ source('raw', 'fees') }}",
    "models/of_seed.sql": "select * from {{ source('fixed', 'big') }}",
    "models/off.sql": "{{ config(enabled=false) }} select 1",
    "models/customers_v1.sql": "select 1 as id",
    "models/customers_v2.sql": "select 2 as id",
    "models/of_macro.sql": "select {% if execute %}{{ outer() }}{% endif %} as id",
    "models/of_var.sql": "select {{ var('rate') }} as id",
    "models/of_env.sql": "select '{{ env_var('SHOP_REGION', 'eu') }}' as id",
    "models/of_package.sql": "select {{ kit.tool() }} as id",
    "models/in_python.py": "def model(dbt, session):\n    dbt.config(materialized='table')\n"
    "    return dbt.ref('orders')\n",
    "macros/outer.sql": "{% macro outer() %}{{ inner() }}{% endmacro %}",
    "macros/inner.sql": "{% macro inner() %}1{% endmacro %}",
    "seeds/big.csv": BIG_SEED,
    "seeds/small.csv": "id\n1\n",
    "packages.yml": {"packages": [{"local": "dbt_packages/kit"}]},
    "dbt_packages/kit/dbt_project.yml": {"name": "kit"},
    "dbt_packages/kit/macros/tool.sql": "{% macro tool() %}1{% endmacro %}",
    "dbt_packages/kit/models/net.sql": "{{ config(alias='kit_net') }} select 1 as id",
    "dbt_packages/kit/models/calendar.sql": "select 1 as id",
}


def versions(shop):
    return {job.name: job.code_version for job in collect([shop.project()]).graph.jobs}


def changed(before, after):
    return {name for name in after if before.get(name) != after[name]}


def test_a_project_becomes_a_graph_whose_versions_follow_its_code(shop, monkeypatch):
    shop.write(FILES)

    @hw.task(writes=["raw.orders", "shop.RAW.refund_rows"])
    def load(): ...

    topology = collect([shop.project(), load]).topology
    reads = {name: [a.asset.name for a in job.inputs] for name, job in topology.jobs.items()}
    assert {name: found for name, found in reads.items() if found} == {
        "orders": ["raw.orders"],
        "net": ["raw.fees", "shop.RAW.refund_rows"],
        "of_seed": ["big"],
        "in_python": ["orders"],
    }
    assert {"customers", "customers_v1", "kit.net", "calendar", "small"} < reads.keys()
    assert not {"cleaned", "off", "fixed.big", "raw.refunds"} & topology.assets.keys()
    orders = topology.jobs["orders"].job
    assert (orders.description, orders.tags) == ("Every order.", ("finance", "owner=Ada"))
    assert (orders.max_lag_seconds, orders.sql) == (1800, FILES["models/orders.sql"])
    assert orders.details == "More about it."
    assert topology.assets["raw.fees"].asset.tags == ("bank", "owner=Bo")
    assert orders.location == f"{shop.folder}/models/orders.sql:1"
    checks = {check.name: check.severity for check in topology.assets["orders"].asset.checks}
    assert checks == {"unique_orders_id": "error", "not_null_orders_id": "warn"}
    with pytest.raises(hw.DefinitionError, match=r"is the asset 'shop\.RAW\.refund_rows'"):
        collect([shop.project(), load, hw.asset(name="sums", reads=["raw.refunds"])(lambda: 1)])

    monkeypatch.setenv("UNRELATED", "1")
    first = versions(shop)
    assert shop.starts() == ["parse"]

    stamp = (shop.folder / "macros/inner.sql").stat().st_mtime_ns
    shop.write({
        "dbt_project.yml": settings(2),
        "models/properties.yml": properties("Other words.", "1h"),
        "models/inlined.sql": EPHEMERAL + "select 2 as id",
        "models/customers_v1.sql": "{{ config(materialized='table') }} select 1 as id",
        "models/customers_v2.sql": "\ufeffselect 2 as id\r\n",
        "macros/inner.sql": "{% macro inner() %}2{% endmacro %}",
        "dbt_packages/kit/macros/tool.sql": "{% macro tool() %}2{% endmacro %}",
        "seeds/big.csv": BIG_SEED.replace("1,x", "2,x", 1),
    })  # fmt: skip
    os.utime(shop.folder / "macros/inner.sql", ns=(stamp, stamp))
    second = versions(shop)
    assert changed(first, second) == {
        "of_var", "of_ephemeral", "customers_v1", "of_macro", "of_package", "big",
    }  # fmt: skip

    monkeypatch.setenv("SHOP_REGION", "us")
    assert changed(second, versions(shop)) == {"of_env"}
    monkeypatch.delenv("SHOP_REGION")
    assert versions(shop) == second
    assert shop.starts() == ["parse", "parse"]


def test_a_selection_leaves_the_rest_outside_and_a_bad_option_names_its_model(shop):
    shop.write({
        "models/a.sql": "{{ config(meta={'headwater': {'max_lag': 5}}) }} select 1",
        "models/b.sql": "{{ config(meta={'headwater': var('options')}) }} from {{ ref('a') }}",
    })  # fmt: skip
    with pytest.raises(hw.DefinitionError) as caught:
        collect([shop.project(select="b", vars={"options": {"max_lags": "5m"}})])
    assert caught.value.location == f"{shop.folder}/models/b.sql:1"
    assert "of b: there is no option 'max_lags'. Closest match: 'max_lag'" in str(caught.value)


def test_a_bad_profile_gives_dbts_words_and_none_of_its_secrets(shop):
    lines = ["shop:", "  outputs:", "    dev:", "      pass: hunter2 two", "     type: [postgres"]
    shop.write({"profiles.yml": "\n".join(lines)})
    with pytest.raises(hw.DefinitionError) as caught:
        collect([shop.project()])
    assert "Syntax error near line 5" in str(caught.value)
    assert f"Correct {shop.folder}/profiles.yml" in str(caught.value)
    assert "hunter2" not in str(caught.value) and " two" not in str(caught.value)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'ModuleNotFoundError: no click' >&2; exit 1", "dbt says: ModuleNotFoundError: no"),
        ("exit 0", "left no manifest"),
        ("kill -9 $$", "signal 9"),
        ('echo "$MANIFEST" > "$6/manifest.json"', "dbt 9.0 wrote a manifest of version v99"),
        ('echo "refused sesame-123"; exit 2', r"refused \*\*\*\n"),
    ],
)
def test_a_dbt_that_does_not_work_is_explained(shop, monkeypatch, script, words):
    metadata = {"dbt_schema_version": "manifest/v99.json", "dbt_version": "9.0"}
    monkeypatch.setenv("MANIFEST", json.dumps({"metadata": metadata}))
    monkeypatch.setenv("WORD", "sesame-123")
    shop.connect(DUCKDB | {"secrets": [{"type": "s3", "secret": "{{ env_var('WORD') }}"}]})
    shop.write({"bin/dbt": "#!/bin/bash\n" + script})
    with pytest.raises(hw.DefinitionError, match=words):
        collect([shop.project()])


def test_bad_arguments_name_the_fix(shop):
    with pytest.raises(hw.DefinitionError, match=r"dbt was not found.*pip install"):
        collect([hw.dbt.Project(shop.folder, executable="no-such-dbt")])
    with pytest.raises(hw.DefinitionError, match=r"has no dbt_project\.yml\. Closest match"):
        hw.dbt.Project(shop.folder.with_name("shpo"))
    with pytest.raises(hw.DefinitionError, match="vars must be a dict"):
        shop.project(vars="a=1")
