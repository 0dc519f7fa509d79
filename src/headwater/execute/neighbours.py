"""A worker's knowledge of other projects' assets, by which lineage recognises them."""

import contextlib
import os
import time

from msgspec.structs import replace

from headwater.define import asking
from headwater.lineage import Observer
from headwater.model.errors import HeadwaterError
from headwater.model.graph import Asset
from headwater.model.names import is_uri
from headwater.model.questions import AllAssets, Answer
from headwater.model.work import Assignment

# Asking costs in proportion to the workspace, so a large one is asked about less often.
_REST_SECONDS_AN_ASSET = 0.002


class Neighbours:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._deploys = 0
        self._known = Answer()
        self._rest_until = 0.0

    def catch_up(self, assignment: Assignment) -> None:
        if assignment.deploys == self._deploys or time.monotonic() < self._rest_until:
            return
        with contextlib.suppress(HeadwaterError):  # the attempt is being stopped
            answer, self._deploys = asking.ask(AllAssets()), assignment.deploys
            size = len(answer.assets) + len(answer.keys)
            self._rest_until = time.monotonic() + size * _REST_SECONDS_AN_ASSET
            if answer != self._known:
                self._known = answer
                self._observer.recognise(
                    lambda: [*map(_placed, answer.assets), *map(Asset, answer.keys)]
                )


def _placed(asset: Asset) -> Asset:
    """A relative path starts from its own project's folder, and means nothing here."""
    uri = asset.uri if asset.uri and (is_uri(asset.uri) or os.path.isabs(asset.uri)) else None
    watches = tuple(
        watch
        for watch in asset.watches
        if watch.kind.lower() not in ("files", "delta")
        or is_uri(watch.place)
        or os.path.isabs(watch.place)
    )
    return replace(asset, uri=uri, watches=watches)
