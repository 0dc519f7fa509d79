"""Each bad definition is refused at the user's own line, with the fix."""

import pytest

DAYS = 'hw.Daily("2026-01-01")'


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("max_lag=5", 'ambiguous. Write "5s", "5m"'),
        ('max_lag="soon"', "not a duration"),
        ('max_lag="0s"', "more than zero"),
        ('maxlag="5m"', "Closest match: 'max_lag'"),
        ('schedule="61 * * * *"', "not a cron expression"),
        ('schedule="0 0 30 2 *"', "not a cron expression"),
        ('schedule="orders"', "a list of assets"),
        ("schedule=300", "max_lag"),
        ("schedule=[]", "at least one asset"),
        ("schedule=[print]", "plain function print"),
        ('schedule="@daily", tz="America/New York"', "Closest match: 'America/New_York'"),
        ('schedule="@daily", max_lag="downstream"', "Remove one"),
        ('schedule="@daily", debounce="1m"', "Remove one"),
        ('schedule="@daily", per_update=True', "Remove one"),
        (f"per_update=True, partitions={DAYS}", "cannot be combined with partitions"),
        ("per_update=True", "reads no asset"),
        ("depends_on_past=True", "needs time partitions"),
        ('lookback=2, partitions=hw.Keys(["a"])', "needs time partitions"),
        ('partitions="daily"', "not a partition scheme"),
        ("retries=-1", "whole number"),
        ('catchup="no"', "True or False"),
        ('writes=["x"]', "@hw.task(writes="),
        ('pool="db"', "hw.Pool('db'"),
        ('lineage="strikt"', "Closest match: 'strict'"),
        ('requires={"gpu": 0}', "above zero"),
        ('reads={"rows": "x"}', "no such parameter"),
        ("reads=[len]", "not an asset"),
        ('name="a\\nb"', "cannot be a name"),
        ('reads=[hw.Window("x", -1, 0)]', "both need time partitions"),
    ],
)
def test_a_bad_argument_of_an_asset(folder, arguments, expected):
    assert expected in folder.refusal(f"@hw.asset({arguments})  # here\ndef a(): ...")


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('hw.Daily("03/04/2026")', "'2026-03-04' or '2026-04-03'"),
        ('hw.Daily("2026-02-30")', "not a date"),
        ('hw.Daily("2026-02-01", "2026-01-01")', "end is exclusive"),
        ('hw.Daily("2026-01-01", timezone="UTC")', "no argument 'timezone'"),
        ('hw.Daily("2026-01-01", days="mon-fir")', "Closest match: 'fri'"),
        ('hw.Daily("2026-01-01", skip=["2026-02"])', "single days"),
        ('hw.Daily("2026-01-01", delay=2)', "ambiguous"),
        ('hw.Hourly("2026-11-01T01:00", tz="America/New_York")', "ambiguous"),
        ("hw.Daily()", "missing 1 required positional argument: 'start'"),
        ('hw.Keys("eu")', "a list of keys"),
        ('hw.Keys(["a|b"])', "without '|'"),
        ('hw.Keys(["eu", "eu"])', "twice"),
        ("hw.Keys([])", "hw.Keys() for keys that grow"),
        (f"{DAYS} * {DAYS}", "one of each"),
        ('hw.Window("a", 0, -6)', "reversed"),
        ('hw.Window("a", -10**9, 0)', "10,000"),
        ('hw.Asset("a", complete="time")', "no time partitions"),
        ('hw.Asset("a", watch="drop/")', "hw.watch.Files"),
        ('hw.Asset("a", watch=hw.watch.Files("drop/{partition}"))', "has no partitions"),
        ('hw.Asset("a", watch=hw.watch.Files("drop", settle=3))', "ambiguous"),
        ('hw.Asset("a") and (hw.Asset("b") | "c") and 1', "not with 'and'"),
        ('hw.Schedule("@daily", ["nothing"])', "not a job"),
        ('hw.Pool("db", 0)', "whole number"),
        ("hw.Debounce()", "quiet or min_interval"),
        ('hw.DAG("empty")', "has no tasks"),
        ('hw.DAG("d", retries=2)', "on the DAG's tasks"),
        ("hw.asset(lambda: 1)", "Pass name="),
        ("hw.on_alert(lambda: 1, name='page')", "takes one argument"),
        ("hw.aset", "Closest match: 'asset'"),
        ("import not_installed", "Install it"),
        ("raise SystemExit(3)", "__main__"),
        ("def broken(:", "SyntaxError"),
    ],
)
def test_a_bad_expression(folder, expression, expected):
    assert expected in folder.refusal(f"{expression}  # here")


FILES = {
    "Closest match: 'orders'": """
        @hw.asset
        def orders(): ...
        @hw.asset  # here
        def revenue(ordrs): ...
    """,
    "a -> b -> a": """
        @hw.asset  # here
        def a(b): ...
        @hw.asset
        def b(a): ...
    """,
    "'a' is already defined at": """
        @hw.asset
        def a(): ...
        @hw.task  # here
        def a(): ...
    """,
    "Remove watch=": """
        hw.Asset("x", uri="s3://b/x", watch=hw.watch.S3("s3://b/x"))  # here
        @hw.task(writes=["s3://b/x/"])
        def fill(): ...
    """,
    "A URI names one asset": """
        hw.Asset("x", uri="s3://b/x")
        hw.Asset("y", uri="s3n://b/x/")  # here
    """,
    "different values for partitions": f"""
        hw.Asset("x", partitions={DAYS})
        hw.Asset("x", partitions=hw.Keys())  # here
    """,
    "the two crossed": f"""
        hw.Asset("x", partitions={DAYS})
        @hw.asset(partitions=hw.Keys(["eu"]))  # here
        def a(x): ...
    """,
    "may nest 32 deep": """
        condition = hw.Asset("a")
        for _ in range(100):
            condition = (condition | "b") & "c"  # here
    """,
    "100,000 parts": """
        condition = hw.Asset("a")
        for _ in range(30):
            condition = condition & condition  # here
    """,
    "which writes no asset": """
        @hw.task
        def first(): ...
        @hw.task(schedule=[first])  # here
        def second(): ...
    """,
    "resources form a cycle": """
        @hw.resource  # here
        def one(two): ...
        @hw.resource
        def two(one): ...
    """,
    "both an asset and a resource": """
        hw.Asset("db"); hw.resource(lambda: 1, name="db")
        @hw.asset  # here
        def a(db): ...
    """,
    "form a cycle: a -> b -> a": """
        with hw.DAG("d"):  # here
            a, b = (hw.task(lambda: 1, name=name) for name in "ab")
            a >> b >> a
    """,
    "max_lag belongs to the whole job": """
        with hw.DAG("d"):
            @hw.task(max_lag="5m")  # here
            def a(): ...
    """,
    "has no parameter 'row'. Closest match: 'rows'": """
        with hw.DAG("d"):
            @hw.task
            def a(rows): ...
            a(row=1)  # here
    """,
    "exists only once the DAG runs": """
        with hw.DAG("d"):
            for row in hw.task(lambda: [1], name="a")(): ...  # here
    """,
    "a step of another DAG": """
        echo = hw.task(lambda value: value, name="echo")
        with hw.DAG("one"):
            first = echo(1)
        with hw.DAG("two"):
            echo(first)  # here
    """,
    "Put them in one `with": """
        hw.task(lambda: 1, name="a") >> hw.task(lambda: 1, name="b")  # here
    """,
}


@pytest.mark.parametrize("expected", FILES)
def test_a_bad_file(folder, expected):
    assert expected in folder.refusal(FILES[expected])
