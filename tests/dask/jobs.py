"""The definitions that these tests run."""

JOBS = """
import pandas

@hw.asset
def table(): return pandas.DataFrame({"n": [1, 2]})

@hw.asset
def total(table): return int(table["n"].sum())

@hw.asset
def version(): return "first"

@hw.asset
def crash(): os.kill(os.getpid(), signal.SIGKILL)

@hw.asset
def waits(context):
    name = context.params["name"]
    tell(name + "-child", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    print("waiting")
    tell(name)
    hold(name + "-go")
    print("done")

@hw.asset
def undeclared(): return (HERE / "prices.csv").read_text()

prices = hw.Asset("prices", uri=(HERE / "prices.csv").as_uri())
"""
LIGHT_JOBS = JOBS.replace("import pandas", "")
