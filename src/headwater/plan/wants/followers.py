"""What a backfill's runs will wake downstream.

Each such slot is a *follower*. It gets a want of the backfill's from the start, which waits for
all of the backfill's slots that feed it, and then runs only if one of them has woken it. So the
count is known beforehand, and a window or a roll-up runs once.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from headwater.model.topology import Arrow, JobNode, Mode, reach
from headwater.plan.changes.waking import runs_when_woken
from headwater.plan.memory.state import Ref
from headwater.plan.rules.adjacency import Standing
from headwater.plan.rules.frozen import is_frozen
from headwater.plan.rules.relations import Relations

_Keys = dict[JobNode, dict[str, None]]


class Following(NamedTuple):
    #: Upstream first. The slot with no key of a `per_update` job stands for its updates to come.
    refs: list[Ref]
    feeders: dict[Ref, list[Ref]]  # what each slot, follower or not, is to wait for
    runs: Counter[JobNode]  # the most that the followers will make


class Followers:
    def __init__(self, relations: Relations) -> None:
        self._relations = relations
        self._state = relations.state

    def of(self, built: Iterable[Ref], within: str = "") -> Following:
        """With `within`, those of other projects are left out. They wake by themselves."""
        keys: _Keys = {}
        for node, key in built:
            keys.setdefault(node, {})[key] = None
        found = Following([], {}, Counter())
        for node in sorted(reach(keys, upstream=False), key=lambda n: (n.level, n.name)):
            if node not in keys and node.mode in (Mode.CRON, Mode.MANUAL):
                continue
            if within and node.job.project != within:
                continue
            own, fed = keys.get(node, {}), self._fed(node, keys)
            if not node.has_slots:
                feeders = fed.get("", [])
                found.runs[node] = sum(1 if n.has_slots else found.runs[n] for n, _ in feeders)
                fed = {"": feeders + [(node, key) for key in own if key]} if own or fed else {}
            self._relations.fetch_around([(node, key) for key in fed if key not in own])
            for key, feeders in fed.items():
                if key not in own:
                    if not self._may_wake((node, key), keys):
                        continue
                    keys.setdefault(node, {})[key] = None
                    found.refs.append((node, key))
                    found.runs[node] += node.has_slots
                found.feeders[node, key] = feeders
            if node.job.cascades and node.mode is not Mode.MANUAL:
                self._cascade(node, keys.get(node, {}), found)
        return found

    def _cascade(self, node: JobNode, keys: dict[str, None], found: Following) -> None:
        """Add the built periods that a change to the given ones may come to by `Previous()`."""
        state = self._state
        for key in list(keys):
            earlier = node, key
            for ref in self._relations.cascades.after(earlier):
                if ref[1] in keys:
                    found.feeders.setdefault(ref, []).append(earlier)
                    break
                if not state.slot(*ref).complete or is_frozen(state, *ref):
                    continue
                found.feeders[ref] = [earlier]
                keys[ref[1]] = None
                found.refs.append(earlier := ref)
                found.runs[node] += 1

    def _fed(self, node: JobNode, keys: _Keys) -> dict[str, list[Ref]]:
        """The slots of a job that the given ones write to, each with those that do."""
        fed: dict[str, list[Ref]] = {}
        for arrow in node.inputs:
            scheme = arrow.asset.scheme
            if not (node.has_slots or arrow.in_condition or node.job.condition is None):
                continue
            for writer in arrow.asset.writers:
                # Which partitions a job of another scheme writes is known only when it has run.
                for key in keys.get(writer, ()) if scheme in ("", writer.scheme) else ():
                    feeder = writer, key
                    for reader in self._relations.readers(arrow, key if scheme else ""):
                        fed.setdefault(reader, []).append(feeder)
        return fed

    def _may_wake(self, ref: Ref, keys: _Keys) -> bool:
        (node, key), slot = ref, self._state.slot(*ref)
        if not (self._relations.is_due(node, key) and runs_when_woken(node, slot)):
            return False
        if is_frozen(self._state, node, key):
            return False
        if not self._relations.is_history(node, slot):
            return True
        return all(self._will_be_whole(arrow, key, keys) for arrow in node.inputs)

    def _will_be_whole(self, arrow: Arrow, key: str, keys: _Keys) -> bool:
        asset = arrow.asset
        coming = [keys[writer] for writer in asset.writers if writer in keys]
        return not asset.scheme or all(
            any(parent in each for each in coming)
            or self._relations.standing(asset, parent) is not Standing.MISSING
            for parent in self._relations.required(arrow, key) or ()
        )
