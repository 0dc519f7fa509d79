"""Run checks in a worker: on what a step has just stored, or on an earlier version."""

import sys
from typing import Any

from msgspec.structs import replace

from headwater.define.context import Reader
from headwater.define.definitions import Definitions
from headwater.define.examining import address, examine
from headwater.define.invoke import Resources
from headwater.define.reports import NONE_GIVEN, Verdicts
from headwater.execute.failures import describe_error, fit_message
from headwater.execute.redaction import environment_secrets, printable, scrub, with_params
from headwater.model.reasons import label
from headwater.model.records import Outcome, Verdict
from headwater.model.work import Assignment, Produced, Result, Trial


class Examiner:
    """It only reports verdicts. What follows from them is for the planner to say."""

    def __init__(self, definitions: Definitions, read: Reader, resources: Resources) -> None:
        self._definitions = definitions
        self._read = read
        self._resources = resources

    def of_stored(self, assignment: Assignment) -> Result:
        outputs = tuple(
            Produced(trial.asset, trial.key, verdicts=self._verdicts(assignment, trial))
            for trial in assignment.trials
        )
        return Result(assignment.attempt, Outcome.SUCCEEDED, outputs)

    def of_outputs(
        self, assignment: Assignment, result: Result, given: Verdicts = NONE_GIVEN
    ) -> Result:
        """`given` are the verdicts of checks that a group's tool has run itself."""
        trials = {(trial.asset, trial.key): trial for trial in assignment.trials}
        outputs = []
        for output in result.outputs:
            asset = self._definitions.topology.assets[output.asset].asset
            trial = trials.get((output.asset, output.key))
            # Nobody could foresee a partition that a task names as it runs. If its checks need
            # more than the value, it goes unchecked from here, and waits for a run of its own.
            if trial is None and not any(c.reads or c.takes_context for c in asset.checks):
                trial = Trial(output.asset, output.key)
            if trial is not None and asset.checks:
                trial = replace(trial, version=output.value or address(asset, output.key))
                output = replace(output, verdicts=self._verdicts(assignment, trial, given))
            outputs.append(output)
        return replace(result, outputs=tuple(outputs))

    def _verdicts(
        self, assignment: Assignment, trial: Trial, given: Verdicts = NONE_GIVEN
    ) -> tuple[Verdict, ...]:
        definitions, verdicts = self._definitions, []
        params = definitions.with_defaults(assignment.params)
        secrets = with_params(environment_secrets(), params)

        def clean(value: Any) -> Any:
            if isinstance(value, dict):
                return {clean(key): clean(each) for key, each in value.items()}
            if isinstance(value, list):
                return [clean(each) for each in value]
            return scrub(printable(value), secrets) if isinstance(value, str) else value

        examined = examine(definitions, assignment, trial, self._read, self._resources, given)
        for verdict, error in examined:
            message = fit_message(clean(verdict.message))
            if error is not None:
                failure = describe_error(error, definitions.files, params)
                message = failure.message
                heading = f"The check {verdict.check} of {label(trial.asset, trial.key)} raised:"
                print(heading, failure.traceback or message, sep="\n", file=sys.stderr)
            verdicts.append(replace(verdict, message=message, extra=clean(verdict.extra)))
        return tuple(verdicts)
