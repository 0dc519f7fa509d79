"""The facts about checks, indexed for the questions that the planner asks of them."""

from collections.abc import Mapping
from copy import copy

from headwater.model.facts import Checked, Review, Unchecked
from headwater.model.records import Update
from headwater.model.topology import AssetNode

_Of = tuple[str, str]  # an asset's name and scheme


class Listing:
    """Some reviews, by asset and key. They are replaced, and never changed in place."""

    def __init__(self) -> None:
        self.by_asset: dict[_Of, dict[str, Review]] = {}  # with no empty entry
        self.edition = 0  # grows when one comes or goes

    def of(self, asset: AssetNode) -> Mapping[str, Review]:
        return self.by_asset.get((asset.name, asset.scheme), {})

    def put(self, review: Review, listed: bool) -> None:
        reviews = self.by_asset.setdefault(at := (review.asset, review.scheme), {})
        self.edition += listed != (review.key in reviews)
        if listed:
            reviews[review.key] = review
        else:
            reviews.pop(review.key, None)
        if not reviews:
            del self.by_asset[at]

    def copy(self) -> "Listing":
        twin = copy(self)
        twin.by_asset = {at: dict(reviews) for at, reviews in self.by_asset.items()}
        return twin


class Reviews:
    def __init__(self) -> None:
        self.checked: dict[_Of, Checked] = {}
        self.all, self.blocking, self.awaited = Listing(), Listing(), Listing()
        self.withholding = Listing()
        self.receipts: set[tuple[str, str]] = set()  # of the unchecked updates
        self._unchecked: dict[tuple[str, ...], dict[int, Update]] = {}

    def unchecked(self, review: Review) -> list[Update]:
        """The updates of a partition that wait for their checks, oldest first."""
        waiting = self._unchecked.get(review.subject, {})
        return [waiting[id] for id in sorted(waiting)]

    def has_work(self, review: Review) -> bool:
        return bool(review.due) or self.has_unchecked(review)

    def has_unchecked(self, review: Review) -> bool:
        return review.subject in self._unchecked

    def any_unchecked(self) -> bool:
        return bool(self._unchecked)

    def index(self, fact: Checked | Review | Unchecked, *, kept: bool) -> None:
        if isinstance(fact, Review):
            self.all.put(fact, kept)
            self.blocking.put(fact, kept and fact.blocks)
            self.awaited.put(fact, kept and fact.awaited)
            self.withholding.put(fact, kept and fact.withholds)
        elif isinstance(fact, Unchecked):
            self._index_update(fact.update, kept)
        else:
            self.checked[fact.asset, fact.scheme] = fact

    def copy(self) -> "Reviews":
        twin = copy(self)
        twin.checked, twin.receipts = dict(self.checked), set(self.receipts)
        twin.all, twin.blocking = self.all.copy(), self.blocking.copy()
        twin.awaited, twin.withholding = self.awaited.copy(), self.withholding.copy()
        twin._unchecked = {at: dict(updates) for at, updates in self._unchecked.items()}
        return twin

    def _index_update(self, update: Update, kept: bool) -> None:
        waiting = self._unchecked.setdefault(at := (update.asset, update.scheme, update.key), {})
        if kept:
            waiting[update.id] = update
        else:
            del waiting[update.id]
        if not waiting:
            del self._unchecked[at]
        if update.receipt is not None:
            (self.receipts.add if kept else self.receipts.discard)((update.asset, update.receipt))
