"""Checks that Ash3d used the parameters of a control file. It skips bad ones without failing."""

import math
import re
from collections.abc import Iterator, Mapping
from numbers import Real

from ash3demu.formats.fortran import fortran_number
from ash3demu.simulators.base import RunFailed

_BLOCK = "RESETPARAMS"
# Ash3d's own, in lower case. Anywhere but in that block they have no effect.
_KNOWN = {
    *("magmadensity", "depositdensity", "grav", "rad_earth", "lam_gs_thresh", "zpadding"),
    *("cfl", "dt_min", "dt_max", "imp_fac", "imp_dt_fac", "stopvalue_fracashdep"),
    *("airborne_thresh", "depo_thresh", "deprate_thresh", "thickness_thresh", "dbz_thresh"),
    *("cloudcon_thresh", "cloudcon_grid_thresh", "cloudload_thresh"),
    *("velmod_umb", "lambda_umb", "n_bv_umb", "k_entrainment_umb", "suzk_umb"),
    *("usemoisturevars", "usevz_rhog", "usewindvars", "useoutprodvars", "userestartvars"),
}
# The log reports these as reset, and a later line of the control file then overrules them.
_OVERRULED_BY = {
    "StopValue_FracAshDep": "line 4 of block 3",
    "useRestartVars": "line 15 of block 4",
}
_HEADING = re.compile(r"\s*OPTMOD\W*(\w*)", re.IGNORECASE)
_SETTING = re.compile(r"\s*(\w+)(\s*=\s*|[\s:]+(?=[-+.\d]))([^\s,#!]*)")
_LOGGED = re.compile(r"Resetting (\w+) (?:from\s+\S+\s+)?to\s+(\S+)")
_SWITCHES = {"T": 1.0, "F": 0.0}


def parameters_used(
    attributes: Mapping[str, object], log: str, *, has_concentrations: bool
) -> dict[str, float]:
    """The values that a run had: from its netCDF, and from its log where that has none."""
    logged = {name: _value(text) for name, text in _LOGGED.findall(log)}
    echoed = {name: float(value) for name, value in attributes.items() if isinstance(value, Real)}
    stops_early = str(attributes.get("b3l4", "")).strip().startswith("yes")
    overruled = {
        "StopValue_FracAshDep": 0.99 if stops_early else 100.0,
        "useRestartVars": float(has_concentrations),
    }
    return logged | echoed | overruled


def parameters_set(control: str) -> Iterator[tuple[str, str]]:
    """The names and values that a control file means to set, whether or not Ash3d reads them."""
    in_block = False
    for line in control.splitlines():
        if heading := _HEADING.match(line):
            in_block = heading[1].upper() == _BLOCK
        elif line.lstrip().startswith("*"):
            in_block = False
        elif setting := _SETTING.match(line):
            name, between, value = setting.groups()
            misplaced = name.lower() in _KNOWN and "=" in between
            is_label = name.startswith("cdf_")  # text for the netCDF's header
            if (in_block or misplaced) and not is_label:
                yield name, value


def require_used(name: str, asked: str, used: Mapping[str, float]) -> None:
    """Fail the run unless the parameter had the value asked for."""
    if name not in used:
        why = f"it is misspelt, or not among the unbroken lines under OPTMOD={_BLOCK}"
    elif math.isclose(used[name], _value(asked), rel_tol=1e-6):
        return
    elif name in _OVERRULED_BY:
        why = f"{_OVERRULED_BY[name]} overrules it, so leave it out"
    else:
        why = f"{asked} against {used[name]:g}"
    raise RunFailed(f"Ash3d did not use the parameter {name}: {why}")


def _value(text: str) -> float:
    try:
        return fortran_number(text)
    except ValueError:
        return _SWITCHES.get(text, math.nan)
