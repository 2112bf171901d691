"""The deposit in each Fourier mode: a banded system over the layers.

With its limiter replaced by a centred slope (Fromm's scheme), Ash3d's step is linear:
q' = D F A (q + source), for the wind A, the fall F and diffusion D. The sum Q over all steps then
solves Q = source + D F A Q.
In a mode, A is a factor per layer, and D is h (1 - r L)⁻¹ (1 + r L), with L the vertical Laplacian.
"""

import numpy as np
from numpy.typing import NDArray

from ash3demu.arrays import Floats, Ints, compiled
from ash3demu.emulators.physics.steady.limiter import held_back
from ash3demu.emulators.physics.steady.steps import Step

Complexes = NDArray[np.complex128]

# A block of modes is solved at once. Each quantity is a row of real parts and a row of imaginary
# ones, at fixed places in one array, which lets the compiler vectorise.
_BLOCK = 32
_H, _ONE_LESS_H, _X, _Y, _OLDER, _NEWER, _OWED, _LAST, _ROWS = 0, 1, 2, 6, 10, 13, 16, 19, 20
_ONE = np.float32(1)


@compiled
def _get(work: Floats, row: int, i: int) -> np.complex64:
    return np.complex64(complex(work[2 * row * _BLOCK + i], work[(2 * row + 1) * _BLOCK + i]))


@compiled
def _put(work: Floats, row: int, i: int, value: complex | np.complex64) -> None:
    work[2 * row * _BLOCK + i], work[(2 * row + 1) * _BLOCK + i] = value.real, value.imag


@compiled
def _wind_terms(step: Step, courant: Floats, sloped: bool) -> Floats:
    """For each layer from the top, 1 - A as weights on w, w², v and v², then a source on w and v.

    w = 1 - ζ and v = 1 - 1 / ζ, where ζ shifts the mode by one cell.
    """
    out, lag = np.zeros((len(courant), 6), np.float32), held_back(step, courant)[::-1]
    if sloped:
        out[:, 4], out[:, 5] = lag / 2, -lag / 2
    for j, signed in enumerate(courant[::-1]):
        c, own = abs(signed), 2 * int(signed < 0)
        slope = sloped * c * (1 - c) / 4
        out[j, own], out[j, own + 1], out[j, 2 - own] = c - slope, slope, -slope
    return out


@compiled
def _columns(step: Step) -> Floats:
    """The system's column for each layer j from the top, in the rows j - 2 to j + 3.

    It is out[j, :6] + (1 - h A) out[j, 6:12], which keeps its digits for a short step.
    out[j, 12] is the right-hand side.
    """
    n, r = len(step.down), step.vertical / 2
    c, source = step.down[::-1], step.source[::-1]
    slope = c * (1 - c) / 4
    slope[0] = slope[-1] = 0  # the limiter sees an extremum at either end
    out, flux, fall = np.zeros((n, 13), np.float32), np.zeros(8), np.zeros((2, 8))
    fall[1, 3] = 1
    for j in range(n):
        flux[2] = slope[j - 1] if j > 0 else 0
        flux[3] = c[j]
        flux[4] = -slope[j + 1] if j < n - 1 else 0
        for p in range(2, 6):
            fall[0, p] = flux[p - 1] - flux[p]
        for p in range(max(1, 3 - j), min(7, n + 3 - j)):
            above, below = p - int(j + p > 3), p + int(j + p < n + 2)
            of_fall = fall[0, p] + r * (fall[0, above] - 2 * fall[0, p] + fall[0, below])
            of_self = r * (fall[1, above] - 2 * fall[1, p] + fall[1, below])
            out[j, p - 1], out[j, p + 5] = -of_fall - 2 * of_self, of_fall + of_self + fall[1, p]
        bend = source[max(j - 1, 0)] - 2 * source[j] + source[min(j + 1, n - 1)]
        out[j, 12] = source[j] - r * bend
    return out


@compiled
def _blown(work: Floats, i: int, x: Floats, y: Floats) -> np.complex64:
    """1 - A."""
    a = x[0] * _get(work, _X, i) + x[1] * _get(work, _X + 1, i)
    a += x[2] * _get(work, _X + 2, i) + x[3] * _get(work, _X + 3, i)
    b = y[0] * _get(work, _Y, i) + y[1] * _get(work, _Y + 1, i)
    b += y[2] * _get(work, _Y + 2, i) + y[3] * _get(work, _Y + 3, i)
    return np.complex64(a + b - a * b)


@compiled
def _eliminate(work: Floats, column: Floats, x: Floats, y: Floats) -> None:
    """One column of the LU factorisation and of the forward sweep. Only two are ever kept."""
    for i in range(_BLOCK):
        e = _get(work, _ONE_LESS_H, i) + _get(work, _H, i) * _blown(work, i, x, y)
        two_up = column[0] + column[6] * e
        one_up = column[1] + column[7] * e - two_up * _get(work, _OLDER, i)
        newer = _get(work, _NEWER, i), _get(work, _NEWER + 1, i), _get(work, _NEWER + 2, i)
        pivot = column[2] + column[8] * e - two_up * _get(work, _OLDER + 1, i) - one_up * newer[0]
        inverse = pivot.conjugate() * (_ONE / (pivot.real * pivot.real + pivot.imag * pivot.imag))
        first = column[3] + column[9] * e - two_up * _get(work, _OLDER + 2, i) - one_up * newer[1]
        second = column[4] + column[10] * e - one_up * newer[2]
        third = column[5] + column[11] * e
        lag = x[4] * _get(work, _X, i) + x[5] * _get(work, _X + 2, i)
        lag += y[4] * _get(work, _Y, i) + y[5] * _get(work, _Y + 2, i)
        solved = (column[12] + lag - _get(work, _OWED, i)) * inverse
        _put(work, _LAST, i, solved)
        _put(work, _OWED, i, _get(work, _OWED + 1, i) + first * solved)
        _put(work, _OWED + 1, i, _get(work, _OWED + 2, i) + second * solved)
        _put(work, _OWED + 2, i, third * solved)
        _put(work, _OLDER, i, newer[0])
        _put(work, _OLDER + 1, i, newer[1])
        _put(work, _OLDER + 2, i, newer[2])
        _put(work, _NEWER, i, first * inverse)
        _put(work, _NEWER + 1, i, second * inverse)
        _put(work, _NEWER + 2, i, third * inverse)


@compiled
def _waves(shifts: Complexes, sideways: float) -> Complexes:
    """w, w², v, v² and 1 - h, for each mode of one axis."""
    out = np.empty((len(shifts), 5), np.complex128)
    for i, shift in enumerate(shifts):
        w, v = 1 - shift, 1 - 1 / shift
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = w, w * w, v, v * v
        out[i, 4] = sideways * (w + v) / (1 + sideways * (w + v) / 2)
    return out


@compiled
def solve_modes(
    step: Step, sloped: bool, shifts_x: Complexes, shifts_y: Complexes, pairs: Ints
) -> Complexes:
    """Σ deposit ζx^x ζy^y, for each pair of indices into the two lists of ζ."""
    x, y = _wind_terms(step, step.east, sloped), _wind_terms(step, step.north, sloped)
    columns = _columns(step)
    waves_x, waves_y = _waves(shifts_x, step.sideways), _waves(shifts_y, step.sideways)
    out, work = np.empty(len(pairs), np.complex128), np.empty(2 * _ROWS * _BLOCK, np.float32)
    for start in range(0, len(pairs), _BLOCK):
        work[2 * _OLDER * _BLOCK :] = 0
        for i in range(_BLOCK):
            pair = min(start + i, len(pairs) - 1)
            m, n = pairs[pair, 0], pairs[pair, 1]
            for term in range(4):
                _put(work, _X + term, i, waves_x[m, term])
                _put(work, _Y + term, i, waves_y[n, term])
            _put(work, _H, i, (1 - waves_x[m, 4]) * (1 - waves_y[n, 4]))
            _put(work, _ONE_LESS_H, i, waves_x[m, 4] + (1 - waves_x[m, 4]) * waves_y[n, 4])
        for j in range(len(columns)):
            _eliminate(work, columns[j], x[j], y[j])
        for i in range(min(_BLOCK, len(pairs) - start)):
            lowest = _get(work, _LAST, i) * (1 - _blown(work, i, x[-1], y[-1]))
            out[start + i] = step.down[0] * lowest
    return out
