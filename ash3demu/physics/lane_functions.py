"""Elementary functions of `Lanes`. Being plain arithmetic, they round alike on every processor."""

import math

from ash3demu.physics.lanes import (
    Lanes,
    all_of,
    by_sign,
    floor,
    in_place,
    magnitude,
    power_of_two,
    rough_log2,
)

_LOWEST_POWER = -44.0  # of two. A product of two such values is still a normal float32


@in_place
def at_least(x: Lanes, lowest: float) -> Lanes:
    """The larger of each lane and a number."""
    return max(x, all_of(lowest))


@in_place
def clipped(x: Lanes, lowest: float, highest: float) -> Lanes:
    """Each lane, kept between two numbers."""
    return min(max(x, all_of(lowest)), all_of(highest))


@in_place
def exp2(x: Lanes) -> Lanes:
    """2^x to 4e-6, for x up to 127. It is 0 for x under -44."""
    whole = floor(at_least(x, _LOWEST_POWER) + 0.5)
    y = (x - whole) * math.log(2)
    series = 1.0 + y * (1.0 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    return by_sign(x - _LOWEST_POWER, series * power_of_two(whole), all_of(0.0))


@in_place
def exp(x: Lanes) -> Lanes:
    """e^x, as `exp2`."""
    return exp2(x * (1 / math.log(2)))


@in_place
def normal_tail(z: Lanes) -> Lanes:
    """The chance that a standard normal variable exceeds z (Abramowitz and Stegun, 26.2.17)."""
    t = 1.0 / (1.0 + 0.2316419 * magnitude(z))
    series = 1.781477937 + t * (-1.821255978 + t * 1.330274429)
    series = t * (0.319381530 + t * (-0.356563782 + t * series))
    tail = exp(-0.5 * z * z) * series * (1 / math.sqrt(2 * math.pi))
    return by_sign(z, tail, 1.0 - tail)


@in_place
def arctan2(y: Lanes, x: Lanes) -> Lanes:
    """The angle of (x, y) in radians, to 2e-6 (Abramowitz and Stegun, 4.4.49)."""
    across, up = magnitude(x), magnitude(y)
    t = min(across, up) / at_least(max(across, up), 1e-20)
    s = t * t
    series = -0.0752896400 + s * (0.0429096138 + s * (-0.0161657367 + s * 0.0028662257))
    series = -0.3333314528 + s * (
        0.1999355085 + s * (-0.1420889944 + s * (0.1065626393 + s * series))
    )
    angle = t + t * s * series
    angle = by_sign(up - across, math.pi / 2 - angle, angle)
    angle = by_sign(x, angle, math.pi - angle)
    return by_sign(y, angle, 0.0 - angle)


@in_place
def sinc_and_cos(square: Lanes) -> tuple[Lanes, Lanes]:
    """sin(x) / x and cos(x), from x². They are good to 3e-6 for x up to π / 2."""
    s = square
    sinc = 1.0 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * (1 / 362880))))
    cos = -1 / 720 + s * (1 / 40320 + s * (-1 / 3628800))
    return sinc, 1.0 + s * (-1 / 2 + s * (1 / 24 + s * cos))


@in_place
def cube_root(x: Lanes) -> Lanes:
    """To 1e-4, for x over 1e-9: a guess from its exponent, and then one step of Halley's method."""
    x = at_least(x, 1e-9)
    third = rough_log2(x) * (1 / 3)
    whole = floor(third)
    y = power_of_two(whole) * (0.97 + third - whole)
    cube = y * y * y
    return y * (cube + 2.0 * x) / (2.0 * cube + x)
