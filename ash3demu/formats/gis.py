"""Maps for a GIS: contours as GeoJSON, and rasters as GeoTIFF."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from contourpy import LineType, contour_generator

from ash3demu.arrays import Floats
from ash3demu.formats.files import replacing, write_text
from ash3demu.formats.places import Place
from ash3demu.physics.grid import Grid


def write_contours(
    path: Path, grid: Grid, place: Place, contours: Iterable[tuple[Floats, float, dict[str, Any]]]
) -> None:
    """Write GeoJSON with a line for each (field, level, properties) whose level is crossed."""
    features = []
    for field, level, properties in contours:
        tracer = contour_generator(grid.x_km, grid.y_km, field, line_type=LineType.Separate)
        lines = (place.to_degrees(np.asarray(line)) for line in tracer.lines(level))
        if parts := [part for line in lines for part in _cut_at_180(line.round(6).tolist())]:
            geometry = {"type": "MultiLineString", "coordinates": parts}
            features.append({"type": "Feature", "properties": properties, "geometry": geometry})
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}) + "\n")


def _cut_at_180(points: list[list[float]]) -> Iterator[list[list[float]]]:
    """Part a line at the date line, or it is drawn round the Earth (RFC 7946, 3.1.9)."""
    part = points[:1]
    for (lon, lat), (next_lon, next_lat) in pairwise(points):
        if abs(next_lon - lon) > 180:
            edge = 180.0 if lon > 0 else -180.0
            across = lat + (next_lat - lat) * (edge - lon) / (next_lon + 2 * edge - lon or 1.0)
            yield [*part, [edge, across]]
            part = [[-edge, across]]
        part.append([next_lon, next_lat])
    yield part


def write_geotiff(
    path: Path, grid: Grid, place: Place, bands: Mapping[str, Floats], about: str
) -> None:
    """Write maps as a GeoTIFF in metres, each a band. It needs the `gis` extra."""
    import rasterio

    cell_m = 1000 * grid.cell_km
    corner = (grid.west - 0.5) * cell_m, (grid.north + 0.5) * cell_m
    layout = {
        "driver": "GTiff",
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": len(bands),
        "dtype": "float32",
        "crs": place.grid_crs("m").to_wkt(),
        "transform": rasterio.Affine(cell_m, 0, corner[0], 0, -cell_m, corner[1]),
    }
    with rasterio.MemoryFile() as memory:  # GDAL would only log a full disk, and carry on
        with memory.open(**layout, compress="deflate") as out:
            out.update_tags(comment=about)
            for number, (description, field) in enumerate(bands.items(), 1):
                out.write(field[::-1].astype(np.float32), number)
                out.set_band_description(number, description)
        with replacing(path) as partial:
            partial.write_bytes(memory.getbuffer())
