"""Files in a store that has to be listed. Watchers of one prefix share each listing."""

from collections.abc import Mapping

from headwater.model.names import canonical
from headwater.model.watch import Files
from headwater.watch.api import Look, Site, Watcher
from headwater.watch.files.arrivals import Arrivals
from headwater.watch.files.layout import Entry, Layout
from headwater.watch.files.stores import FsspecStore, S3Store
from headwater.watch.sharing import SharedPoll

MIN_RELIST_SECONDS = 1.0  # however many files come to rest, one after another


class ListingWatcher(Watcher):
    every_seconds = 10.0

    def __init__(self, spec: Files, site: Site) -> None:
        in_s3 = canonical(spec.path).startswith("s3://")
        store = S3Store(spec, site) if in_s3 else FsspecStore(spec)
        layout = Layout(store.path, spec)
        self._arrivals = Arrivals(spec, site, layout, store)
        self._max_age_seconds = (spec.every_seconds or self.every_seconds) / 2
        place = store.uri(layout.prefix), layout.exact, repr(sorted(spec.storage_options.items()))
        self._poll: SharedPoll[dict[str, Entry]] = site.shared(
            ("listing", place), lambda: SharedPoll(site.clock)
        )
        self._list = lambda: store.list(layout)

    def look(self, cursor: Mapping[str, str]) -> Look:
        listed_at, files = self._poll.get(self, self._max_age_seconds, self._list)
        look = self._arrivals.examine(files, None, cursor, listed_at)
        if look.again_seconds is not None:
            look.again_seconds = max(look.again_seconds, MIN_RELIST_SECONDS)
        return look
