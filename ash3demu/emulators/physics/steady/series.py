"""The deposit on a box of cells, summed from its Fourier modes."""

from typing import NamedTuple, cast

import numpy as np

from ash3demu.arrays import NO, YES, Floats, Ints, compiled
from ash3demu.emulators.physics.steady.modes import Complexes, solve_modes
from ash3demu.emulators.physics.steady.steps import Step
from ash3demu.emulators.physics.steady.window import (
    Axis,
    choose_axis,
    residence,
    rising,
    steepest_mode,
)

RIM = 3  # cells around the map in which the series also holds
_LEAST_ECHO = 0.02
_MANY_MODES = (3000, 60_000)  # with reflections, and without
_ALL, _LONG, _SHORT = cast(list[int], list(np.arange(3)))  # waves
_BLUR = 12.0  # parts the long waves from the short: half a variance, in cells
_SHORT_PERIODS = (101, 301)


class Box(NamedTuple):
    """Cells counted from the vent's, inclusive."""

    west: int
    east: int
    south: int
    north: int


@compiled
def _echo(courant: Floats, stay: Floats, sideways: float) -> float:
    """The share of the ash that a wall sends back: all in still air, and none in a wind."""
    drift = (np.abs(courant) * stay).sum()
    echo = np.exp(-drift / np.sqrt(2 * sideways * stay.sum() + 1e-9))
    return float(echo) if echo > _LEAST_ECHO else 0.0


@compiled
def _wavenumbers(axis: Axis, steepest: float, both_signs: bool) -> Floats:
    most = int(np.arccos(max(1 - steepest / 2, -1.0)) / (2 * np.pi) * axis.period)
    return np.arange(-most if both_signs else 0, most + 1) * (2 * np.pi / axis.period)


@compiled
def _synthesis(axis: Axis, k: Floats, cells: Ints, walls: Ints, echo: float) -> Complexes:
    """What each mode gives each cell from cells[0] to cells[1], with its images in the walls."""
    out = np.zeros((cells[1] - cells[0] + 1, len(k)), np.complex128)
    width, edge = walls[1] - walls[0] + 1, 2 * walls[0] - 1
    bounces = (axis.last - axis.first) // (2 * width) + 1 if echo else 0
    for cell in range(cells[0], cells[1] + 1):
        for lap in range(-bounces, bounces + 1):
            for mirrored in range(2 if echo else 1):
                image = (edge - cell if mirrored else cell) + 2 * width * lap
                if axis.first <= image <= axis.last:
                    size = echo ** abs(2 * lap - mirrored) / axis.period
                    wave = size * np.exp(complex(axis.damping, k[0]) * image)
                    turn = np.exp(2j * np.pi * image / axis.period)
                    for m in range(len(k)):
                        # Where only k >= 0 is kept, each mode also stands for its opposite.
                        copies = 2 if k[0] == 0 and m > 0 else 1
                        out[cell - cells[0], m] += copies * (wave.real if axis.still else wave)
                        wave *= turn
    return out


@compiled
def series(step: Step, sloped: bool, grid: Box, walled: bool, box: Box) -> Floats:
    """The modes depend on the grid and not on the box, so every box gives a cell the same value."""
    out = np.zeros((box.north - box.south + 1, box.east - box.west + 1))
    up, stay, echo = rising(step), residence(step), np.zeros(2)
    if walled:
        echo[:] = _echo(step.east, stay, step.sideways), _echo(step.north, stay, step.sideways)
    rim_x = RIM + (2 * (grid.east - grid.west) if echo[0] else 0)
    rim_y = RIM + (2 * (grid.north - grid.south) if echo[1] else 0)
    x = choose_axis(step, up, YES, grid.west - rim_x, grid.east + rim_x)
    y = choose_axis(step, up, NO, grid.south - rim_y, grid.north + rim_y)
    steepest = steepest_mode(step, up, x, y)
    modes = x.period * y.period * steepest / 16
    if modes < (_MANY_MODES[0] if echo.any() else _MANY_MODES[1]):
        _add(out, step, sloped, grid, box, x, y, steepest, echo, _ALL)
        return out
    # Ash that has been far away, or to a wall, is smooth. Only long waves need the long period.
    _add(out, step, sloped, grid, box, x, y, min(steepest, 10 / _BLUR), echo, _LONG)
    x, y = (
        _shortened(x, grid.west, grid.east, echo[0]),
        _shortened(y, grid.south, grid.north, echo[1]),
    )
    _add(out, step, sloped, grid, box, x, y, steepest, 0 * echo, _SHORT)
    return out


@compiled
def _shortened(axis: Axis, low: int, high: int, echo: float) -> Axis:
    first, last = max(axis.first, low - RIM), min(axis.last, high + RIM)
    period = min(axis.period, max(_SHORT_PERIODS[0 if echo else 1], 2 * (last - first) + 1))
    return Axis(first, last, period, axis.damping, axis.still)


@compiled
def _add(
    out: Floats,
    step: Step,
    sloped: bool,
    grid: Box,
    box: Box,
    x: Axis,
    y: Axis,
    steepest: float,
    echo: Floats,
    waves: int,
) -> None:
    if x.last < x.first or y.last < y.first:
        return
    beside = min(x.last, box.east) < max(x.first, box.west)
    if beside or min(y.last, box.north) < max(y.first, box.south):
        return
    kx, ky = _wavenumbers(x, steepest, NO), _wavenumbers(y, steepest, not (x.still or y.still))
    bend_x, bend_y = 2 - 2 * np.cos(kx), 2 - 2 * np.cos(ky)
    pairs, count = np.empty((len(kx) * len(ky), 2), np.int64), 0
    for n in range(len(ky)):
        for m in range(len(kx)):
            pairs[count, 0], pairs[count, 1] = m, n
            count += bend_x[m] + bend_y[n] <= steepest
    shifts = np.exp(-x.damping - 1j * kx), np.exp(-y.damping - 1j * ky)
    amplitudes = solve_modes(step, sloped, shifts[0], shifts[1], pairs[:count])
    for pair in range(0 if waves == _ALL else count):
        long = np.exp(-_BLUR * (bend_x[pairs[pair, 0]] + bend_y[pairs[pair, 1]]))
        amplitudes[pair] *= long if waves == _LONG else 1 - long

    cells, walls = np.array(box), np.array(grid)
    along_x = np.ascontiguousarray(_synthesis(x, kx, cells[:2], walls[:2], echo[0]).T)
    _sum_modes(
        out, amplitudes, pairs[:count], along_x, _synthesis(y, ky, cells[2:], walls[2:], echo[1])
    )


@compiled
def _sum_modes(out: Floats, amplitudes: Complexes, pairs: Ints, x: Complexes, y: Complexes) -> None:
    """Real and imaginary parts are kept apart, so that the inner loops vectorise."""
    x_real, x_imag = x.real.copy(), x.imag.copy()
    real, imag = np.zeros((y.shape[1], out.shape[1])), np.zeros((y.shape[1], out.shape[1]))
    for pair in range(len(pairs)):
        m, n, a, b = pairs[pair, 0], pairs[pair, 1], amplitudes[pair].real, amplitudes[pair].imag
        for i in range(out.shape[1]):
            real[n, i] += a * x_real[m, i] - b * x_imag[m, i]
            imag[n, i] += a * x_imag[m, i] + b * x_real[m, i]
    for j in range(out.shape[0]):
        for n in range(y.shape[1]):
            a, b = y[j, n].real, y[j, n].imag
            for i in range(out.shape[1]):
                out[j, i] += a * real[n, i] - b * imag[n, i]
