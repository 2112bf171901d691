"""Ash3d's input files, from Jinja templates."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta
from jinja2.sandbox import SandboxedEnvironment

from ash3demu.bundled import TEMPLATES
from ash3demu.core.case import Case
from ash3demu.errors import InputError
from ash3demu.physics.sources import source_layer
from ash3demu.physics.timestep import ALOFT_TOLERANCE

CONTROL_FILE = "ash3d.inp"
WIND_FILE = "wind.txt"
OUTPUT_FILE = "deposit.nc"
_LINE_LIMIT = 80  # Ash3d cuts lines here without a word
_MAX_ROWS = 290  # Ash3d crashes on wind files of over 300 rows
_OFF_FACE = 1e-5  # of a layer


def _short(value: object) -> object:
    return f"{value + 0.0:.9g}" if isinstance(value, float) else value


_JINJA = SandboxedEnvironment(
    undefined=StrictUndefined, finalize=_short, trim_blocks=True, keep_trailing_newline=True
)


@contextmanager
def _template_errors() -> Iterator[None]:
    try:
        yield
    except TemplateSyntaxError as error:
        raise InputError(f"Template, line {error.lineno}: {error.message}") from error
    except Exception as error:  # a template's expressions can raise anything
        raise InputError(f"The template cannot be filled in: {error}") from error


@lru_cache(maxsize=8)
def _compile(text: str) -> Template:
    return _JINJA.from_string(text)


@lru_cache
def bundled_template(name: str) -> str:
    """The text of one of our own templates."""
    return (TEMPLATES / name).read_text(encoding="utf-8")


def names_used(template: str) -> set[str]:
    """The variables that a template refers to."""
    with _template_errors():
        return meta.find_undeclared_variables(_JINJA.parse(template))


def _render(template: str, variables: dict[str, object]) -> str:
    with _template_errors():
        text = _compile(template).render(variables)
    for number, line in enumerate(text.splitlines(), 1):
        if len(line.split("#")[0].rstrip().encode()) > _LINE_LIMIT and not line.startswith("*"):
            raise InputError(
                f"Line {number} of the filled-in template runs past column {_LINE_LIMIT}, "
                f"where Ash3d would cut it: {line.strip()[:120]}"
            )
    return text


def control_variables(case: Case, simulated_h: float) -> dict[str, object]:
    """Everything that a control template can use. None of it is users' text."""
    eruption, (grid, layer_km) = case.eruption, case.domain
    # On a layer's face, Ash3d's rounding can lose the source and give NaN.
    below = int(source_layer(eruption.rise_km, layer_km))
    in_layer = np.clip(eruption.rise_km / layer_km - below, _OFF_FACE, 1 - _OFF_FACE)
    height_km = float((below + in_layer) * layer_km)
    first = next(iter(eruption.grains))
    cutoff_kg = ALOFT_TOLERANCE / len(eruption.grains) * case.densities.magma_kgm3 * 1e9
    return {
        **case.extras,
        "volume_km3": 1.0,
        "duration_h": eruption.pulse.duration_h,
        "height_km": height_km,
        "ground_km": eruption.ground_km,
        "source": eruption.suzuki_a or eruption.source,
        "suzuki_a": eruption.suzuki_a,
        "diffusivity_m2s": case.diffusivity_m2s,
        "magma_density_kgm3": case.densities.magma_kgm3,
        "deposit_density_kgm3": case.densities.deposit_kgm3,
        "bins": [
            {**grain._asdict(), "diameter_mm": grain.diameter_mm, "fraction": fraction}
            for grain, fraction in eruption.grains.items()
        ],
        "particle_density_kgm3": first.density_kgm3,
        "shape_factor": first.shape,
        # The top and the far sides stop short of a face, so rounding cannot change the counts.
        "zpadding": (int(case.column.layers) + 0.5) * layer_km / height_km,
        "width_km": (grid.shape[1] - 0.25) * grid.cell_km,
        "length_km": (grid.shape[0] - 0.25) * grid.cell_km,
        "corner_x_km": (grid.west - 0.5) * grid.cell_km,
        "corner_y_km": (grid.south - 0.5) * grid.cell_km,
        "cell_km": grid.cell_km,
        "layer_km": layer_km,
        "max_step_h": case.dt_max_h,
        "simulated_h": simulated_h,
        "airborne_thresh_kg": cutoff_kg,
        "wind_file": WIND_FILE,
        "output_file": OUTPUT_FILE,
    }


def input_files(case: Case, template: str | None, simulated_h: float) -> dict[str, str]:
    """The text of Ash3d's control file and wind file, by their names."""
    control = bundled_template("control.inp.j2") if template is None else template
    return {
        CONTROL_FILE: _render(control, control_variables(case, simulated_h)),
        WIND_FILE: _render(bundled_template("wind.txt.j2"), {"rows": _wind_rows(case)}),
    }


def _wind_rows(case: Case) -> list[list[float]]:
    """At the ground, every layer's centre and the top, since Ash3d interpolates between rows."""
    layers = int(case.column.layers)
    rows = min(layers, _MAX_ROWS)
    height_km = np.r_[0.0, np.arange(rows) + 0.5, rows] * (layers * case.domain.layer_km / rows)
    u, v, air = case.weather.at(height_km + case.eruption.ground_km)
    return list(np.column_stack([1000 * height_km, u.round(7), v.round(7), *air]).tolist())
