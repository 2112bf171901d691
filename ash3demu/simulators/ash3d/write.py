"""Ash3d's input files, from Jinja templates."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from jinja2 import StrictUndefined, Template, TemplateSyntaxError, meta
from jinja2.sandbox import SandboxedEnvironment

from ash3demu.bundled import TEMPLATES
from ash3demu.errors import InputError
from ash3demu.physics.column import source_layer
from ash3demu.physics.grains import diameter_mm
from ash3demu.physics.scenario import rise_km
from ash3demu.physics.unit import UnitRun

CONTROL_FILE = "ash3d.inp"
WIND_FILE = "wind.txt"
OUTPUT_FILE = "deposit.nc"
_LINE_LIMIT = 80  # Ash3d cuts lines here without a word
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
    return (TEMPLATES / name).read_text(encoding="utf-8")


def names_used(template: str) -> set[str]:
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


def control_variables(unit: UnitRun, simulated_h: float) -> dict[str, object]:
    """Everything that a control template can use. None of it is users' text."""
    grid, layer_km = unit.grid, unit.layer_km
    # On a layer's face, Ash3d's rounding can lose the source and give NaN.
    below = int(source_layer(rise_km(unit.inputs), layer_km))
    in_layer = np.clip(rise_km(unit.inputs) / layer_km - below, _OFF_FACE, 1 - _OFF_FACE)
    height_km = float((below + in_layer) * layer_km)
    return {
        **unit.inputs,
        "volume_km3": 1.0,
        "height_km": height_km,
        # The top and the far sides stop short of a face, so rounding cannot change the counts.
        "zpadding": (unit.layers + 0.5) * layer_km / height_km,
        "width_km": (grid.shape[1] - 0.25) * grid.cell_km,
        "length_km": (grid.shape[0] - 0.25) * grid.cell_km,
        "corner_x_km": (grid.west - 0.5) * grid.cell_km,
        "corner_y_km": (grid.south - 0.5) * grid.cell_km,
        "cell_km": grid.cell_km,
        "layer_km": layer_km,
        "source": unit.inputs["suzuki_a"] if unit.source == "suzuki" else unit.source,
        "bins": [
            {"phi": phi, "diameter_mm": float(diameter_mm(phi)), "fraction": fraction}
            for phi, fraction in unit.sizes.items()
        ],
        "max_step_h": unit.dt_max_h,
        "simulated_h": simulated_h,
        "airborne_thresh_kg": unit.cutoff * unit.inputs["magma_density_kgm3"] * 1e9,
        "wind_file": WIND_FILE,
        "output_file": OUTPUT_FILE,
    }


def input_files(unit: UnitRun, template: str | None, simulated_h: float) -> dict[str, str]:
    u, v = np.round(unit.at_rows[:2], 7)
    rows = np.column_stack([unit.rows_km * 1000, u, v, *unit.at_rows.air]).tolist()
    control = bundled_template("control.inp.j2") if template is None else template
    return {
        CONTROL_FILE: _render(control, control_variables(unit, simulated_h)),
        WIND_FILE: _render(bundled_template("wind.txt.j2"), {"rows": rows}),
    }
