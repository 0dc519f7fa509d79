"""Calls to a helper process, and each way in which it can end."""

import math
import os
import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from headwater.model.commands import CursorChange, NewUpdate, RecordUpdates
from headwater.processes import pulse
from headwater.processes.channel import CallError, GoneError
from headwater.processes.helper import Helper
from headwater.processes.launch import spawn
from tests.support.executors import alive
from tests.support.waiting import eventually


@pytest.fixture
def helper(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    monkeypatch.setattr(pulse, "BEAT_SECONDS", 0.05)
    with ThreadPoolExecutor(1) as passing:  # a helper outlives the thread that asked for it
        made = passing.submit(Helper, "The echo", partial(spawn, "echo")).result()
    with closing(made):
        yield made


def test_messages_come_back_unchanged_whatever_they_hold(helper):
    dice = random.Random(6)
    leaves = [None, math.inf, 10**30, "\n", "caf\udce9", "null", "\u2028", "x" * 200_000, -0.5]
    commands = [
        RecordUpdates(
            (NewUpdate("a", extra={"k": dice.choices(leaves, k=3)}),),
            CursorChange("w", {dice.choice(leaves[3:7]): dice.choice([None, "\0"])}),
        )
        for _ in range(50)
    ]
    blocked = helper.call("block")
    calls = [helper.call("echo", command, RecordUpdates) for command in commands]
    assert [call.result() for call in calls] == commands
    with pytest.raises(CallError, match=r"^No\.$"):
        helper.call("refuse", "No.").result()
    assert not blocked.done()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda helper, pid: helper.call("exit", 3), "exited with code 3"),
        (lambda helper, pid: os.kill(pid, signal.SIGSTOP), "stopped answering"),
        (lambda helper, pid: helper.close(), "(was killed|exited)"),
    ],
    ids=["exit", "freeze", "close"],
)
def test_an_end_fails_its_calls_with_the_cause_and_leaves_no_process(helper, fault, words):
    pid, started = helper.call("pid").result(), helper.call("start").result()
    blocked = helper.call("block")
    fault(helper, pid)
    helper.ended.result()
    for call in (blocked, helper.call("pid")):
        with pytest.raises(GoneError, match=f"The echo {words}"):
            call.result()
    eventually(lambda: not alive(pid) and not alive(started))


def test_silence_is_counted_in_beats_and_an_answer_forgives_it():
    beating = pulse.Pulse(os.getpid(), 3 * pulse.BEAT_SECONDS)
    assert [beating.beat() for _ in range(3)] == [True] * 3
    beating.heard()
    assert [beating.beat() for _ in range(4)] == [True, True, True, False]
