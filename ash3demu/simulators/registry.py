"""The simulators, by name."""

from collections.abc import Callable
from pathlib import Path

from ash3demu.errors import InputError, suggest
from ash3demu.simulators.base import Simulator


def _ash3d(binary: str | Path | None, template: str | None) -> Simulator:
    from ash3demu.simulators.ash3d.simulator import Ash3d

    return Ash3d.find(binary, template)


def _builtin(binary: str | Path | None, template: str | None) -> Simulator:
    from ash3demu.simulators.builtin.simulator import Builtin

    if template is not None:
        raise InputError(
            "The built-in simulator cannot follow a custom template. Use the ash3d simulator, "
            "or design a study without `template`."
        )
    if binary is not None:
        raise InputError(
            "An Ash3d binary was named, but the simulator is builtin. Add --simulator ash3d, "
            "or leave out --ash3d."
        )
    return Builtin()


SIMULATORS: dict[str, Callable[[str | Path | None, str | None], Simulator]] = {
    "ash3d": _ash3d,
    "builtin": _builtin,
}


def get_simulator(
    name: str, *, binary: str | Path | None = None, template: str | None = None
) -> Simulator:
    """The simulator of this name, ready to run, unless it cannot follow the template."""
    if name not in SIMULATORS:
        raise InputError(f"There is no simulator '{name}'. {suggest(name, SIMULATORS)}")
    return SIMULATORS[name](binary, template)
