"""Steps with a grace period, and what must hold of them on any executor."""

from tests.support.executors import alive, told

JOBS = """
import asyncio, sqlite3

@hw.asset
def tidy(context):
    tell("tidy-child", subprocess.Popen(["sleep", "600"]).pid)
    try:
        tell("tidy")
        time.sleep(600)
    except hw.Stopped:
        print("cancelling the remote job")
        tell("tidying")
        hold("tidied")
    return "half done"

@hw.asset
def query(context):
    database = sqlite3.connect(":memory:")
    context.on_stop(database.interrupt)
    database.create_function("begun", 0, lambda: tell("query") or 1)
    endless = "with n(i) as (select begun() union all select i from n) select max(i) from n"
    try:
        database.execute(endless)
    except sqlite3.OperationalError as error:
        print(error)

@hw.asset
async def awaits():
    try:
        tell("awaits")
        await asyncio.sleep(600)
    finally:
        await asyncio.sleep(0)
        print("unwound")

@hw.asset
def deaf():
    signal.signal(signal.SIGTERM, lambda *_: print("heard"))
    tell("deaf")
    time.sleep(600)

@hw.asset
def quick(): return signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
"""


def check_cancel(rig):
    attempt = rig.start("tidy", grace_seconds=600.0)
    (worker,), (child,) = rig.told("tidy"), rig.told("tidy-child")
    rig.executor.stop(attempt)
    rig.told("tidying")
    rig.executor.stop(attempt)  # asking again does not cut the grace short
    assert rig.value(rig.run("quick"))
    assert attempt not in rig.results and alive(worker) and alive(child)
    rig.release("tidied")
    result = rig.result(attempt)
    assert (result.outcome, result.outputs) == ("cancelled", ())
    assert not alive(worker) and not alive(child)
    assert rig.log(attempt) == "cancelling the remote job\n"


def check_timeout(rig):
    attempt = rig.start("query", grace_seconds=600.0, timeout_seconds=1.0)
    result = rig.result(attempt)
    assert (result.outcome, result.failure.kind, result.outputs) == ("failed", "timeout", ())
    # On a very busy machine the timeout may come before the query does.
    assert rig.log(attempt) == "interrupted\n" or not told(rig.folder, "query")
