"""A watcher's cursor follows its asset's name, and goes with it."""

import headwater as hw
from headwater.define.loading import collect
from headwater.ledger import Holder, Ledger
from headwater.model.commands import CursorChange, Forget, NewUpdate, RecordUpdates
from headwater.model.watch import watcher_ids
from headwater.simulate.world import World


def watched(*assets):
    graph = collect(assets).graph
    return graph, [watcher_ids(asset)[0] for asset in graph.assets]


def test_a_cursor_is_renamed_and_forgotten_with_its_asset_and_no_other():
    watch = hw.watch.Files("/drop/new")
    other = hw.Asset("other", watch=watch)
    graph, ids = watched(hw.Asset("old", watch=watch), other)
    with Ledger.throwaway() as ledger:
        world = World(ledger.lock(Holder.here("test")), graph, 0.0, 1, None)
        for name, id in zip(("old", "other"), ids, strict=True):
            world.apply(RecordUpdates((NewUpdate(name),), CursorChange(id, {"at": name})))
        graph, (new, kept) = watched(hw.Asset("new", watch=watch, renamed_from="old"), other)
        world.load(graph)
        assert [ledger.cursor(id) for id in (ids[0], new)] == [{}, {"at": "old"}]
        world.load(watched(other)[0])
        assert world.apply(Forget("new")).error is None
        assert [ledger.cursor(id) for id in (new, kept)] == [{}, {"at": "other"}]
