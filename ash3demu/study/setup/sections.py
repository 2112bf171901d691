"""The sections of a config. Slow imports wait until needed, so a bad config is refused at once."""

from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_serializer,
    model_validator,
)

from ash3demu.arrays import Floats, Ints
from ash3demu.errors import InputError, suggest

if TYPE_CHECKING:
    from ash3demu.formats.places import Place

lower_case = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Phi = Annotated[int, Field(ge=-8, le=13)]  # 256 mm to 0.1 micron
AUTOMATIC_PHI = (-6, 10)
Km = Annotated[float, Field(ge=-20_000, le=20_000)]
Word = Annotated[str, Field(pattern=r"^[\w.,:@+-]+$")]  # safe in a job script


class Section(BaseModel):
    """A part of a config. It cannot be changed, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            raise ValueError(f"expected the keys {', '.join(cls.model_fields)}")
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return given


class Range(BaseModel):
    """A fixed number, or a uniform, log-uniform or truncated normal distribution."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)
    low: float
    high: float
    log: bool
    normal: tuple[float, float] | None  # the mean and sd, before truncation

    @model_validator(mode="before")
    @classmethod
    def _parse(cls, given: Any) -> Any:
        keys = set(given) if isinstance(given, dict) else set()
        ends = given if isinstance(given, list | dict) else [given] * 2
        if keys in ({"log"}, {"normal", "within"}):
            ends = given.get("log", given.get("within"))
        if not isinstance(ends, list) or len(ends) != 2:
            raise ValueError(
                "expected a number, [low, high], {log: [low, high]} or "
                "{normal: [mean, sd], within: [low, high]}"
            )
        normal = given["normal"] if "normal" in keys else None
        return {"low": ends[0], "high": ends[1], "log": "log" in keys, "normal": normal}

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        _require_order((self.low, self.high), "the range")
        if self.log and self.low <= 0:
            raise ValueError("a log range must be above 0")
        if self.normal:
            mean, sd = self.normal
            if sd <= 0 or max(self.low - mean, mean - self.high) > 5 * sd:
                raise ValueError("a normal needs an sd above 0, and a mean near its range")
        return self

    @model_serializer
    def _as_written(self) -> Any:
        ends = [self.low, self.high]
        if self.normal and not self.fixed:
            return {"normal": list(self.normal), "within": ends}
        return self.low if self.fixed else {"log": ends} if self.log else ends

    @property
    def fixed(self) -> bool:
        """Whether it is one number."""
        return self.low == self.high

    def _evened(self, values: Floats) -> Floats:
        """On the scale on which the draws are uniform."""
        if self.normal:
            from scipy.special import ndtr

            return np.asarray(ndtr((values - self.normal[0]) / self.normal[1]))
        return np.log(values) if self.log else values

    def at(self, share: Floats) -> Floats:
        """The value below which this share of the draws lie."""
        low, high = self._evened(np.array([self.low, self.high]))
        values = low + share * (high - low)
        if self.normal:
            from scipy.special import ndtri

            values = self.normal[0] + self.normal[1] * ndtri(values)
        return np.asarray(np.clip(np.exp(values) if self.log else values, self.low, self.high))

    def share_below(self, value: Floats) -> Floats:
        """The share of the draws that lie below each value."""
        low, high = self._evened(np.array([self.low, self.high]))
        return np.asarray((self._evened(np.clip(value, self.low, self.high)) - low) / (high - low))


def _require_order(ends: tuple[float, float], what: str) -> None:
    if ends[0] > ends[1]:
        raise ValueError(f"{what} [{ends[0]:g}, {ends[1]:g}] is reversed. Put the low end first")


class Bins(Section):
    """The config's `bins`: which sizes are run, and whether each has a run of its own."""

    phi: tuple[Phi, Phi] | None = None  # None: each scenario runs those that its map needs
    run: Annotated[Literal["separate", "together"], lower_case] = "separate"

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        _require_order(self.span, "the phi range")
        return self

    @property
    def span(self) -> tuple[int, int]:
        """The coarsest and the finest bin."""
        return self.phi or AUTOMATIC_PHI

    @property
    def sizes(self) -> Ints:
        """Each bin's phi, from coarse to fine."""
        return np.arange(self.span[0], self.span[1] + 1)


class GridSection(Section):
    """The config's `grid`: cells, layers, any stated extent, and any stated time step."""

    cell_km: float = Field(ge=0.01, le=200)
    layer_km: float = Field(default=1.0, ge=0.01, le=10)
    x_km: tuple[Km, Km] | None = None
    y_km: tuple[Km, Km] | None = None
    max_step_h: float | None = Field(default=None, ge=0.001, le=1)

    @model_validator(mode="after")
    def _on_cells(self) -> Self:
        if self.x_km is None or self.y_km is None:
            if self.x_km or self.y_km:
                raise ValueError("give both x_km and y_km, or neither")
            return self
        for name, ends in (("x_km", self.x_km), ("y_km", self.y_km)):
            _require_order(ends, f"the {name} range")
            cells = np.divide(ends, self.cell_km)
            if np.abs(cells - cells.round()).max() > 1e-6:
                raise ValueError(
                    f"{name} gives the outermost cell centres and the vent is a centre too, so "
                    f"its ends must be multiples of cell_km ({self.cell_km:g})"
                )
            if ends[0] > 0 or ends[1] < 0:
                raise ValueError(f"{name} must include the vent, at 0")
            if cells[1] - cells[0] < 1.5:
                raise ValueError(f"{name} must span at least 3 cells")
        return self


class Slurm(Section):
    """The config's `cluster`: the jobs to submit."""

    jobs: int = Field(ge=1, le=10_000)
    cores: int = Field(ge=1, le=4096)  # per job, as is the memory
    memory_gb: float = Field(gt=0, le=1e5)
    walltime_h: float = Field(ge=0.02, le=1e4)
    queue: Word | None = None
    account: Word | None = None
    interface: Word | None = None
    python: str | None = None
    setup: tuple[str, ...] = ()
    directives: tuple[Annotated[str, Field(pattern=r"^-[^\r\n]+$")], ...] = ()
    logs: bool = False


class Vent(Section):
    """The config's `vent`: its position, if that is given, and the ground's elevation."""

    lon: float | None = Field(default=None, ge=-180, le=360)
    lat: float | None = Field(default=None, ge=-89, le=89)
    crs: str | None = None
    easting: float | None = None
    northing: float | None = None
    ground_m: float = Field(default=0.0, ge=-500, le=9000)

    @model_validator(mode="after")
    def _one_position(self) -> Self:
        given = {name for name, value in self if value is not None} - {"ground_m"}
        if given - {"crs"} != {"lon", "lat"} and given not in (
            set(),
            {"crs", "easting", "northing"},
        ):
            raise ValueError("give lon and lat, or crs, easting and northing")
        try:
            _ = self.place
        except InputError as error:
            raise ValueError(str(error)) from None
        return self

    @cached_property
    def place(self) -> "Place | None":
        """Where on the Earth the vent is, if its position is given."""
        from ash3demu.formats.places import Place, projected_to_degrees

        lon, lat = self.lon, self.lat
        if self.crs and self.easting is not None:
            found = projected_to_degrees(self.crs, np.array(self.easting), np.array(self.northing))
            lon, lat = map(float, found)
        return None if lon is None or lat is None else Place((lon + 180) % 360 - 180, lat, self.crs)


one_or_more = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


class Winds(Section):
    """The config's `winds`: the files of a record of profiles, and which months to draw from."""

    files: Annotated[tuple[str, ...], one_or_more] = Field(min_length=1)
    folder: str = "."  # that the patterns are relative to
    format: Annotated[str, lower_case] | None = None
    months: Annotated[tuple[Annotated[int, Field(ge=1, le=12)], ...], one_or_more] = ()
