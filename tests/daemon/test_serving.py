import signal

from headwater.model.facts import Notice, Pause
from headwater.model.records import Outcome, RunState
from tests.daemon.workload import DEFINITIONS, assert_nothing_left, await_slow, finish_slow, notes

CHAIN = """
@hw.asset
def orders():
    return 3

@hw.asset
def revenue(orders):
    return orders * 10
"""


def built(project, name):
    return len(project.ledger.updates(name))


def test_a_restart_carries_on_and_a_second_serve_is_refused(project):
    project.write(CHAIN)
    server = project.serve("--paused")
    assert (project.ledger.facts(Pause), project.ledger.runs(states=["running", "succeeded"])) == (
        [Pause("")],
        [],
    )
    server.signal(signal.SIGHUP)
    server.says("Reloaded")
    assert [(each["action"], each["via"], each["reason"]) for each in project.json("audit")] == [
        ("reload", "local", "SIGHUP"),
        ("pause", "local", "serve --paused"),
    ]
    project.run("resume")
    server.until(lambda: built(project, "revenue"))
    refusal = project.run("serve", "--port", 0, expect=2).stderr
    assert f"process {server.pid}" in refusal and server.url in refusal
    server.stop()
    server = project.serve()
    project.run("trigger", "orders")
    server.until(lambda: built(project, "revenue") == 2)
    server.stop()
    assert [run.job for run in project.ledger.runs()] == ["revenue", "orders"] * 2
    assert_nothing_left(project)


def test_sigterm_lets_running_steps_finish_and_starts_no_more(project):
    project.write(DEFINITIONS + "@hw.asset\ndef after(slow):\n    return 1\n")
    server = project.serve()
    project.run("trigger", "slow")
    await_slow(project, server, 1)
    server.signal(signal.SIGTERM)
    server.says("Letting 1 running step finish")
    finish_slow(project)
    assert server.wait() == 0
    assert (built(project, "slow"), built(project, "after")) == (1, 0)
    assert_nothing_left(project)


def test_a_second_ctrl_c_stops_the_steps_and_they_run_again_later(project):
    project.write(DEFINITIONS)
    server = project.serve()
    project.run("trigger", "slow")
    await_slow(project, server, 1)
    server.interrupt()
    server.says("Press Ctrl-C again")
    server.interrupt()
    assert server.wait() == 0
    assert "Traceback" not in server.output
    assert_nothing_left(project)
    (run,) = project.ledger.runs(job="slow")
    assert [attempt.outcome for attempt in project.ledger.attempts(run.id)] == [Outcome.LOST]
    finish_slow(project)
    server = project.serve()
    server.until(lambda: project.ledger.run(run.id).state is RunState.SUCCEEDED)


def test_ctrl_c_ends_an_import_that_hangs(project):
    project.write("import time\nopen('importing.txt', 'w').write('now')\ntime.sleep(600)")
    server = project.serve(wait=False)
    server.until(lambda: notes(project, "importing"))
    assert server.get("/health").status_code == 503
    server.interrupt()
    assert server.wait() == 0
    assert_nothing_left(project)


def test_dev_follows_edits_and_keeps_the_last_good_graph(project):
    def jobs():
        return [job.name for job in project.ledger.definitions()[0].jobs]

    def notice():
        return " ".join(fact.message for fact in project.ledger.facts(Notice))

    project.write(CHAIN)
    server = project.serve(command="dev")
    server.until(lambda: built(project, "revenue"))

    project.write(CHAIN + "from helpers import extra\n")
    server.until(lambda: "helpers" in notice())
    assert "definitions.py:10" in notice() and server.healthy()
    project.run("trigger", "orders")
    server.until(lambda: built(project, "revenue") == 2)

    project.write("@hw.asset(code_version='1')\ndef extra():\n    return 1\n", "helpers.py")
    server.until(lambda: built(project, "extra") and not notice())

    project.write("import time\nopen('hangs.txt', 'w').write('now')\ntime.sleep(600)", "helpers.py")
    server.until(lambda: notes(project, "hangs"))
    project.write("@hw.asset(code_version='2')\ndef extra():\n    return 2\n", "helpers.py")
    server.until(lambda: built(project, "extra") == 2)
    assert sorted(jobs()) == ["extra", "orders", "revenue"]
    server.stop()
    assert_nothing_left(project)


def test_dev_follows_a_module_that_only_a_function_imports(project):
    project.write("ROWS = 1\n", "helper.py")
    project.write("""
@hw.asset
def orders():
    import helper
    return hw.Output(extra={"rows": helper.ROWS})
""")
    server = project.serve(command="dev")
    server.until(lambda: built(project, "orders"))
    project.write("ROWS = 22\n", "helper.py")
    server.says("Reloaded")
    project.run("trigger", "orders", "--wait")
    assert project.ledger.updates("orders")[0].extra == {"rows": 22}


def test_dev_finds_a_file_that_is_added_to_a_package(project):
    project.write("", "shop/__init__.py")
    project.write(CHAIN, "shop/sales.py")
    server = project.serve("-m", "shop", command="dev")
    project.write("", "shop/more/__init__.py")
    added = project.write("@hw.asset\ndef extra():\n    return 1\n", "shop/more/extra.py")
    server.until(lambda: built(project, "extra"))
    added.unlink()
    server.until(lambda: len(project.ledger.definitions()[0].jobs) == 2)
