"""The thin edges of a narrow deposit, from one sheet of cells that falls through the column.

Such edges are shaped by Ash3d's limiter, which no linear solution has. The sheet is blown and mixed
by the limited scheme itself, so it is never negative, and is as good where the ash is thin as where
it is thick. It stands for one layer at a time, which makes it some twenty times cheaper than a
simulation. In each layer it takes up that layer's source, and leaves after a random time.
"""

import numpy as np

from ash3demu.arrays import NO, YES, Floats, compiled
from ash3demu.emulators.physics.steady.limiter import leaving
from ash3demu.emulators.physics.steady.series import Box
from ash3demu.emulators.physics.steady.steps import Step
from ash3demu.emulators.physics.steady.window import reached, rising

_MASS = 1e15  # of all the ash, so that float32 has room for thin tails
_NEGLIGIBLE, _ZERO = np.float32(1e-15 * _MASS), np.float32(0)
# What the limiter leaves of a plain donor cell's variance in fall time, as matched to simulations.
_IN_PASSING, _AT_SOURCE = 0.19, 0.35
_LAST_TO_LEAVE = 1e-4  # this share of a layer's ash leaves it all at once
_MOST_SIDEWAYS = 0.2  # K dt / dx², for an explicit step to stay positive
_SLOW_COURANT, _FAST_COURANT = 0.2, 0.8
_LEAST_MARGIN, _MOST_MARGIN = 5, 100  # cells


@compiled
def sheet_domain(step: Step, grid: Box, walled: bool) -> Box:
    """The cells on which to run the sheet: those that ash reaches, and can come back from."""
    west, east = _margins(step.east / step.down, walled)
    south, north = _margins(step.north / step.down, walled)
    x = reached(step, YES, grid.west - west, grid.east + east)
    y = reached(step, NO, grid.south - south, grid.north + north)
    return Box(x[0], x[1], y[0], y[1])


@compiled
def _margins(drift: Floats, walled: bool) -> tuple[int, int]:
    """Cells to add behind and ahead of the map, from the drift in each layer (cells)."""
    if walled:
        return 0, 0
    # A detour needs both a wind that carries the ash out, and a lower one that brings it back.
    below = np.cumsum(drift)
    back_from_behind, back_from_ahead = max(below.max(), 0.0), max(-below.min(), 0.0)
    behind = min(back_from_behind, -np.minimum(drift, 0).sum())
    ahead = min(back_from_ahead, np.maximum(drift, 0).sum())
    return (
        int(min(_LEAST_MARGIN + behind, _MOST_MARGIN)),
        int(min(_LEAST_MARGIN + ahead, _MOST_MARGIN)),
    )


@compiled
def falling_sheet(step: Step, domain: Box) -> Floats:
    """The share of the ash that lands in each cell, shaped (y, x). The domain's edges are walls.

    Ash leaves a layer through its floor at the rate d per step, and through its ceiling at the rate
    u. With primes for the layer above, the time T (steps) until it first leaves through the floor,
    and its drift X (cells) under the Courant number c, have

        E[T] = (1 + u E[T']) / d,   E[T²] = 2 E[T]² + u E[T'²] / d,   E[X] = (c + u E[X']) / d.
    """
    # The sheet is flat, with an empty cell after each row and an empty row at either end.
    row, rows = domain.east - domain.west + 2, domain.north - domain.south + 3
    on_grid = np.zeros((rows, row), np.float32)
    on_grid[1:-1, :-1] = 1
    sheet, vent = np.zeros(rows * row, np.float32), (1 - domain.south) * row - domain.west
    up = np.append(rising(step), 0.0)
    time = time_squared = east = north = erupted = 0.0
    for j in range(len(step.down) - 1, -1, -1):
        down = step.down[j]
        floor, ceiling = down + up[j], up[j + 1]
        time = (1 + ceiling * time) / floor
        time_squared = 2 * time**2 + ceiling * time_squared / floor
        east = (step.east[j] + ceiling * east) / floor
        north = (step.north[j] + ceiling * north) / floor
        erupted += step.source[j]
        if erupted == 0:
            continue
        sheet[vent] += _MASS * step.source[j]
        # These rates mix the layers as a donor cell does, and the limiter mixes them less.
        numerical = _IN_PASSING + (_AT_SOURCE - _IN_PASSING) * step.source[j] / erupted
        mixing = step.vertical + numerical * down * max(1 - down, 0.0) / 2
        variance = (time_squared - time**2) * mixing / (up[j] + down / 2)
        courant = east / time, north / time
        sheet = _through_layer(sheet, on_grid, courant, step.sideways, time, variance)
    return sheet.reshape(rows, row)[1:-1, :-1].astype(np.float64) / _MASS


@compiled
def _through_layer(
    sheet: Floats,
    on_grid: Floats,
    courant: tuple[float, float],
    sideways: float,
    time: float,
    variance: float,
) -> Floats:
    """The ash that leaves the layer, after a time (steps) with this mean and variance."""
    row, inside = on_grid.shape[1], on_grid.ravel()
    stride = _stride(max(abs(courant[0]), abs(courant[1])), sideways, time)
    east, north = courant[0] * stride, courant[1] * stride
    shares = _leaving_shares(time / stride, variance / stride**2)
    fallen, flux = np.float32(shares[0]) * sheet, np.zeros_like(sheet)
    start, end = 0, len(sheet)
    for n in range(1, len(shares)):
        start, end = _rows_to_step(sheet, row, start, end)
        if start == end:
            break
        ash, kept, landing = sheet[start:end], inside[start:end], fallen[start:end]
        flux[:row] = flux[len(ash) - row : len(ash)] = 0
        if n % 2 == 1:  # Ash3d alternates the order of its sweeps
            _blow(ash, flux, kept, row, 1, east)
        _blow(ash, flux, kept, row, row, north)
        if n % 2 == 0:
            _blow(ash, flux, kept, row, 1, east)
        _mix(ash, flux, kept, row, 1, sideways * stride)
        _mix(ash, flux, kept, row, row, sideways * stride)
        share = np.float32(shares[n])
        for i in range(len(ash)):
            ash[i] = ash[i] if ash[i] > _NEGLIGIBLE else _ZERO
            landing[i] += share * ash[i]
    return fallen


@compiled
def _rows_to_step(sheet: Floats, row: int, start: int, end: int) -> tuple[int, int]:
    """Those from `start` to `end` that hold ash, two more that it can reach, and an empty one."""
    while start < end and _is_empty(sheet[start : start + row]):
        start += row
    while start < end and _is_empty(sheet[end - row : end]):
        end -= row
    if start == end:
        return 0, 0
    return max(start - 3 * row, 0), min(end + 3 * row, len(sheet))


@compiled
def _is_empty(cells: Floats) -> bool:
    holding = 0
    for i in range(len(cells)):
        holding += cells[i] > _ZERO
    return holding == 0


@compiled
def _stride(courant: float, sideways: float, time: float) -> float:
    """How many of Ash3d's steps one step of the sheet takes.

    The limiter's edges depend on the Courant number, so it is 1 unless the wind is light or the
    fall very slow.
    """
    light = min(_SLOW_COURANT / (courant + 1e-30), time / 4)
    slow = min(_FAST_COURANT / (courant + 1e-30), time / 100)
    return min(max(1.0, light, slow), _MOST_SIDEWAYS / (sideways + 1e-30))


@compiled
def _leaving_shares(mean: float, variance: float) -> Floats:
    """The share that leaves after 0, 1, 2, ... steps: a delay, and then a geometric wait.

    Where diffusion spreads the time more than that can, there is no delay and the wait is negative
    binomial, of which the geometric law is the case of order 1.
    """
    wait = min((np.sqrt(1 + 4 * variance) - 1) / 2, mean) + 1e-9
    delay, chance = max(mean - wait, 0.0), min(wait / (variance + 1e-30), 1 - 1e-6)
    order = wait * chance / (1 - chance)
    shares = np.zeros(int(mean + 30 * np.sqrt(variance) + 30 * variance / mean) + 12)
    n, share, staying, wait_left = 0, chance**order, 1.0, wait
    while staying - share > _LAST_TO_LEAVE and delay + n < len(shares) - 2:
        _add_between(shares, delay + n, share)
        staying, wait_left = staying - share, wait_left - n * share
        share *= (n + order) / (n + 1) * (1 - chance)
        n += 1
    last = min(delay + wait_left / staying, len(shares) - 2.0)
    _add_between(shares, last, staying)
    return shares[: int(last) + 2]


@compiled
def _add_between(shares: Floats, time: float, share: float) -> None:
    """To the whole steps on either side of this time."""
    shares[int(time)] += share * (1 - time % 1)
    shares[int(time) + 1] += share * (time % 1)


@compiled
def _blow(sheet: Floats, flux: Floats, inside: Floats, row: int, axis: int, courant: float) -> None:
    """Along the axis whose cells are `axis` apart. What blows off the grid is lost."""
    if courant == 0:
        return
    cells, offset, c = (
        len(sheet) - 2 * row,
        axis if courant > 0 else -axis,
        np.float32(abs(courant)),
    )
    behind, here, ahead = sheet[row - offset :], sheet[row:], sheet[row + offset :]
    outflow, inflow, kept = flux[row:], flux[row - offset :], inside[row:]
    for i in range(cells):
        outflow[i] = leaving(behind[i], here[i], ahead[i], c)
    for i in range(cells):
        here[i] = (here[i] + inflow[i] - outflow[i]) * kept[i]


@compiled
def _mix(sheet: Floats, flux: Floats, inside: Floats, row: int, axis: int, sideways: float) -> None:
    """Diffuse along the axis whose cells are `axis` apart. Nothing crosses the grid's edge."""
    if sideways == 0:
        return
    cells, s = len(sheet) - 2 * row, np.float32(sideways)
    here, ahead, outflow, inflow = sheet[row:], sheet[row + axis :], flux[row:], flux[row - axis :]
    this_side, that_side = inside[row:], inside[row + axis :]
    for i in range(cells):
        outflow[i] = s * (here[i] - ahead[i]) * this_side[i] * that_side[i]
    for i in range(cells):
        here[i] += inflow[i] - outflow[i]
