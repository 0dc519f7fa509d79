"""Run one attempt in this process: load its inputs, call the step and store what it gives."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from headwater.define import asking
from headwater.define.context import stop_handlers
from headwater.define.definitions import Definitions
from headwater.define.invoke import Resources, Returned, invoke
from headwater.define.outputs import FinalError
from headwater.define.reports import Verdicts
from headwater.define.signals import Wait
from headwater.execute.batches import BatchRun
from headwater.execute.checks import Examiner
from headwater.execute.failures import describe_error, fit_message
from headwater.execute.fingerprint import fingerprint
from headwater.execute.lazy import Snapshots
from headwater.execute.messages import Partial
from headwater.execute.neighbours import Neighbours
from headwater.execute.parts import stored_parts
from headwater.execute.redaction import environment_secrets, printable, scrub, with_params
from headwater.execute.store import DamagedValue, Store, StoreError, UnloadableValue, Unstorable
from headwater.lineage import Observer
from headwater.model.errors import HeadwaterError, MissingExtraError
from headwater.model.records import Failure, Outcome, Value
from headwater.model.work import Assignment, Produced, Rest, Result


class _DamagedInput(DamagedValue):
    def __init__(self, name: str, key: str, cause: DamagedValue | MissingExtraError) -> None:
        subject = f"{name} [{key}]" if key else name
        super().__init__(f"The stored value of {subject} is damaged: {cause}.")
        self.slot = name, key
        self.subject = subject
        self.cause = cause
        self.is_intact = isinstance(cause, UnloadableValue | MissingExtraError)


def _across_projects(assignment: Assignment, error: _DamagedInput) -> HeadwaterError | None:
    """Another project's value that is whole is not rebuilt: it would come out the same."""
    if not (error.is_intact and (maker := assignment.makers.get(error.slot[0]))):
        return None
    reason = error.cause.reason if isinstance(error.cause, UnloadableValue) else error.cause
    return HeadwaterError(
        f"Project {assignment.project} cannot load {error.subject}, which project {maker} made "
        f"({reason}). Install what the value needs in the environment of {assignment.project}, "
        f"or have {maker} return a table or plain data."
    )


class Runner:
    """What the attempts of one process share."""

    def __init__(
        self,
        definitions: Definitions,
        store: Store,
        resources: Resources,
        observer: Observer | None,
    ) -> None:
        self._definitions = definitions
        self._store = store
        self._resources = resources
        self._observer = observer
        self._neighbours = Neighbours(observer) if observer else None
        self._examiner = Examiner(definitions, self._read, resources)

    def run(self, assignment: Assignment, tell: Callable[[Partial], None] | None = None) -> Result:
        """Whatever the step raises becomes a failed result, except `KeyboardInterrupt`.

        A batch needs `tell`, which is given its members' results as they are reported.
        """
        if not assignment.unpublished:
            return self._run(assignment, tell)
        with asking.only_reading():
            return self._run(assignment, tell)

    def _run(self, assignment: Assignment, tell: Callable[[Partial], None] | None) -> Result:
        if assignment.deploys and self._neighbours:
            self._neighbours.catch_up(assignment)
        if assignment.members:
            assert tell is not None
            return self._run_batch(assignment, tell)
        if (node := self._definitions.topology.jobs.get(assignment.job)) and node.checks:
            return self._examiner.of_stored(assignment)
        observer = self._observer if assignment.phase == "call" else None
        watching = observer.watch(assignment) if observer else None
        observation = None
        try:
            if watching is None:
                returned = invoke(self._definitions, assignment, self._read, self._resources)
            else:
                whole = False  # a step that stopped early may not have reached all its reads
                try:
                    with watching:
                        returned = invoke(
                            self._definitions,
                            assignment,
                            self._read,
                            self._resources,
                            watching.record,
                        )
                    whole = not (returned.skipped or returned.wait or assignment.since)
                finally:
                    observation = watching.observation(whole)
                if failure := watching.violation(observation):
                    return Result(
                        assignment.attempt, Outcome.FAILED, failure=failure, observation=observation
                    )
            result = self._keep(assignment, returned)
            if self._definitions.checks:
                result = self._examiner.of_outputs(assignment, result)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            result = self.failed(assignment, error)
        return result if observation is None else replace(result, observation=observation)

    def failed(self, assignment: Assignment, error: BaseException) -> Result:
        if isinstance(error, Wait):  # the next call might serve other partitions than the state's
            message = "A batch cannot hw.Wait. Remove batch=, or wait in a job before it."
            return Result(assignment.attempt, Outcome.FAILED, (), None, Failure("error", message))
        params = self._definitions.with_defaults(assignment.params)
        failure = describe_error(error, self._definitions.files, params)
        damaged = None
        if isinstance(error, _DamagedInput) and (told := _across_projects(assignment, error)):
            failure = Failure("error", describe_error(told, ()).message, final=True)
        elif isinstance(error, _DamagedInput) and isinstance(error.cause, MissingExtraError):
            failure = describe_error(error.cause, self._definitions.files, params)
        elif isinstance(error, _DamagedInput):
            failure, damaged = Failure("damaged", failure.message), error.slot
            # A rebuild of what `context.previous` gave would read a previous value in turn: the
            # same one, or an older one that is as likely to name a class that has gone.
            if damaged == (assignment.job, assignment.partition or ""):
                fix = "Put it back, or build once with code that does not read it."
                failure, damaged = Failure("damaged", f"{failure.message} {fix}", final=True), None
            elif error.slot[0] == assignment.job and error.is_intact:
                failure, damaged = replace(failure, final=True), None
        value = None
        if isinstance(error, FinalError):
            with suppress(HeadwaterError):  # the step's own failure matters more
                value = self._store.put(assignment.attempt, error.value)
        return Result(assignment.attempt, Outcome.FAILED, (), value, failure, damaged)

    def _run_batch(self, assignment: Assignment, tell: Callable[[Partial], None]) -> Result:
        def keep(member: Assignment, returned: Returned, verdicts: Verdicts) -> Result:
            result = self._keep(member, returned)
            if self._definitions.checks:
                return self._examiner.of_outputs(member, result, verdicts)
            return result

        # What a group's function touches cannot be put down to any one of its jobs.
        grouped = self._definitions.topology.jobs[assignment.job].job.group
        watching = self._observer.watch(assignment) if self._observer and not grouped else None
        batch = BatchRun(assignment, self._store, keep, self.failed, tell, watching)
        return batch.run(self._definitions, self._read, self._resources)

    def _read(self, value: Value, name: str, key: str) -> object:
        try:
            return self._store.get(value)
        except (DamagedValue, MissingExtraError) as error:
            raise _DamagedInput(name, key, error) from None

    def _keep(self, assignment: Assignment, returned: Returned) -> Result:
        if returned.skipped:
            if reason := returned.skip_reason:
                params = self._definitions.with_defaults(assignment.params)
                secrets = with_params(environment_secrets(), params)
                reason = fit_message(scrub(printable(reason), secrets))
            return Result(assignment.attempt, Outcome.SKIPPED, skip_reason=reason)
        if returned.wait:
            rest = self._rest(assignment, returned.wait)
            return Result(assignment.attempt, Outcome.WAITING, wait=rest)
        stored: dict[int, Value | None] = {}  # a task may give one object to several assets
        snapshots = Snapshots()

        def put(value: object) -> Value | None:
            if id(value) not in stored:
                stored[id(value)] = self._store.put(assignment.attempt, value, snapshots)
            return stored[id(value)]

        if (items := returned.items) is not None:
            parts = stored_parts(items, put)
            return Result(assignment.attempt, Outcome.SUCCEEDED, items=len(items), parts=parts)
        steps = self._definitions.topology.jobs[assignment.job].job.steps
        by_content = any(step.fingerprint and step.name == assignment.step for step in steps)
        # A cascade stops where the value is the same. None says nothing of what was written.
        handed_on = any(step.previous and step.name == assignment.step for step in steps)
        outputs = []
        for output in returned.outputs:
            value = put(output.value)
            version = output.data_version
            if version is None and (by_content or (handed_on and output.value is not None)):
                version = fingerprint(output.value, snapshots)
            outputs.append(Produced(output.asset, output.key, value, version, output.extra))
        value, skips = put(returned.value), returned.skips
        return Result(assignment.attempt, Outcome.SUCCEEDED, tuple(outputs), value, skips=skips)

    def _rest(self, assignment: Assignment, wait: Wait) -> Rest:
        """The state goes to the store and not to the ledger, since it may hold a secret."""
        state = assignment.state
        if not wait.keeps_state:
            try:
                state = self._store.put(assignment.attempt, wait.state)
            except Unstorable as error:
                raise StoreError(
                    f"The state given to hw.Wait cannot be stored ({error.cause}). "
                    "Give it something that pickle can save, such as an id."
                ) from None
        params = self._definitions.with_defaults(assignment.params)
        secrets = with_params(environment_secrets(), params) if wait.reason else []
        reason = fit_message(scrub(printable(wait.reason), secrets)).rstrip(".")
        return Rest(wait.seconds, state, reason, wait.subject, bool(stop_handlers))
