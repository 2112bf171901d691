"""The sampler's state in a file, so that an inversion that was killed goes on where it stopped."""

import hashlib
import logging
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ash3demu.analysis.inversion.sampling import State
from ash3demu.analysis.inversion.target import Target
from ash3demu.analysis.population import Population
from ash3demu.formats.files import write_arrays
from ash3demu.formats.observations import Observations
from ash3demu.version import __version__

CHECKPOINT = "unfinished.npz"
_PROBES = 4

log = logging.getLogger(__name__)


def fingerprint(population: Population, used: Observations, target: Target) -> str:
    """The same only for one problem. The source is told by its answers for a few eruptions."""
    library = population.library
    probes = target.coordinates.start(_PROBES, np.random.default_rng(0))
    texts = [__version__, population.config.model_dump_json(), population.source.description]
    texts += [used.quantity, *map(str, library.drawn)]
    texts += [library.weather.key] if library.weather else []
    arrays = [used.km, used.value, used.bound, used.error, target.deposits(probes)]
    arrays += [profile.rows for profile in library.drawn]
    return hashlib.sha256(repr(texts).encode() + b"".join(a.tobytes() for a in arrays)).hexdigest()


class Checkpoint:
    """Keeps the state of one problem in a file or, with no path, nowhere."""

    def __init__(self, path: Path | None, problem: str, seed: int) -> None:
        self._path, self._problem, self._seed = path, problem, seed
        self._made_folder = bool(path and not path.parent.exists())

    def load(self) -> State:
        """The stored state if it is this problem's, and otherwise the state to start from."""
        if not (self._path and self._path.exists()):
            return State(self._seed)
        try:
            with self._path.open("rb") as file:
                stored = {k: v if v.ndim else v.item() for k, v in np.load(file).items()}
        except (BadZipFile, ValueError, EOFError, NotImplementedError, RuntimeError, OSError):
            log.warning("%s is damaged, so this starts afresh.", self._path)
            return State(self._seed)
        if stored.pop("problem", None) != self._problem:
            log.warning("%s was made from other inputs, so this starts afresh.", self._path)
            return State(self._seed)
        log.info("Resuming after %s trial eruptions.", f"{stored['evaluations']:,}")
        return State(**stored)

    def save(self, state: State) -> None:
        """Replace the stored state, whole or not at all."""
        if self._path:
            write_arrays(self._path, {"problem": self._problem, **vars(state)})

    def discard(self) -> None:
        """Remove the file, and a folder that was made only for it."""
        if self._path:
            self._path.unlink(missing_ok=True)
            if self._made_folder:
                with suppress(OSError):  # something else has been put there
                    self._path.parent.rmdir()
