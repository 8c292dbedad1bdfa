"""Which earlier work still holds: fingerprints of everything that a model's numbers depend on."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

from .._version import __version__
from ..errors import InputError
from ..metrics.comparisons import Findings, Pairing
from ..options import Options
from ..results.resume import Journal
from ..results.store import FORMAT_VERSION
from ..sources.dataset import Dataset
from ..sources.workspace import Workspace
from .thresholds import CarriedThresholds


def _digest(*facts: object) -> str | None:
    """None if any fact is unknown, as for data in memory: such work is never reused."""
    if None in facts:
        return None
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


class Ledger:
    """The journal of a results folder, by model name."""

    def __init__(
        self,
        folder: Path,
        workspace: Workspace,
        dataset: Dataset,
        options: Options,
        carried: CarriedThresholds | None,
    ) -> None:
        self._journal = Journal(folder, options.fresh)
        # These two shape the stored rows only in the ways named.
        shape = options.by and options.rank_by, options.baseline == "best"
        settings = options.describing_results()
        if options.models is None and not options.model_column:
            del settings["scores"]  # In a wide table, a model's name is its column.
        shared = _digest(
            FORMAT_VERSION, __version__, dataset.source.identity(workspace), settings, shape
        )
        self._fingerprints: dict[str, str | None] = {}
        for model in dataset.models:
            try:
                thresholds = [carried.rules, carried.of(model.name)] if carried else []
                own_files = model.source().identity(workspace) if model.source else []
                self._fingerprints[model.name] = _digest(shared, model.name, own_files, thresholds)
            except InputError:  # Opening the model will report it.
                self._fingerprints[model.name] = None

    def _pair(self, name: str, baseline: str) -> str | None:
        return _digest(self._fingerprints[name], self._fingerprints[baseline])

    def finished(self) -> dict[str, Findings]:
        found = {name: self._journal.tables(key) for name, key in self._fingerprints.items()}
        return {name: Findings(name, tables) for name, tables in found.items() if tables}

    def pairing(self, name: str, baseline: str) -> Pairing | None:
        return self._journal.pairing(self._pair(name, baseline))

    def record(self, findings: Iterable[Findings], baseline: str | None) -> None:
        """Failures are not kept, since their cause may pass."""
        models, pairings = {}, {}
        for found in findings:
            if found.tables and (key := self._fingerprints[found.name]):
                models[key] = found
            if found.pairing and baseline is not None and (key := self._pair(found.name, baseline)):
                pairings[key] = found.pairing
        self._journal.add(models, pairings)

    def tidy(self) -> None:
        self._journal.drop_unused()
