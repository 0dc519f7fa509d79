"""Assets that are still read, and whose writer has left the definitions.

Nothing will update such an asset, so its readers would otherwise look fresh for ever.
"""

import shlex

from headwater.model.facts import ORPHAN_TOPIC, Notice
from headwater.model.topology import AssetNode, Topology
from headwater.model.wording import some
from headwater.plan.memory.state import State

_READERS_NAMED = 5


def note_orphans(topology: Topology, state: State) -> None:
    """Give each a notice, which is what the rules go by, and withdraw those that are over."""
    found = {}
    for asset in topology.assets.values():
        arrivals = state.arrivals(asset)
        if not arrivals.count:
            continue
        if asset.writers:
            if arrivals.declared != asset.asset.declared:
                arrivals.declared = asset.asset.declared
                state.save(arrivals)
        elif (asset.readers or asset.latest) and not _is_accounted_for(state, asset):
            writer = _last_writer(state, asset)
            if writer:
                found[ORPHAN_TOPIC + asset.name] = _message(asset, writer)
    for topic, notice in list(state.notices.items()):
        if topic.startswith(ORPHAN_TOPIC) and topic not in found:
            state.drop(notice)
    for topic, message in found.items():
        if (shown := state.notices.get(topic)) is None or shown.message != message:
            state.save(Notice(topic, message, shown.time if shown else state.now))


def orphan_warnings(topology: Topology, state: State) -> dict[str, tuple[str, str]]:
    """For `check`: a location and a message, by asset."""
    return {
        asset.name: ((asset.readers or asset.latest)[0].reader.job.location, notice.message)
        for topic, notice in state.notices.items()
        if topic.startswith(ORPHAN_TOPIC)
        for asset in [topology.assets[topic.removeprefix(ORPHAN_TOPIC)]]
    }


def _is_accounted_for(state: State, asset: AssetNode) -> bool:
    """A bare `hw.Asset` says that it is external only if it came when the writer went, or later."""
    declared = asset.asset
    newly = declared.declared and not state.arrivals(asset).declared
    return bool(declared.watches or declared.present or declared.due_by or newly)


def _last_writer(state: State, asset: AssetNode) -> str:
    arrivals = state.arrivals(asset)
    if arrivals.writer is not None:
        return arrivals.writer
    # A ledger from before writers were recorded.
    newest = state.updates_after(asset, arrivals.newest - 1) if arrivals.newest else []
    if not newest or newest[-1].run is None:
        return ""
    run = state.run(newest[-1].run)
    return run.job if run else asset.name


def _message(asset: AssetNode, writer: str) -> str:
    names = list(dict.fromkeys(arrow.reader.name for arrow in (*asset.readers, *asset.latest)))
    return (
        f"{asset.name} has lost its writer ({writer}), and is still read by "
        f"{some(names, _READERS_NAMED)}. Read its new name, or give it a writer. If it "
        "is external from here on, watch it, record an update with "
        f"`headwater assets update {shlex.quote(asset.name)}`, or declare "
        f"hw.Asset({asset.name!r}, present=True)."
    )
