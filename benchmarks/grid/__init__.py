"""Every feature through each interface: small and large, first call and warm, in both precisions.

Each module's `races` gives its rows, with one peer to a row.
"""

from typing import Any

from benchmarks.race import Peer, Race, Runner


def row(work: str, ours: Runner, peer: str, theirs: Runner, agrees: Any, target: float = 1) -> Race:
    return Race(work, ours, {peer: Peer(lambda: theirs, agrees, target)})
