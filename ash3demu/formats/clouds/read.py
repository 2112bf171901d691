"""Reads airborne ash from any of its formats, which the file's first bytes tell apart."""

from dataclasses import replace
from pathlib import Path

from ash3demu.errors import InputError
from ash3demu.formats.clouds.airborne import MAX_SIZES, MAX_TIMES, AirborneAsh, Parcels
from ash3demu.formats.clouds.ash3d import read_ash3d_cloud
from ash3demu.formats.clouds.pardump import is_pardump, read_pardump
from ash3demu.formats.clouds.table import read_particle_table
from ash3demu.formats.files import first_bytes
from ash3demu.formats.netcdf import is_netcdf


def read_cloud(path: Path, mass_factor: float = 1.0) -> AirborneAsh:
    """Open a file of airborne ash. `mass_factor` is the kg in one unit of its mass."""
    if not 1e-30 <= mass_factor <= 1e30:
        raise InputError(f"The mass factor must be from 1e-30 to 1e30, not {mass_factor:g}.")
    if is_netcdf(path):
        found = read_ash3d_cloud(path)
    else:
        found = (read_pardump if is_pardump(first_bytes(path)) else read_particle_table)(path)
    if found.moments > MAX_TIMES or len(found.sizes) > MAX_SIZES:
        raise InputError(
            f"{path} has {found.moments:,} time(s) and {len(found.sizes):,} size(s), and the "
            f"limits are {MAX_TIMES:,} and {MAX_SIZES}. Group the particles into fewer."
        )

    def read(time: int, size: int) -> Parcels:
        points = found.read(time, size)
        return points._replace(mass_kg=points.mass_kg * mass_factor)

    return replace(found, read=read)
