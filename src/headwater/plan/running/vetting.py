"""What a run's life asks of checks. `checking/checkers` answers, and is itself built on runs."""

from collections.abc import Callable, Iterable
from typing import Protocol

from headwater.model.commands import Reply
from headwater.model.reasons import Reason
from headwater.model.records import Failure, Run
from headwater.model.topology import AssetNode, JobNode
from headwater.model.work import Produced
from headwater.plan.wants.demand import Order


class Vetting(Protocol):
    def against_start(self, node: JobNode, run: Run) -> Reason | None: ...

    def refusal(self, node: JobNode, outputs: Iterable[Produced]) -> Failure | None: ...

    def reported(self, asset: AssetNode, run: Run, outputs: Iterable[Produced]) -> None: ...

    def prevented(self, run: Run, outputs: Iterable[Produced]) -> None: ...

    def ended(self, node: JobNode, run: Run) -> None: ...

    def retry(self, asset: AssetNode, run: Run, order: Callable[[], Order]) -> Reply: ...
