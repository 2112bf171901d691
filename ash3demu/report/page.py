"""Self-contained HTML pages."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ash3demu.analysis.population import Population
from ash3demu.bundled import TEMPLATES
from ash3demu.core.gridded import date_labels
from ash3demu.formats.files import replacing, write_text
from ash3demu.report.fonts import with_japanese
from ash3demu.version import __version__

CONDITIONAL = "Conditional on the eruption: these are not annual probabilities."


def write_page(path: Path, template: str, **variables: object) -> None:
    """Fill in one of the bundled templates. Figures go into the page through the filter `png`."""
    jinja = Environment(
        loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined
    )
    jinja.filters["png"] = lambda figure: b64encode(_rendered(figure)).decode()
    page = jinja.get_template(template).render(**variables, version=__version__)
    write_text(path, with_japanese(page))


def write_png(path: Path, figure: Figure) -> None:
    """Write a figure as a PNG file, whole or not at all."""
    with replacing(path) as partial:
        partial.write_bytes(_rendered(figure))


def population_facts(population: Population) -> dict[str, object]:
    """What was drawn, and from what source, as the variables of population.html.j2."""
    config, facts = population.config, []
    if place := config.place:
        facts.append(("vent", f"longitude {place.lon:.4f}, latitude {place.lat:.4f}"))
    for name, span in config.inputs.items():
        form = "log-uniform" if span.log else "uniform"
        if span.normal:
            form = "normal with mean {:g} and sd {:g}".format(*span.normal)
        values = f"{span.low:g}" if span.fixed else f"{span.low:g} to {span.high:g}, {form}"
        facts.append((name, values))
    if config.by_particles and "diffusivity_m2s" not in config.inputs:
        facts.append(("diffusivity_m2s", "not stated: 500 horizontally, and none vertically"))
    if config.winds:
        winds = f"{len(population.library.drawn):,} profiles from {', '.join(config.winds.files)}"
        if config.winds.months:
            winds += f", in the months {list(config.winds.months)}"
        facts.append(("winds", winds))
    if config.weather:
        facts.append(("weather", weather_source(population)))
    if config.start or config.weather:
        start = " to ".join(dict.fromkeys(config.start or ()))
        facts.append(
            ("start", f"{start} UTC" if start else "any time with enough weather after it")
        )
    if pulses := config.pulses:
        table = pulses.table
        about = (
            f"{len(table.start_h)} in {table.end_h:g} h, up to "
            f"{table.height_km.max():g} km high, with {table.amount_name} {table.amount.sum():.3g}"
        )
        facts.append(("pulses", about))
    if config.follow_h:
        facts.append(("follow_h", f"the deposit as it is {config.follow_h:g} h after the start"))
    if config.grains:
        facts.append(("grain sizes", "a measured table"))
    facts.append(("source", config.source))
    return {"source": population.source, "facts": facts, "conditional": CONDITIONAL}


def weather_source(population: Population) -> str:
    """The files of a population's gridded weather, with their times if they are at hand."""
    weather, record = population.config.weather, population.library.weather
    assert weather
    about = ", ".join(weather.files)
    if record:
        first, last = date_labels(record.times_h[[0, -1]])
        about += f": {first} to {last} UTC, every {record.spacing_deg:g}°"
    return about + (f", with starts in the months {list(weather.months)}" if weather.months else "")


def _rendered(figure: Figure) -> bytes:
    png = BytesIO()
    canvas = FigureCanvasAgg(figure)  # since savefig would draw it twice
    canvas.print_png(png, metadata={"Software": None})  # type: ignore[no-untyped-call]
    return png.getvalue()
