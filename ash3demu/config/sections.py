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
from ash3demu.core.pulses import PulseTable
from ash3demu.errors import InputError, suggest
from ash3demu.physics.grid import Grid
from ash3demu.physics.placement import DEGREES, Placement
from ash3demu.physics.sphere import Degrees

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
        for key in (key for key in given if key not in cls.model_fields):
            if key == "classes":
                raise ValueError("`classes` go in a file of their own, for `hazard --inputs`")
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
        require_order((self.low, self.high), "the range")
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


def require_order(ends: tuple[float, float], what: str) -> None:
    """Refuse a range whose high end comes first."""
    if ends[0] > ends[1]:
        raise ValueError(f"{what} [{ends[0]:g}, {ends[1]:g}] is reversed. Put the low end first")


class Bins(Section):
    """The config's `bins`: which sizes are run, and whether each has a run of its own."""

    phi: tuple[Phi, Phi] | None = None  # None: each scenario runs those that its map needs
    run: Annotated[Literal["separate", "together"], lower_case] = "separate"

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        require_order(self.span, "the phi range")
        return self

    @property
    def span(self) -> tuple[int, int]:
        """The coarsest and the finest bin."""
        return self.phi or AUTOMATIC_PHI

    @property
    def sizes(self) -> Ints:
        """Each bin's phi, from coarse to fine."""
        return np.arange(self.span[0], self.span[1] + 1)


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


class Files(Section):
    """The files of a record of weather, and which months to draw from."""

    files: Annotated[tuple[str, ...], one_or_more] = Field(min_length=1)
    folder: str = "."  # that the patterns are relative to
    months: Annotated[tuple[Annotated[int, Field(ge=1, le=12)], ...], one_or_more] = ()


class Winds(Files):
    """The config's `winds`: profiles, each of which is held steady."""

    format: Annotated[str, lower_case] | None = None


class GriddedWeather(Files):
    """The config's `weather`: winds that change in space and time."""

    # Its west, east, south and north, found when a study is designed. No map goes beyond them.
    covers: tuple[float, float, float, float] | None = None


class OwnSetup(Section):
    """The config's `own_setup`: the template is a whole control file, which says all else."""

    folder: str = "."  # that the files which it names are found from
    arrival_times: bool = False  # even if they take a second run
    # These are found from the template.
    placement: Placement | None = None
    ends: tuple[int, int, int, int] = (0, 0, 0, 0)  # the outermost cells, as a `Grid` has them
    linear: bool = True  # whether the deposit is in proportion to the amount

    def grid(self, cell_km: float) -> Grid:
        """Ash3d's own cells."""
        at = self.placement
        assert at
        degrees = Degrees(*at.centre, *at.cell) if at.projection == DEGREES else None
        return Grid(cell_km, *self.ends, degrees, at)

    @property
    def vent_keys(self) -> list[str]:
        """What a config may say of the vent. Only a flat grid leaves its position open."""
        is_flat = self.placement and self.placement.is_flat
        return ["crs", "lon", "lat", "easting", "northing"] if is_flat else ["crs"]


class Pulses(Section):
    """The config's `pulses`, as the columns of their table."""

    start_h: tuple[Annotated[float, Field(ge=0, le=900)], ...] = Field(min_length=1)
    duration_h: tuple[Annotated[float, Field(ge=0.001)], ...]
    height_km: tuple[Annotated[float, Field(gt=0)], ...]
    volume_km3: tuple[Annotated[float, Field(gt=0)], ...] | None = None
    mass_kg: tuple[Annotated[float, Field(gt=0)], ...] | None = None

    @model_validator(mode="after")
    def _a_table(self) -> Self:
        columns = [column for _, column in self if column is not None]
        if len(columns) != 4 or len(set(map(len, columns))) > 1:
            raise ValueError("each needs a start, a duration, a height, and a volume or a mass")
        return self

    @cached_property
    def table(self) -> PulseTable:
        """The same as arrays."""
        name = "volume_km3" if self.volume_km3 else "mass_kg"
        times = np.array(self.start_h), np.array(self.duration_h)
        return PulseTable(*times, np.array(self.height_km), np.array(getattr(self, name)), name)


def _dates(given: Any) -> Any:
    """One date or two, in any usual spelling, as a pair in ISO 8601."""
    from ash3demu.core.gridded import date_labels
    from ash3demu.formats.times import hours_since_1970

    ends = list(given) if isinstance(given, list | tuple) else [given] * 2
    try:
        hours = hours_since_1970([str(end) for end in ends], "it")
    except InputError as error:
        raise ValueError(str(error).removeprefix("it: ")) from None
    if len(ends) != 2 or np.isnan(hours).any():
        raise ValueError("expected a date in UTC such as 2004-03-22T12:00, or [FROM, TO]")
    if hours[0] > hours[1]:
        raise ValueError("the range is reversed. Put the earlier date first")
    return date_labels(hours).tolist()


Dates = Annotated[tuple[str, str], BeforeValidator(_dates)]
