"""What one attempt can do to a worker, on a pool that all these tests share."""

import os
import signal

import pytest

from headwater.model.work import Input
from tests.support.executors import Rig, alive
from tests.support.waiting import eventually

JOBS = """
import ctypes, json, multiprocessing, resource

os.environ["LATE_PASSWORD"] = "set-at-import"
print("printed at import")

@hw.asset
def pid(): return os.getpid()

@hw.asset
def echo(context): return context.params

@hw.asset
def reader(pid): return pid

@hw.asset
def skips(): raise hw.Skip

@hw.asset(fingerprint=True)
def same(): return set("abc")

def parse(): json.loads("{")

@hw.asset
def raises():
    try:
        parse()
    except ValueError as error:
        raise RuntimeError("no\\nrows \\udcff\\0 " + "x" * 100_000) from error

@hw.asset
def leaks():
    print("using", os.environ["LATE_PASSWORD"])
    raise OSError("cannot reach postgres://me:pw@db/x with " + os.environ["LATE_PASSWORD"])

@hw.asset
def talks(context):
    print("to stdout")
    print("to stderr", file=sys.stderr)
    logging.getLogger("mine").info("to logging")
    context.log.info("to the context")
    subprocess.run(["echo", "from a subprocess"])
    tell("talking")
    hold("hush")
    ctypes.CDLL(None).printf(b"from C")

@hw.asset
def floods():
    print("first")
    block = (b"x" * 1023 + b"\\n") * 1024
    for _ in range(2048):
        sys.stdout.buffer.write(block)
    print("last")

@hw.asset
def dies(context):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    tell("orphan", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    print("last words")
    exec(context.params["how"])

@hw.asset
def waits(context):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    name = context.params["name"]
    tell(name + "-child", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    tell(name)
    hold(name + "-go")
    return "done"

@hw.asset
def keeps_daemon():
    command = "setsid sleep 600 > /dev/null 2>&1 & echo $!"
    tell("daemon", subprocess.check_output(command, shell=True, text=True).strip())
    hold("daemon-go")

def square(n): return n * n

@hw.asset
def parallel(context):
    with multiprocessing.get_context(context.params["method"]).Pool(2) as pool:
        return pool.map(square, [1, 2, 3])

@hw.asset
def untidy(context):
    exec(context.params["how"])

@hw.asset
def tidy():
    print("still heard")
    return os.getcwd()

@hw.asset
def undeclared(): return (HERE / "prices.csv").read_text()

@hw.asset(lineage="strict")
def strict(): return (HERE / "prices.csv").read_text()

prices = hw.Asset("prices", uri=(HERE / "prices.csv").as_uri())
"""


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("jobs"), JOBS) as rig:
        yield rig


def test_workers_stay_warm_and_silence_leaves_no_log(rig):
    results = [rig.run("pid") for _ in range(10)]
    assert len({rig.value(result) for result in results} - {os.getpid()}) in (1, 2)
    assert not {run for run, _ in rig.store.list_logs()} & {r.attempt for r in results}


def test_values_pass_between_steps_and_damage_is_named(rig):
    made = rig.run("pid")
    stored = made.outputs[0].value
    inputs = {"pid": Input("pid", {"": stored})}
    assert rig.value(rig.run("reader", inputs=inputs)) == rig.value(made)
    rig.store.delete_values([stored.path])
    result = rig.run("reader", inputs=inputs)
    assert (result.failure.kind, result.damaged) == ("damaged", ("pid", ""))
    assert stored.path in result.failure.message


def test_an_assignment_larger_than_the_socket_buffer_arrives(rig):
    params = {"text": "é" * 3_000_000, "big": 2**70}
    assert rig.value(rig.run("echo", params=params)) == params


def test_skip_and_fingerprint(rig):
    assert rig.run("skips").outcome == "skipped"
    first, second = (rig.run("same").outputs[0] for _ in range(2))
    assert first.data_version == second.data_version is not None
    assert rig.run("pid").outputs[0].data_version is None


def test_a_failure_is_one_line_and_shows_only_the_users_frames(rig):
    failure = rig.run("raises").failure
    assert failure.message.startswith("RuntimeError: no rows \\udcff\\x00 xxx")
    assert len(failure.message) < 1100
    frames = [line for line in failure.traceback.splitlines() if line.startswith("  File")]
    assert [frame.rpartition(" ")[2] for frame in frames] == ["raises", "parse", "raises"]
    assert "JSONDecodeError" in failure.traceback


def test_secrets_reach_neither_logs_nor_failures(rig):
    result = rig.run("leaks")
    assert result.failure.message == "OSError: cannot reach postgres://db/x with ***"
    assert "set-at-import" not in result.failure.traceback
    assert "me:pw" not in result.failure.traceback
    assert rig.log(result.attempt) == "using ***\n"


def test_all_output_is_kept_once_and_can_be_read_live(rig):
    attempt = rig.start("talks")
    eventually(lambda: "from a subprocess" in rig.log(attempt))
    assert attempt not in rig.results
    rig.release("hush")
    rig.result(attempt)
    endings = ["stdout", "stderr", "mine: to logging", "the context", "subprocess", "from C"]
    for line, ending in zip(rig.log(attempt).splitlines(), endings, strict=True):
        assert line.endswith(ending)


def test_a_job_that_prints_gigabytes(rig):
    result = rig.run("floods")
    log = rig.log(result.attempt)
    assert result.outcome == "succeeded"
    assert (log[:6], log[-5:]) == ("first\n", "last\n")
    assert len(log) < 10 << 20


@pytest.mark.parametrize(
    ("how", "kind", "words"),
    [
        ("ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("os._exit(0)", "crash", "exited with code 0"),
        ("os.kill(os.getpid(), 9)", "crash", "SIGKILL, which is how the system ends"),
        ("sys.exit(3)", "error", "SystemExit: 3"),
        ("raise KeyboardInterrupt", "error", "KeyboardInterrupt"),
    ],
)
def test_a_death_fails_only_that_attempt_and_ends_its_children(rig, how, kind, words):
    bystander = rig.start("waits", params={"name": how})
    rig.told(how)
    result = rig.run("dies", params={"how": how})
    assert not alive(rig.told("orphan")[-1])
    assert (result.outcome, result.failure.kind) == ("failed", kind)
    assert words in result.failure.message
    assert rig.log(result.attempt).startswith("last words\n")
    assert ("in dies" in rig.log(result.attempt)) == (words == "SIGSEGV")
    assert rig.run("pid").outcome == "succeeded"
    rig.release(how + "-go")
    assert rig.value(rig.result(bystander)) == "done"


def test_a_failed_attempts_thread_does_not_work_on(rig):
    how = "import threading; threading.Timer(600, int).start(); tell('threaded'); 1 / 0"
    assert "ZeroDivisionError" in rig.run("untidy", params={"how": how}).failure.message
    assert not alive(*rig.told("threaded"))


def test_one_workers_crash_spares_the_daemon_of_another(rig):
    attempt = rig.start("keeps_daemon")
    [daemon] = rig.told("daemon")
    rig.run("dies", params={"how": "os._exit(1)"})
    assert alive(daemon)
    rig.executor.stop(attempt)
    rig.result(attempt)
    assert not alive(daemon)


@pytest.mark.parametrize("frozen", [False, True])
def test_cancel_kills_the_worker_and_its_children(rig, frozen):
    name = f"cancel-{frozen}"
    attempt = rig.start("waits", params={"name": name})
    [worker] = rig.told(name)
    if frozen:
        os.kill(worker, signal.SIGSTOP)
    rig.executor.stop(attempt)
    assert rig.result(attempt).outcome == "cancelled"
    assert not any(map(alive, [worker, *rig.told(name + "-child")]))
    rig.executor.stop(attempt)  # too late, which is no error


@pytest.mark.parametrize("how", ["time.sleep(600)", "os.kill(os.getpid(), signal.SIGSTOP)"])
def test_timeout(rig, how):
    failure = rig.run("untidy", params={"how": how}, timeout_seconds=0.2).failure
    assert (failure.kind, failure.message) == ("timeout", "Timed out after 200ms")


def test_a_timeout_of_months_is_no_trouble(rig):
    params = {"how": "time.sleep(0.05)"}
    assert rig.run("untidy", params=params, timeout_seconds=1e8).outcome == "succeeded"


def test_cancels_that_race_with_results_give_one_result_each(rig):
    for _ in range(30):
        attempts = [rig.start("skips") for _ in range(3)]
        for attempt in attempts:
            rig.executor.stop(attempt)
        assert {rig.result(a).outcome for a in attempts} <= {"skipped", "cancelled"}
    assert not rig.repeats


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing(rig, method):
    assert rig.value(rig.run("parallel", params={"method": method})) == [1, 4, 9]


@pytest.mark.parametrize(
    "how", ["os.chdir('/')", "sys.stdout.close()", "sys.stdout = None", "os.fork() and os.wait()"]
)
def test_an_untidy_job_does_not_spoil_the_next(rig, how):
    assert rig.run("untidy", params={"how": how}).outcome == "succeeded"
    result = rig.run("tidy")
    assert rig.value(result) == str(rig.folder)
    assert rig.log(result.attempt) == "still heard\n"


def test_lineage_is_observed_and_strict_mode_records_nothing(rig):
    (rig.folder / "prices.csv").write_text("1")
    [finding] = rig.run("undeclared").observation.findings
    assert (finding.kind, finding.asset) == ("undeclared_read", "prices")
    strict = rig.run("strict")
    assert (strict.failure.kind, strict.outputs) == ("lineage", ())
