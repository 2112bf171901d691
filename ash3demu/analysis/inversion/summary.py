"""What a chain says of each input, and whether it can be believed."""

import numpy as np
import pandas as pd

from ash3demu.analysis.inversion.sampling import diagnose
from ash3demu.arrays import Floats
from ash3demu.study.setup.sections import Range

LEVELS = {"median": 0.5, "lower_90": 0.05, "upper_90": 0.95, "lower_95": 0.025, "upper_95": 0.975}
DIRECTION = "wind_from_deg"
_PRIOR_SD = 12**-0.5  # of a prior quantile
_NEAR_SDS = 0.5
# Near a bound lie 14% of a flat posterior, 24% of one that peaks there, and 4% of one 2 sd off.
_PRESSING, _PRESSING_IF_FLAT = 0.12, 0.22


def unwrapped(name: str, values: Floats, span: Range | None) -> Floats:
    """The draws, with a whole circle of directions cut opposite their mean and not at north."""
    if not _circular(name, span):
        return values
    centre = np.angle(np.exp(1j * np.radians(values)).mean(), deg=True) % 360
    return np.asarray((values - centre + 180) % 360 - 180 + centre)


def _circular(name: str, span: Range | None) -> bool:
    return name == DIRECTION and span is not None and span.high - span.low >= 359


def _remark(values: Floats, span: Range, circular: bool) -> str:
    shares = (values - values.min()) / 360 if circular else span.share_below(values)
    flat, near = shares.std() > 0.85 * _PRIOR_SD, _NEAR_SDS * shares.std()
    ends = {"lower": (shares < near).mean(), "upper": (shares > 1 - near).mean()}
    end = max(ends, key=lambda name: ends[name])
    if not circular and ends[end] > (_PRESSING_IF_FLAT if flat else _PRESSING):
        return f"presses on its {end} bound"
    return "barely constrained" if flat else ""


def summarise(draws: dict[str, Floats], priors: dict[str, Range]) -> pd.DataFrame:
    """A row for each quantity, from its values shaped (step, walker)."""
    rows = []
    for name, values in draws.items():
        span = priors.get(name)
        values = unwrapped(name, values, span)
        ess, rhat = diagnose(values)
        rows.append(
            {
                "input": name,
                **{key: np.quantile(values, level) for key, level in LEVELS.items()},
                "ess": round(ess),
                "rhat": rhat,
                "remark": _remark(values, span, _circular(name, span)) if span else "",
            }
        )
    return pd.DataFrame(rows)
