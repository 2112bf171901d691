"""Dimensionless numbers that say where in its plume a cell is, and the prior's shape there."""

import numpy as np

from ash3demu.arrays import Floats, compiled
from ash3demu.emulators.physics.steady.limiter import limited
from ash3demu.emulators.physics.steady.plume import Plume
from ash3demu.emulators.physics.steady.series import Box

FLOOR = 1e-8  # of the ash, in one cell: about the series' own error
OF_CELL = 30


@compiled
def envelope(prior: Floats) -> Floats:
    """The size of the deposit around each cell. Unlike the prior, it never passes through zero."""
    out = np.full(prior.shape, FLOOR)
    for j in range(1, prior.shape[0] - 1):
        for i in range(1, prior.shape[1] - 1):
            near = 0.0
            for b in range(-1, 2):
                for a in range(-1, 2):
                    near += abs(prior[j + b, i + a]) * (2 - abs(a)) * (2 - abs(b))
            out[j, i] += near / 32 + max(prior[j, i], 0.0) / 2
    return out


@compiled
def _between(field: Floats, x: float, y: float) -> float:
    i, j = min(int(x), field.shape[1] - 2), min(int(y), field.shape[0] - 2)
    x, y = x - i, y - j
    lower = field[j, i] + x * (field[j, i + 1] - field[j, i])
    return float(
        lower + y * (field[j + 1, i] + x * (field[j + 1, i + 1] - field[j + 1, i]) - lower)
    )


@compiled
def place_cell(
    plume: Plume, prior: Floats, size: Floats, box: Box, x: int, y: int, wall: float, out: Floats
) -> None:
    """For the cell (x, y), which is `wall` cells from the map's edge. Both fields cover the box."""
    i, j = x - box.west, y - box.south
    e, n, here, scale = plume.east, plume.north, prior[j, i], size[j, i]
    along, across = x * e + y * n, y * e - x * n
    ahead, behind = _between(prior, i + e, j + n), _between(prior, i - e, j - n)
    far_ahead = _between(prior, i + 2 * e, j + 2 * n)
    far_behind = _between(prior, i - 2 * e, j - 2 * n)
    left, right = _between(prior, i - n, j + e), _between(prior, i + n, j - e)
    rise = np.log(_between(size, i + e, j + n) / scale)
    fall = np.log(_between(size, i - e, j - n) / scale)
    out[0] = np.arcsinh((along - plume.drift) / plume.length)
    out[1] = np.arcsinh(abs(across) / plume.width)
    out[2] = np.arcsinh(along / 2)
    out[3] = np.log(scale * plume.length * plume.width + 1e-4)
    out[4] = here / scale  # from here on, the prior's shape around the cell
    out[5] = np.arcsinh((rise - fall) * plume.length / 2)
    out[6] = np.arcsinh((rise + fall) * plume.length)
    out[7] = (ahead - behind) / scale
    out[8] = (ahead + behind - 2 * here) / scale
    out[9] = np.arcsinh((far_ahead - far_behind - 2 * (ahead - behind)) / scale)
    out[10] = np.arcsinh((far_ahead + far_behind - 4 * (ahead + behind) + 6 * here) / scale)
    out[11] = (left + right - 2 * here) / scale
    out[12] = abs(left - right) / scale
    out[13] = np.log(scale)
    out[14] = 1 / (1 + wall * wall)
    out[15] = 1 / (1 + (wall / plume.width) ** 2)
    out[16] = np.arcsinh(np.hypot(x, y))
    out[17] = np.arcsinh(min(x * np.sign(e), y * np.sign(n)))
    _responses(plume, prior, i, j, out[18:])
    for k in range(18, OF_CELL):
        out[k] = np.arcsinh(3 * out[k] / scale)


@compiled
def _responses(plume: Plume, p: Floats, i: int, j: int, out: Floats) -> None:
    """What the cell would gain from limiting, smearing, dispersing or shifting the deposit."""
    slope_x, slope_y = (p[j, i + 1] - p[j, i - 1]) / 2, (p[j + 1, i] - p[j - 1, i]) / 2
    bend_x, bend_y = (
        (p[j, i + 1] + p[j, i - 1] - 2 * p[j, i]),
        p[j + 1, i] + p[j - 1, i] - 2 * p[j, i],
    )
    for n in range(2):
        paths = plume.paths[n]
        out[n] = limited(p, i, j, paths)
        out[2 + n] = (paths[0] + paths[1]) * bend_x + (paths[2] + paths[3]) * bend_y
    paths = plume.paths[0]
    beside = limited(p, i - 1, j, paths) + limited(p, i + 1, j, paths)
    beside += limited(p, i, j - 1, paths) + limited(p, i, j + 1, paths)
    out[4] = (4 * out[0] + 2 * beside) / 3
    out[5] = (paths[0] - paths[1]) * (p[j, i + 2] - p[j, i - 2] - 4 * slope_x)
    out[5] += (paths[2] - paths[3]) * (p[j + 2, i] - p[j - 2, i] - 4 * slope_y)
    twist = p[j + 1, i + 1] + p[j - 1, i - 1] - p[j + 1, i - 1] - p[j - 1, i + 1]
    out[6] = twist * plume.shifts[4, 0] * plume.shifts[4, 1] / 2
    for n in range(5):
        out[7 + n] = plume.shifts[n, 0] * slope_x + plume.shifts[n, 1] * slope_y
