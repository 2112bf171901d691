"""Other distributions to draw from than a study's own."""

import logging
from pathlib import Path
from typing import Any

from ash3demu.config.config import FROM_TEMPLATE, Config, validate_config
from ash3demu.config.library import Library
from ash3demu.config.loading import read_named_files
from ash3demu.core.inputs import AMOUNTS, GRAIN_INPUTS, OF_PULSES, PULSE_FACTORS, START, WIND_INPUTS
from ash3demu.errors import InputError, suggest

_DRAWN = ("inputs", "winds", "weather", "pulses", "follow_h", "grains", "source", "seed", START)
_INSTEAD_OF = {
    "winds": WIND_INPUTS,
    "weather": WIND_INPUTS,
    "grains": GRAIN_INPUTS,
    "pulses": OF_PULSES,
}

log = logging.getLogger(__name__)


def overridden(config: Config, library: Library, tree: Any, path: Path) -> tuple[Config, Library]:
    """A config and its winds, changed by the keys in `tree`. What that leaves out stays."""
    if not isinstance(tree, dict):
        raise InputError(f"{path} must have the keys of a config, such as `inputs`.")
    if only := next((key for key in ("classes", "seasons") if key in tree), None):
        raise InputError(f"{path}: only `hazard` takes `{only}`, at the top of its file.")
    given: dict[str, Any] = {key: value for key, value in tree.items() if key in _DRAWN}
    known = [*_DRAWN, *Config.model_fields]
    # A whole config will do, and so will the bare contents of `inputs`.
    bare = {key: value for key, value in tree.items() if key not in known}
    inputs = given.get("inputs", {})
    if not isinstance(inputs, dict):
        raise InputError(f"{path}: `inputs` must name each input.")
    if bare and inputs:
        key = next(iter(bare))
        raise InputError(f"{path}: unknown key '{key}'. {suggest(key, known)}")
    inputs = given["inputs"] = inputs | bare
    if config.own_setup and (key := next((key for key in FROM_TEMPLATE if key in given), None)):
        raise InputError(f"{path}: the study's own control file says `{key}`, so leave it out.")
    read_named_files(given, path)
    whole = config.model_dump()
    if fixed := [key for key in tree if key in Config.model_fields and key not in _DRAWN]:
        log.warning(
            "%s: not using %s, which only a new study would follow.", path, ", ".join(fixed)
        )
    dropped = list(AMOUNTS) if any(name in inputs for name in AMOUNTS) else []
    if str(given.get("source", "suzuki")).lower() != "suzuki":
        dropped.append("suzuki_a")
    for section, names in _INSTEAD_OF.items():
        if section in given:
            dropped += names
        if any(name in inputs for name in names):
            whole[section] = None
    for section, other in (("winds", "weather"), ("weather", "winds")):
        if section in given:
            whole[other] = None
    if not (given.get("pulses") or whole["pulses"]):
        dropped += PULSE_FACTORS
    if not any(given.get(section) or whole[section] for section in ("winds", "weather")):
        whole[START] = None
    kept = {name: span for name, span in whole["inputs"].items() if name not in dropped}
    new_files = False
    for section in ("winds", "weather"):
        if isinstance(record := given.get(section), dict):
            new_files |= "files" in record
            if "files" not in record and whole[section]:
                given[section] = whole[section] | record
    changed = validate_config(whole | given | {"inputs": kept | inputs}, str(path))
    if not new_files:
        return changed, library.redrawn(config, changed)
    library = Library.of(changed)
    return library.covering(changed), library
