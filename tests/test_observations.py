import gzip
import logging
from pathlib import Path

import numpy as np
import pytest
from helpers import FIELD, needs_field
from hypothesis import given
from hypothesis import strategies as st

from ash3demu.config.sections import Vent
from ash3demu.errors import InputError
from ash3demu.formats.observations import TableOptions, read_observations
from ash3demu.formats.places import positions_km


def read(text, vent=None, timed=False, **options):
    path = text if isinstance(text, Path) else Path("seen.csv")
    if isinstance(text, str):
        path.write_text(text, encoding="utf-8")
    place = vent and Vent.model_validate(vent).place
    return read_observations(
        path, lambda t: positions_km(t, place), TableOptions(**options), timed=timed
    )


def rows(heading, *cells):
    return "\n".join([f"x_km,y_km,{heading}", *(f"{i},0,{c}" for i, c in enumerate(cells))])


@pytest.mark.parametrize(
    ("heading", "unit", "quantity", "value"),
    [
        ("thickness_mm", None, "thickness", 2),
        ("Thickness (cm)", None, "thickness", 20),
        ("thickness", "m", "thickness", 2000),
        ("load [kg/m²]", None, "load", 2),
        ("mass (g/cm2)", None, "load", 20),
        ("value", "g/m2", "load", 0.002),
        ("thickness_in", None, "thickness", 50.8),
        ("T(cm)", None, "thickness", 20),
        ("Total ash thickness in cm", None, "thickness", 20),
        ("Mass per unit area (g cm-2)", None, "load", 20),
        ("Kg/m^2", None, "load", 2),
    ],
)
def test_units(heading, unit, quantity, value):
    found = read(rows(heading, 2), unit=unit)
    assert (found.quantity, found.value[0]) == (quantity, pytest.approx(value))


def test_zeros_traces_and_bounds():
    text = rows("thickness_cm", 0.5, 0, "Trace", "<2", "> 30", "≥4", "tr")
    assert read(text).bound.tolist() == [0, -1, -1, -1, 1, 1, -1]
    assert read(text).value.tolist() == [5, 5, 5, 20, 300, 40, 5]
    assert read(text, detection_limit=0.01).value.tolist() == [5, 0.1, 0.1, 20, 300, 40, 0.1]


@pytest.mark.parametrize(
    ("heading", "error"), [("error", 30), ("sd_mm", 3), ("Error (%)", 3), ("error_percent", 3)]
)
def test_errors_per_site(heading, error):
    found = read(rows(f"thickness_cm,{heading}", "10,3", "10,"))
    assert found.error == pytest.approx([error, 0])


def test_a_row_with_no_value_is_named(caplog):
    logging.getLogger("ash3demu").propagate = True
    assert read(rows("thickness_mm", 1, "", 3, "NA")).lines.tolist() == [2, 4]
    assert "rows 3, 5" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (rows("thickness_spans", 1), {}, "unknown unit"),
        (rows("thickness", 1), {}, "has no unit"),
        (rows("thickness", 1), {"unit": "span"}, "'span' is unknown"),
        (rows("thickness_mm", 1), {"unit": "cm"}, "not in cm"),
        (rows("thickness_mm", -9999), {}, "row 2.*negative"),
        (rows("thickness_mm", 1, "1-Feb"), {}, "row 3.*not a number"),
        (rows("thickness_mm", "7-5"), {}, "not a range"),
        (rows("thickness_mm", "5 kg/m2"), {}, "not a number"),
        (rows("thickness", "5 mm", 7), {}, "has no unit"),
        (rows("thickness_cm,Error (m)", "30,4", "900,3", "2,5"), {}, "position's.*--columns"),
        (rows("Ash thickness (cm),Total thickness (cm)", "1,2"), {}, "two columns"),
        ("lon,lat,thickness_mm\n40°N,20°E,1", {}, "swapped"),
        ("lon,lat,thickness_mm\n20°75'E,40°N,1", {}, "or an angle"),
        (rows("thickness_mm,notes", "<1,GT"), {}, "both"),
        (rows("thickness_mm,error_kgm2", "1,1"), {}, "not in a unit of thickness"),
        (rows("thickness_mm", 1) + "\n0,0,2", {}, "rows 2 and 3 have the same position"),
        ("1 2 3\n4 5 6\n", {}, "--columns"),
        ("1 2 3 4\n4 5 6 7\n", {"columns": "x_km,y_km,thickness_mm"}, "3 columns"),
        ("1 2\n4 5 6\n", {"columns": "x_km,y_km,thickness_mm"}, "row 1: it does not fit"),
        (rows("thickness_mm,date", "1,02/03/2004"), {"timed": True}, "day or the month"),
        (rows("thickness_mm,date", "1,June"), {"timed": True}, "not a date"),
        (rows("value,date,hour", "1,2004-06-30,3"), {"timed": True}, "looks like a time"),
        (rows("thickness_mm,layer", "1,a") + "\n0,0,1,Total", {}, "its own parts"),
        (rows("thickness_mm,layer", "1,a") + "\n0,0,1,A", {}, "given twice"),
        ("road cut 1 1 >6\nb 2 2 5\n", {"columns": "site,x_km,y_km,thickness_mm"}, "row 1"),
    ],
)
def test_refusals(text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)


@pytest.mark.parametrize(
    "form",
    ["2004-06-{}", "{}/06/2004", "6/{}/2004", "{}.6.2004", "200406{}", "200406{}00", "{} Jun 2004"],
)
def test_dates(form):
    found = read(rows("value,date", *(f"1,{form.format(day)}" for day in (10, 20))), timed=True)
    assert found.times.labels() == ["2004-06-10", "2004-06-20"]


def test_layers_add_up_with_their_bounds():
    text = "x_km,y_km,layer,thickness_mm\n0,0,a,2\n1,0,a,>3\n0,0,b,5\n1,0,b,4\n2,0,a,0\n2,0,b,6"
    found = read(text)
    assert (found.value.tolist(), found.bound.tolist()) == ([7, 7, 6], [0, 1, 0])
    assert len(read(text, repeats="keep")) == 6


@given(
    st.lists(st.tuples(st.sampled_from(["", "<", ">"]), st.integers(1, 999)), min_size=1),
    st.sampled_from([",", ";", "\t", "  "]),
    st.sampled_from(["", "x{0}y{0}zr\n", "A survey\n\n", "# 1 2 3\n"]),
)
def test_named_columns_read_every_row(cells, separator, top):
    lines = [separator.join([str(i), "0.5", f"{sign}{n}"]) for i, (sign, n) in enumerate(cells)]
    found = read(top.format(separator) + "\n".join(lines), columns="x_km,y_km,thickness_mm")
    assert found.value.tolist() == [n for _, n in cells]
    assert found.bound.tolist() == [{"": 0, "<": -1, ">": 1}[sign] for sign, _ in cells]


def test_gzip_whole_and_cut_short():
    packed, path = gzip.compress(rows("thickness_mm", *range(1, 500)).encode()), Path("a.csv.gz")
    path.write_bytes(packed)
    assert len(read(path)) == 499
    path.write_bytes(packed[:-40])
    with pytest.raises(InputError, match="not a whole gzip"):
        read(path)


@needs_field
def test_field_files_as_they_come():
    vent = {"crs": "EPSG:32616", "easting": 532400, "northing": 1382525}
    whole = read(FIELD / "cerro_negro_1992/cerro_negro_92.dat", vent)
    layers = read(FIELD / "cerro_negro_1992/cerro_negro.csv", vent)
    assert (len(whole), whole.quantity) == (75, "load")
    assert np.hypot(*whole.km.T).max() == pytest.approx(13.2, abs=0.1)
    assert layers.value[0] == pytest.approx(whole.value[0], abs=0.2)

    vent = {"crs": "EPSG:32626", "easting": 634109, "northing": 4180765}
    fogo = read(FIELD / "fogo_a/FogoA.csv", vent, columns="easting,northing,thickness_mm,notes")
    assert np.bincount(fogo.bound + 1).tolist() == [8, 199, 42]

    vent = {"lon": -122.18, "lat": 46.2}
    helens = read(FIELD / "msh_1980/sample_mpua.xy", vent, columns="lon,lat,load_kgm2,site")
    assert (len(helens), helens.names[0]) == (169, "ASW6_24_1")
    assert np.hypot(*helens.km.T).max() == pytest.approx(744, abs=3)


@pytest.mark.parametrize(
    ("layers", "value", "bound"),
    [(("10", "NA"), 10, 1), (("100", "<2"), 101, 0), (("1", "<8"), 9, -1), ((">5", "<1"), 5, 1)],
)
def test_a_layer_that_is_missing_or_bounded(layers, value, bound):
    lines = (f"0,0,{cell},{i},1992-04-1{i}" for i, cell in enumerate(layers))
    found = read("\n".join(["x_km,y_km,thickness_mm,layer,date", *lines]))
    assert (found.value.tolist(), found.bound.tolist()) == ([value], [bound])


@pytest.mark.parametrize(
    "others", ["total_mm", "load_gm2,load_error", "Md,sigma", "sd_phi", "SD (µm)"]
)
def test_other_quantities_columns_are_not_taken_for_the_deposit_or_its_error(others):
    found = read(rows(f"thickness_cm,{others}", "2" + ",7" * len(others.split(","))))
    assert (found.value[0], found.error[0]) == (20, 0)


def test_the_errors_of_layers_add_in_quadrature():
    found = read("x_km,y_km,layer,thickness_mm,error_mm\n0,0,a,10,3\n0,0,b,20,4\n1,0,a,5,1")
    assert found.error.tolist() == [5, 1]


def test_skipped_rows_are_really_left_out():
    found = read(rows("thickness_mm", 1, 2, 3))
    assert found.within(found.km[:, 0] != 1, "the map", skip=True).value.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("cell", "value", "bound", "error"),
    [
        ("1-2mm", 1.5, 0, 12**-0.5),
        ("5 mm to 1.5 cm", 10, 0, 10 * 12**-0.5),
        ("1 \u2013 2", 15, 0, 10 * 12**-0.5),
        ("0-1", 10, -1, 0),
        ("<1mm", 1, -1, 0),
        ("60+", 600, 1, 0),
        ("12 ± 3", 120, 0, 30),
        ("ca. 4", 40, 0, 0),
        ("1e-1", 1, 0, 0),
    ],
)
def test_ranges_and_units_in_cells(cell, value, bound, error):
    found = read(rows("thickness_cm", cell))
    assert [*found.value, *found.bound, *found.error] == pytest.approx([value, bound, error])


def test_a_unit_that_only_the_cells_give():
    assert read(rows("thickness", "3 cm", "5mm", "<1 cm")).value.tolist() == [30, 5, 10]


@pytest.mark.parametrize(
    ("heading", "cells", "error"),
    [("error_m", "0.03", 30), ("error", "10%", 10), ("error (m),thickness_error", "8,2", 20)],
)
def test_errors_that_are_the_deposits(heading, cells, error):
    assert read(rows(f"thickness_cm,{heading}", f"10,{cells}")).error == pytest.approx([error])


@pytest.mark.parametrize(
    "text",
    [
        "Long;Lat\n-70,5125;-33,25",
        "Longitude (°W);Latitude (°S)\n70.5125;33.25",
        "Longitude (+E, -W);Latitude (N/S)\n-70.5125;-33.25",
        "lon_dd;Latitude (WGS84)\n70.5125W;S 33.25",
        "lon;lat\n70°30'45\"W;33°15'S",
        "lon;lat\n-70 30 45;-33:15:00",
        "lon;lat\nW70º 30,75\u2032;\u221233.25°",
    ],
)
def test_degrees_as_people_write_them(text):
    text = text.replace("\n", ";thickness_mm\n") + ";1"
    assert read(text, {"lon": -70.5125, "lat": -33.25}).km[0] == pytest.approx([0, 0], abs=1e-6)


def test_a_column_in_our_own_words_comes_before_one_in_others():
    heading = "load_kgm2,Total thickness (cm),Site ID,Site code,name"
    found = read(rows(heading, "5,7,a,b,c"))
    assert (found.quantity, found.value[0], found.names[0]) == ("load", 5, "c")


def test_cells_with_spaces_in_a_table_of_spaces():
    found = read("x_km y_km thickness_mm site\n0 0 12 cm Old Mill\n1 0 < 5 mm B\n2 0 7 # wet")
    assert (found.value.tolist(), found.bound.tolist()) == ([120, 5, 7], [0, -1, 0])
    assert found.names.tolist() == ["Old Mill", "B", ""]
    assert read("0 0 5 a b\n1 0 6 c", columns="x_km,y_km,thickness_mm,-").value.tolist() == [5, 6]


@pytest.mark.parametrize(
    "text",
    [
        "lat,lon,thickness\n°N,deg W,cm\n0,87,5",
        "Easting (UTM 16N),Northing (m N),Mean thickness (cm)\n500 000,0,5",
    ],
)
def test_headings_that_say_more_of_the_position(text):
    found = read(text, {"lon": -87, "lat": 0, "crs": "EPSG:32616"})
    assert [*found.km[0], *found.value] == pytest.approx([0, 0, 50], abs=1e-6)


def test_only_exact_copies_are_left_out():
    text = "site,x_km,y_km,thickness_mm\nA,0,0,5\nA,0,0,5.0\nA,0,0,6\nB,0,0,5"
    assert read(text, repeats="keep").lines.tolist() == [2, 4, 5]
    assert read(text, repeats="sum").value.tolist() == [21]


def test_named_columns_with_a_commented_first_row_and_names_of_any_length(caplog):
    logging.getLogger("ash3demu").propagate = True
    text = "#0 0 9\n1 0 5\n2 0 6 Old Mill, north side\n"
    found = read(text, columns="x_km,y_km,thickness_mm,site")
    assert found.names.tolist() == ["", "Old Mill, north side"] and "row 1 as a" in caplog.text


@needs_field
def test_other_tools_field_files():
    mazama = read(FIELD / "others/thickness_expanded.txt", {"lon": -122.1, "lat": 42.9})
    assert (len(mazama), mazama.value[0], mazama.names[0]) == (72, 640, "B21_46 Mount Bachelor")
    vent = {"crs": "EPSG:32613", "easting": 645110, "northing": 2158088}
    path, columns = FIELD / "others/colima_59wgs84z13.xyz", "easting,northing,-,load_kgm2"
    colima = read(path, vent, columns=columns)
    assert (len(colima), colima.value[0]) == (59, 417.2)


@pytest.mark.parametrize(
    ("last", "sites"),
    [("Moyenne,3,4,27.5", 4), (",12,16,110", 4), (",,Alls,110", 4), ("E,3,5,27.5", 5)],
)
def test_a_row_of_sums_or_means_by_any_name(last, sites):
    rows = "site,x_km,y_km,thickness_mm\nA,-9,1,5\nB,0,-9,15\nC,1,22,30\nD,20,2,60\n"
    assert len(read(rows + last)) == sites


@pytest.mark.parametrize(
    "text",
    [
        rows("thickness,unit", "2,cm", "5,mm"),
        rows("value,unit", "0.02,m", "0.5,cm"),
        rows("Espesor (cm),unit", "2,A", "0.5*,B"),
        rows("Bulk thickness of ash (mm)", "20", "5", "\u2014"),
    ],
)
def test_other_ways_to_say_a_thickness(text):
    found = read(text)
    assert (found.quantity, found.value.tolist()) == ("thickness", pytest.approx([20, 5]))


def test_minutes_in_columns_of_their_own_are_not_passed_over():
    with pytest.raises(InputError, match="degrees and minutes are in separate columns"):
        read("lat_deg,lat_min,lon_deg,lon_min,thickness_mm\n40,6,20,6,1", {"lon": 20, "lat": 40})
