"""A retry resumes or says that it starts over, and a finished run stays as it was."""

from itertools import pairwise

import pytest

import headwater as hw


def chain(*names, **options):
    with hw.DAG("etl", schedule="manual", **options) as dag:
        steps = [hw.task(name=name)(lambda: None)() for name in names or "abc"]
        for one, following in pairwise(steps):
            one >> following
    return dag


def run(bench, failing, retry=None):
    """Return the new run, and the steps that it attempted."""
    bench.failing = set(failing)
    requests = bench.service.requests
    request = requests.retry(retry) if retry else requests.trigger("etl")
    bench.advance(60)
    [made] = bench.service.runs.page(request=request.id).items
    shown = bench.service.runs.show(made.id)
    return shown, "".join(step.name for step in shown.steps if step.attempts)


def test_each_retry_goes_on_from_the_last_and_is_linked(bench):
    bench = bench(chain())
    assert run(bench, "b")[1] == "ab"
    assert run(bench, "c", retry=1)[1] == "bc"
    assert run(bench, "c", retry=1)[1] == "c"
    assert bench.service.runs.show(2).starts_over is None
    last, steps = run(bench, "", retry=2)
    assert (last.state, steps) == ("succeeded", "c")
    assert [bench.service.runs.show(id).retries for id in (1, 2, 3)] == [[2, 3], [4], []]


@pytest.mark.parametrize(
    ("between", "words", "steps"),
    [
        (lambda bench: run(bench, ""), "run 2 has come after it", "abc"),
        (lambda bench: run(bench, "a"), "run 2 has come after it", "abc"),
        (lambda bench: run(bench, "", retry=1), "run 2 has come after it", "abc"),
        (lambda bench: bench.reload([chain(code_version="2")]), "code_version has changed", "abc"),
        (lambda bench: bench.reload([chain(*"zabc")]), "the steps have changed", "zabc"),
    ],
)
def test_a_retry_that_cannot_resume_says_so_first(bench, between, words, steps):
    bench = bench(chain())
    run(bench, "b")
    assert bench.service.runs.show(1).starts_over is None
    between(bench)
    bench.advance(1)
    assert words in bench.service.runs.show(1).starts_over
    retry, attempted = run(bench, "", retry=1)
    assert attempted == steps
    assert words in retry.cause.text


@pytest.mark.parametrize("names", ["abcd", "axc", "cba", "a"])
@pytest.mark.parametrize("failing", ["", "a", "b"])
def test_a_finished_run_keeps_its_steps(bench, names, failing):
    bench = bench(chain())
    before = run(bench, failing)[0].steps
    assert [(step.name, step.after) for step in before] == [("a", []), ("b", ["a"]), ("c", ["b"])]
    bench.reload([chain(*names)])
    bench.advance(1)
    assert bench.service.runs.show(1).steps == before
