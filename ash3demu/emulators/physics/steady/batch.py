"""The steady deposit, and the numbers that describe its cells, for many unit runs in one call."""

import numpy as np

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.emulators.physics.steady.cells import OF_CELL, envelope, place_cell
from ash3demu.emulators.physics.steady.deposit import clearance, steady_deposit
from ash3demu.emulators.physics.steady.edges import edge_shares
from ash3demu.emulators.physics.steady.escape import lands_outside
from ash3demu.emulators.physics.steady.plume import OF_RUN, plume_of
from ash3demu.emulators.physics.steady.series import Box
from ash3demu.emulators.physics.steady.steps import Steps, step_of
from ash3demu.emulators.physics.steady.window import diffused


@compiled
def steady_fields(steps: Steps, grid: Box, box: Box, walled: bool) -> tuple[Floats, Floats]:
    """The deposit and its envelope, each shaped (unit run, y, x)."""
    shape = len(steps.layers), box.north - box.south + 1, box.east - box.west + 1
    prior, size = np.empty(shape), np.empty(shape)
    for unit in range(shape[0]):
        prior[unit] = steady_deposit(step_of(steps, unit), grid, walled, box)
        size[unit] = envelope(prior[unit])
    return prior, size


@compiled
def describe_cells(
    steps: Steps,
    grid: Box,
    box: Box,
    prior: Floats,
    size: Floats,
    units: Ints,
    cells: Ints,
) -> Floats:
    """A row for each unit run and flat index into the box. It is quickest in order of unit run."""
    out = np.empty((len(units), OF_RUN + OF_CELL))
    for row, unit in enumerate(units):
        if row == 0 or unit != units[row - 1]:
            plume = plume_of(step_of(steps, unit))
        x, y = box.west + cells[row] % prior.shape[2], box.south + cells[row] // prior.shape[2]
        wall = min(x - grid.west, grid.east - x, y - grid.south, grid.north - y) + 0.5
        out[row, :OF_RUN] = plume.numbers
        place_cell(plume, prior[unit], size[unit], box, x, y, wall, out[row, OF_RUN:])
    return out


@compiled
def edge_cells(
    steps: Steps, grid: Box, box: Box, walled: bool, units: Ints, cells: Ints
) -> tuple[Floats, Floats]:
    """`edge_shares` and its typical error, for unit runs in order and flat indices into the box."""
    shares, errors = np.empty(len(units)), np.empty(len(units))
    columns, start = box.east - box.west + 1, 0
    while start < len(units):
        end = np.searchsorted(units, units[start], side="right")
        x, y = box.west + cells[start:end] % columns, box.south + cells[start:end] // columns
        found, relative_error = edge_shares(step_of(steps, units[start]), grid, walled, x, y)
        shares[start:end], errors[start:end] = found, relative_error * found
        start = end
    return shares, errors


@compiled
def clear_cells(
    steps: Steps, grid: Box, box: Box, walled: bool, prior: Floats, cells: Ints
) -> Floats:
    """`clearance` at these flat indices into the box, shaped (unit run, cell)."""
    out, columns = np.empty((len(prior), len(cells))), box.east - box.west + 1
    x, y = box.west + cells % columns, box.south + cells // columns
    for unit in range(len(prior)):
        out[unit] = clearance(step_of(steps, unit), grid, walled, prior[unit], box, x, y)
    return out


@compiled
def rough_landings(steps: Steps, grid: Box) -> tuple[Floats, Floats]:
    """`lands_outside` and `diffused`, for each unit run."""
    outside, variance = np.empty(len(steps.layers)), np.empty(len(steps.layers))
    for unit in range(len(outside)):
        step = step_of(steps, unit)
        outside[unit], variance[unit] = lands_outside(step, grid), diffused(step)
    return outside, variance
