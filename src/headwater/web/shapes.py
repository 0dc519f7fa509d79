"""What the API takes. Fields may be added here, and never removed or renamed."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from headwater.model.access import Role
from headwater.service.paging import DEFAULT_LIMIT, MAX_LIMIT

Limit = Annotated[int, Meta(ge=1, le=MAX_LIMIT, description="The most items to return.")]
Cursor = Annotated[str, Meta(description="The `next` of the page before.")]
Name = Annotated[str, Meta(description="An asset, a job or an asset's URI.")]
_SELECTION = Meta(description="Terms such as name, +name, name+, a glob or tag:x.")
Terms = Annotated[str | list[str], _SELECTION]
# An empty end is more likely an unset variable than a wish for all of history.
End = Annotated[str, Meta(min_length=1, description="A partition key.")]
AsText = Annotated[bool, Meta(description="Give each cell as it is printed.")]
Moment = Annotated[str, Meta(description='A date or a time, or how long ago, such as "2h".')]
States = Annotated[str, Meta(description="One state, or several with commas between them.")]


class Input(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class Act(Input, kw_only=True):
    reason: Annotated[str, Meta(description="Why, for the audit trail.")] | None = None


class Paged(Input, kw_only=True):
    cursor: Cursor | None = None
    limit: Limit = DEFAULT_LIMIT


class ById(Input):
    id: int


class ByName(Input):
    name: Name


class ActOnId(Act):
    id: int


class CancelBody(ActOnId):
    keep_update: Annotated[
        bool, Meta(description="Only stop the run. If it has ended, do not give up its update.")
    ] = False


class ActOnName(Act):
    name: Name


class LimitedById(ById):
    limit: Limit = 20


class Range(ByName):
    first: str | None = field(default=None, name="from")
    last: str | None = field(default=None, name="to")


class Slot(ByName):
    partition: str | None = None


class ValueChoice(Slot):
    unpickle: bool = False


class Selected(Paged):
    selection: Terms | None = None


class AssetFilter(Selected):
    state: States = ""
    search: str = ""


class NamePage(Paged):
    name: Name


class RowLimit(Slot):
    limit: int = 20
    as_text: AsText = False


class RunRows(LimitedById):
    as_text: AsText = False


class Limited(Input):
    limit: Limit = DEFAULT_LIMIT


class UpdateFilter(Paged):
    asset: Name
    partition: str | None = None


class PartitionFilter(NamePage):
    first: str | None = field(default=None, name="from")
    last: str | None = field(default=None, name="to")


class RunsCounted(Input, kw_only=True):
    job: str | None = None
    partition: str | None = None
    request: int | None = None
    batch: int | None = None
    since: Moment | None = None
    until: Moment | None = None


class RunFilter(RunsCounted, kw_only=True):
    state: States = ""
    cursor: Cursor | None = None
    limit: Limit = DEFAULT_LIMIT


class LogPart(ById):
    attempt: Annotated[int, Meta(description="An attempt's id; else the latest.")] | None = None
    offset: int = 0


class AlertFilter(Paged):
    asset: str | None = None
    kind: str | None = None


class QualityFilter(Paged):
    asset: Name | None = None
    partition: str | None = None


class PastResults(Input):
    asset: Name | None = None
    partition: str | None = None
    limit: Limit = DEFAULT_LIMIT
    check: str | None = None
    before: Annotated[int, Meta(description="The id of a result.")] | None = None


class AuditFilter(Paged):
    """A search looks through a stretch of the trail, so a short page may have a `next`."""

    actor: str | None = None
    action: str | None = None
    about: Name | None = None
    run: int | None = None
    request: int | None = None
    since: Moment | None = None
    until: Moment | None = None


class TokenBody(Act):
    """With `assets` it may only post their updates. `expires` is a duration or a date."""

    name: str
    role: Role | None = None
    project: str | None = None
    assets: list[Name] = []
    expires: str | None = None


class AcceptBody(Slot, kw_only=True):
    """With `made`, the `time` of the version that was looked at, no other is accepted."""

    reason: str
    made: datetime | None = None


class Horizon(Input):
    span: Annotated[str, Meta(description='A duration such as "7d".')] = field(
        default="1d", name="for"
    )
    workers: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class SelectedHorizon(Horizon):
    """With a selection, only the runs of its jobs are listed. The totals are those of all."""

    selection: Terms = []


class UpdateBody(Act):
    """A new version of an asset. A repeated `id` for the same asset counts once."""

    asset: Name
    partition: str | None = None
    extra: dict[str, Any] | None = None
    id: str | int | None = None
    data_version: str | None = None


class UpdatesBody(Act):
    """A new version of several partitions of an asset, stored together."""

    asset: Name
    partitions: list[str]
    extra: dict[str, Any] | None = None
    data_version: str | None = None


class BuildBody(Act):
    """With no selection, everything that is not manual."""

    selection: Terms = []
    partition: str | None = None
    force: bool = False
    params: dict[str, Any] | None = None


class TriggerBody(Act):
    """With `publish` false the run records no update, changes no state and wakes nobody."""

    job: Name
    partition: str | None = None
    params: dict[str, Any] | None = None
    publish: bool = True


class BackfillBody(Act):
    """An inclusive range. An end that is left out is open."""

    selection: Terms
    first: End | None = field(default=None, name="from")
    last: End | None = field(default=None, name="to")
    only: Literal["missing", "stale", "failed"] | None = None
    force: bool = False
    concurrency: int | None = None
    wake: bool = True
    params: dict[str, Any] | None = None


class PreviewBody(BackfillBody):
    """`workers` is for the estimate, which else takes those that there are."""

    workers: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class MarkBody(ActOnName):
    first: End | None = field(default=None, name="from")
    last: End | None = field(default=None, name="to")


class KeyBody(ActOnName):
    key: str


class ReloadBody(Act):
    """With no project, all. `timeout` is how long a load may take, such as "5m"."""

    project: str | None = None
    timeout: str | None = None


class PauseBody(Act):
    """With no selection, everything."""

    selection: Terms = []


class ResumeBody(PauseBody):
    """With `skip_missed`, of the periods that fell due meanwhile only the newest runs."""

    skip_missed: bool = False
    dry_run: bool = False


class CollectBody(Act):
    """`keep` is a duration such as "30d"."""

    keep: str | None = None
    dry_run: bool = False


class DiffBody(Input, kw_only=True):
    definitions: bytes


def terms(selection: str | list[str]) -> list[str]:
    """An empty text stays a term, and is refused: it is more likely a slip than "everything"."""
    return selection if isinstance(selection, list) else [selection]


def words(text: str) -> list[str]:
    return text.lower().replace(",", " ").split()
