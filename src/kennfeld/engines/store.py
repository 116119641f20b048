"""Finished runs on disk, so that a plan can be resumed."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kennfeld.core.dataset import Channel
from kennfeld.core.files import require_unchanged, write_atomically


@dataclass(frozen=True)
class Store:
    """One JSON file a run, named by the hash of the simulator and the point.

    Attributes:
        folder: None keeps nothing.
        simulator: Changes whenever the simulator could give other results.
        sources: The `stamps` of the files behind that. A run is kept only while they hold.
    """

    folder: Path | None
    simulator: str
    sources: dict[str, list[int]] = field(default_factory=dict)

    def find(self, point: Mapping[Channel, float], repeat: int) -> dict[str, float] | None:
        """The responses of the `repeat`-th run at this point. A damaged file counts as none."""
        if self.folder is None:
            return None
        try:
            responses = json.loads((self.folder / self._name(point, repeat)).read_bytes())["responses"]
            return {header: float(value) for header, value in responses.items()}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def keep(self, point: Mapping[Channel, float], repeat: int, responses: Mapping[str, float]) -> None:
        """Write one finished run."""
        require_unchanged(self.sources)
        if self.folder is not None:
            record = {"simulated": True, "point": _by_header(point), "responses": responses}
            write_atomically(self.folder / self._name(point, repeat), json.dumps(record, indent=1).encode())

    def _name(self, point: Mapping[Channel, float], repeat: int) -> str:
        key = json.dumps([self.simulator, _by_header(point), repeat], sort_keys=True)
        return hashlib.sha256(key.encode()).hexdigest()[:32] + ".json"


def _by_header(point: Mapping[Channel, float]) -> dict[str, float]:
    return {channel.header: value for channel, value in point.items()}
