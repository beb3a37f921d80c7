"""Really import torch and the other runtimes, in child processes."""

from __future__ import annotations

from typing import Callable, Sequence

from envdoctor.knowledge import matrix
from envdoctor.model.fact import known
from envdoctor.model.snapshot import Snapshot
from envdoctor.probes.python.interpreter import Interpreter

_DEEP_PATIENCE = 6  # A cold import of torch, or compiling PTX, takes far longer than a probe.


def only_import_can_tell(snapshot: Snapshot, examined: Interpreter) -> bool:
    """Whether there is a torch whose files cannot show that it loads, as on Windows and macOS."""
    return snapshot.torch.known and examined.program is None


def with_trials(
    snapshot: Snapshot,
    examined: Interpreter,
    timeout: float,
    progress: Callable[[str], None] | None,
    tries: Sequence[str],
) -> Snapshot:
    """Add the results of importing torch and, with `progress`, of running each runtime."""
    from envdoctor.probes.pytorch import deep

    patience = _DEEP_PATIENCE * timeout
    trials = deep.run(snapshot, examined, patience, progress, tries)
    if progress and snapshot.runtimes and not trials.failed:
        from envdoctor.probes.runtimes import devices

        asked = devices.run(snapshot, matrix.load().runtimes, examined.path, patience, progress)
        trials = known((*(trials.get() or ()), *asked), "--deep")
    return snapshot._replace(trials=trials)
