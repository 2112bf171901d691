"""The built-in simulator: Ash3d's numerical scheme, for a wind that varies only with height."""

import json

from ash3demu.physics.unit import UnitRun
from ash3demu.simulators.base import (
    Deadline,
    Deposit,
    Identity,
    RunFailed,
    accept,
    require_feasible,
)
from ash3demu.simulators.builtin.solver import solve

__all__ = ["Builtin", "solve"]

# Where nearly all blows past, the map is only the cloud's fringe, which is then followed further.
_FAINT, _FAINTEST = 1e-7, 1e-22  # shares of the ash in a cell


class Builtin:
    # Raise the scheme's number whenever results change, so that studies do not mix them.
    identity = Identity("builtin", "scheme 1")

    def simulate(self, unit: UnitRun, deadline: Deadline) -> Deposit:
        try:
            require_feasible(unit)
            deposit = solve(unit, deadline)
            if deposit.thickness_mm.max() < _FAINT * unit.mm_per_cell:
                deposit = solve(unit, deadline, _FAINTEST)
            return accept(unit, deposit)
        except RunFailed as failure:
            failure.files = {"inputs.json": json.dumps(vars(unit), indent=2, default=str) + "\n"}
            raise
