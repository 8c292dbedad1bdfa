"""Gates and stored runs: finding the results that `previous` means, and keeping a verdict."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ...errors import InputError, RunError
from .. import history, store
from ..history import Place
from ..result import Result, as_result, load, place_of
from .gate import Gate
from .verdict import Verdict


def earlier_result(gate: Gate, own: Place | None) -> Result | None:
    """`own` is where the judged run is stored; or with an empty token, where it will be."""
    if not gate.against_last:
        return None if gate.against is None else as_result(gate.against)
    if own is None:
        raise InputError("`against_last` needs a folder with the earlier runs: give `out`.")
    if not gate.relative:
        return None
    if not own.token and store.lacks_a_history(own.folder):
        return load(own.folder)  # It was stored without a history, and so without a gate.
    run = history.last_passed([each for each in own.runs_so_far() if each.token != own.token])
    return load(own.folder, run=run.number) if run else None


@contextmanager
def keep_verdict(gate: Gate, result: Result, wanted: bool) -> Iterator[Callable[[Verdict], None]]:
    """Gives a function that stores a verdict with its run. A gate that cannot be judged is
    stored as failed, or the run would be tomorrow's bar."""
    place = place_of(result)

    def keep(verdict: Verdict) -> None:
        if not (wanted and place):
            return
        if store.lacks_a_history(place.folder):
            with store.locked(place.folder):
                store.start_history(place.folder)
        if run := place.run():
            run.add_verdict(verdict)

    try:
        yield keep
    except InputError as error:
        with suppress(RunError):  # The folder may be read-only, and the first error says more.
            keep(gate.unjudged(str(error)))
        raise
