"""The choices that `fit` and `validate` share."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, get_args

from ash3demu.errors import InputError, one_of
from ash3demu.gp.fitting import Settings
from ash3demu.gp.gasp import Trend
from ash3demu.gp.kernels import Family
from ash3demu.gp.local import Neighbours
from ash3demu.gp.transforms import Scale
from ash3demu.gp.weights import Weights

FEATURES = ("total", "weighted", "root-sum-square")
DENSE_OPTIONS = ("kernel", "alpha", "trend")
REGRESSOR_OPTIONS = (*DENSE_OPTIONS, "nugget", "regressor", "neighbours", "transform")


@dataclass(frozen=True)
class Options:
    """A user's checked choices of features, kernel, regressor and transform."""

    features: tuple[str, ...] | None
    gasp: Settings
    regressor: str | None  # gasp or local. With neither, the number of runs decides.
    neighbours: Neighbours
    transform: Scale
    weights: Weights
    profile: str
    given: tuple[str, ...]  # the names of those that were set

    def settings(self) -> dict[str, Any]:
        """Every choice by its name, for a validation's report."""
        own = {name: value for name, value in vars(self).items() if name != "gasp"}
        return own | vars(self.gasp)


def make_options(
    *,
    features: str | Iterable[str] | None = None,
    kernel: str | None = None,
    alpha: float | None = None,
    nugget: float | None = None,
    trend: str | None = None,
    regressor: str | None = None,
    neighbours: str | None = None,
    transform: str | None = None,
    weights: str | None = None,
    profile: str | None = None,
) -> Options:
    """Check the options of `fit`. `alpha` and `nugget` are estimated unless they are given."""
    given = tuple(name for name, value in locals().items() if value is not None)
    chosen = None
    if features is not None:
        words = features.split(",") if isinstance(features, str) else features
        named = {one_of(word, FEATURES, "feature") for word in words}
        chosen = tuple(name for name in FEATURES if name in named)
    regressor = regressor and one_of(regressor, ("gasp", "local"), "regressor")
    if regressor == "local" and (dense := [name for name in given if name in DENSE_OPTIONS]):
        raise InputError(f"--{dense[0]} has no effect with --regressor local.")
    if neighbours and regressor != "local":
        raise InputError("--neighbours has no effect without --regressor local.")
    return Options(
        chosen,
        _settings(kernel, alpha, nugget, trend),
        regressor,
        one_of(neighbours or "alc", get_args(Neighbours), "neighbourhood"),
        one_of(transform or "none", get_args(Scale), "transform"),
        one_of(weights or "b-spline", get_args(Weights), "family of weights"),
        one_of(profile or "wind", ("wind", "distance"), "profile"),
        given,
    )


def _settings(
    kernel: str | None, alpha: float | None, nugget: float | None, trend: str | None
) -> Settings:
    family = one_of(kernel or "power-exponential", get_args(Family), "kernel")
    if alpha is not None and family != "power-exponential":
        raise InputError(f"The {family} kernel has no alpha.")
    if alpha is not None and not 0 < alpha <= 2:
        raise InputError(f"alpha must be above 0 and at most 2, not {alpha:g}.")
    if nugget is not None and not 0 <= nugget <= 100:
        raise InputError(f"The nugget must be from 0 to 100, not {nugget:g}.")
    trend_form = one_of(trend or "constant", get_args(Trend), "trend")
    return Settings(family=family, alpha=alpha, nugget=nugget, trend=trend_form)
