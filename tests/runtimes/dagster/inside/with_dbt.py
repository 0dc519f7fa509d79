"""`dagster-dbt`: one dbt process for the models that are wanted, and its tests as checks."""

import os
from pathlib import Path

import duckdb
from dbt.cli.main import dbtRunner

from tests.runtimes.dagster.inside import judge
from tests.runtimes.dagster.inside.judge import name, project, simulation

FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\nflags: {send_anonymous_usage_stats: false}\n",
    "profiles.yml": """
shop:
  target: dev
  outputs:
    dev:
      type: duckdb
      path: "{{ env_var('DATABASE') }}"
      config_options: {autoinstall_known_extensions: false}
""",
    "models/orders.sql": "select * from {{ source('main', 'raw_orders') }}",
    "models/total.sql": "select sum(amount) as amount from {{ ref('orders') }}",
    "models/payers.sql": "select payer from {{ ref('orders') }}",
    "models/mailing.sql": "select * from {{ ref('payers') }}",
    "models/schema.yml": """
sources:
  - name: main
    tables: [{name: raw_orders, meta: {dagster: {asset_key: [raw_orders]}}}]
models:
  - name: orders
    columns:
      - name: id
        data_tests: [not_null]
      - name: amount
        data_tests: [{unique: {config: {severity: warn}}}]
  - name: payers
    columns: [{name: payer, data_tests: [not_null]}]
""",
}
DEFINITIONS = """
    import os
    import sys

    from dagster_dbt import DbtCliResource, dbt_assets
    from dagster_duckdb import DuckDBResource

    @dg.asset
    def raw_orders(duckdb: DuckDBResource) -> None:
        with duckdb.get_connection() as connection:
            rows = "values (1, 5, 'ann'), (2, 5, null)"
            connection.execute(f"create table raw_orders as from ({rows}) t(id, amount, payer)")

    @dbt_assets(manifest="shop/target/manifest.json")
    def models(context, dbt: DbtCliResource):
        with open("calls", "a") as file:
            print(*sorted(key.path[0] for key in context.selected_asset_keys), file=file)
        yield from dbt.cli(["build"], context=context).stream()

    settings = {"autoinstall_known_extensions": False}
    resources = {
        "dbt": DbtCliResource("shop", dbt_executable=os.path.dirname(sys.executable) + "/dbt"),
        "duckdb": DuckDBResource(database=dg.EnvVar("DATABASE"), connection_config=settings),
    }
    defs = dg.Definitions([raw_orders, models], resources=resources)
"""


def case_models_and_tests_end_as_under_materialize():
    for file, text in FILES.items():
        Path("shop", file).parent.mkdir(parents=True, exist_ok=True)
        Path("shop", file).write_text(text)
    database = Path("shop.duckdb").absolute()
    os.environ["DATABASE"] = str(database)
    places = ["--project-dir", "shop", "--profiles-dir", "shop"]
    assert dbtRunner().invoke(["parse", "--quiet", *places]).success
    path = project(DEFINITIONS)
    result = judge.materialize(judge.theirs(path))
    made = {name(each.asset_key) for each in result.get_asset_materialization_events()}
    verdicts = {
        (name(v.asset_key), v.check_name): v.passed for v in result.get_asset_check_evaluations()
    }
    assert made == {"raw_orders", "orders", "total", "payers"}, made
    database.unlink()
    Path("calls").unlink()
    with simulation(path) as sim:
        sim.build("total", "mailing")
        sim.advance("10m")
        states = {job: sim.status(job).state for job in (*made, "mailing")}
        expected = dict.fromkeys(made, "fresh") | {"payers": "failed", "mailing": "missing"}
        assert states == expected, (states, judge.errors(sim))
        assert {(v.asset, v.check): v.passed for v in sim.quality()} == verdicts, sim.quality()
        assert "not_null_payers_payer" in sim.status("mailing").why
    assert Path("calls").read_text() == "mailing orders payers total\n"
    with duckdb.connect(database) as connection:
        assert connection.execute("from total").fetchall() == [(10,)]
