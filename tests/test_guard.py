"""No output destroys an input, a study, or a file of another kind."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from fusion_truths import write_truth
from helpers import DATA, NO_WIND, ROOT, cli, contents, design, refused, write_config

import ash3demu

SITES = "site,x_km,y_km\nfarm,2,-6\n"
WINDS = ROOT / "configs/demo-winds.csv"
OLD = DATA / "format-1"
PREDICT = "predict fitted fitted/design.csv"


def refused_at_once(command, monkeypatch):
    """The refusal's message. Nothing may have been computed, and no file changed."""
    for work in (
        "emulators.emulator.Emulator.frames",
        "emulators.emulator.Emulator.per_km3",
        "emulators.emulator.Emulator.in_cells",
        "emulators.base.Training.__init__",
        "analysis.population.Population.admit",
        "analysis.fusion.problem.FusionProblem.fit",
        "analysis.cloud.fitter.Fitter.fit",
    ):
        monkeypatch.setattr(f"ash3demu.{work}", lambda *_, **__: pytest.fail("work began"))
    before = contents(".")
    message = refused(*command.split())
    assert contents(".") == before
    return message


@pytest.fixture
def files(fitted):
    shutil.copytree(OLD, "other")
    shutil.copy(OLD / "advected.nc", "emulator.dat")
    shutil.copy(OLD / "cloud.nc", "cloud.nc")
    shutil.copy(WINDS, "w.csv")
    Path("h").mkdir()
    for name in ("h/curves.csv", "h/sensitivity.csv", "sites.csv"):
        Path(name).write_text(SITES)
    shutil.copy(WINDS, "h/fit.csv")
    Path("inputs.yaml").write_text("winds: {files: h/fit.csv}")
    Path("h/grains.yaml").write_text("grains: curves.csv")
    Path("new.csv").write_text("volume_km3,height_km,grain_mean_phi,wind_file\n1,8,0,w.csv#a\n")
    Path("soft.csv").symlink_to("sites.csv")
    Path("hard.csv").hardlink_to("sites.csv")
    Path("into-other.csv").symlink_to("other/results.csv")
    Path("r-rose.png").symlink_to("w.csv")
    Path("p.csv").write_text("x_km,y_km,z_km,mass_kg\n" + "1,2,3,1\n2,1,4,1\n" * 20)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{PREDICT} -o other/emulator.nc", "a file of the study"),
        (f"{PREDICT} -o into-other.csv", "a file of the study"),
        (f"{PREDICT} -o emulator.dat", "destroy an emulator file"),
        (f"{PREDICT} -o out.csv --maps cloud.nc", "destroy a cloud file"),
        (f"{PREDICT} -o out --maps ./out", "different file names"),
        (f"{PREDICT} -o out.nc", "end its name in .csv"),
        (f"{PREDICT} -o out.csv --maps out.tif", "end its name in .nc"),
        (f"{PREDICT} -o sites.csv --sites soft.csv", "destroy an input"),
        (f"{PREDICT} -o hard.csv --sites sites.csv", "destroy an input"),
        ("predict fitted new.csv -o w.csv", "destroy an input"),
        ("harvest fitted --maps other/results.csv", "a file of the study"),
        ("harvest fitted --maps fitted/advected.nc", "destroy an emulator file"),
        ("harvest fitted --maps w.csv", "destroy another kind"),
        ("winds w.csv -o other/design.csv", "a file of the study"),
        ("winds w.csv -o r.csv", "r-rose.png would destroy an input"),
        ("winds w.csv -o r2.csv --months 13", "1 to 12"),
        ("hazard fitted --sites h/curves.csv -o h", "destroy an input"),
        ("hazard fitted --inputs h/grains.yaml -o h", "destroy an input"),
        ("sensitivity fitted --sites h/sensitivity.csv -o h", "destroy an input"),
        ("invert fitted sites.csv --inputs inputs.yaml -o h", "destroy an input"),
        ("fit fitted -o other/emulator.nc", "a file of the study"),
        ("fit fitted -o other/physics.nc", "another study"),
        ("fit fitted -o cloud.nc", "destroy a cloud file"),
        ("validate fitted -o other/design.html", "a file of the study"),
        ("validate fitted -o sites.html --sites sites.csv", "destroy an input"),
        ("export fitted 0 -o other/emulator.nc", "a file of the study"),
        ("fuse w.csv sites.csv -o other/physics.nc", "destroy an emulator file"),
        ("cloud fit p.csv -o other/physics.nc", "destroy an emulator file"),
        ("cloud density p.csv --histogram -o cloud.nc", "destroy a cloud file"),
        ("cloud density cloud.nc --at sites.csv -o hard.csv", "destroy an input"),
        ("cloud track cloud.nc -o other/results.csv", "a file of the study"),
        ("cloud compare cloud.nc p.csv -o p.csv", "destroy an input"),
        ("cloud compare p.csv p.csv --sizes huge -o c.csv", "no size 'huge'"),
        ("cloud compare p.csv missing.csv -o c.csv", "Cannot read"),
    ],
)
def test_a_bad_output_or_option_is_refused_before_any_work(files, monkeypatch, command, message):
    assert message in refused_at_once(command, monkeypatch)


def test_fuse_refuses_a_map_that_it_could_not_write_before_it_fits(monkeypatch):
    write_truth("downscaler", 0, sites=20, side=8)
    command = "fuse field.csv seen.csv --at at.csv -o out.nc"
    assert "Write a .csv" in refused_at_once(command, monkeypatch)


def test_a_result_in_python_remembers_its_inputs():
    write_truth("downscaler", 0, sites=20, side=8)
    found = ash3demu.fuse("field.csv", "seen.csv", at="at.csv", folds=0)
    for name in ("field.csv", "seen.csv", "at.csv"):
        with pytest.raises(ash3demu.InputError, match="destroy an input"):
            ash3demu.write_fusion(found, name)


def test_a_commands_own_output_is_replaced_but_not_anothers_report(fitted, monkeypatch):
    shutil.copy(OLD / "advected.nc", "mine.nc")
    cli("fit", fitted, "--method", "advected", "-o", "mine.nc")
    assert ash3demu.load_emulator("mine.nc").runs == 60
    for threshold in (1, 2):
        cli("hazard", "mine.nc", "-n", 4, "--no-maps", "--thresholds", threshold, "-o", "h")
    assert pd.read_csv("h/curves.csv")["threshold_kgm2"].tolist() == [2]
    assert "a hazard report" in refused_at_once("invert fitted seen.csv -o h", monkeypatch)


def test_a_study_and_its_emulator_hold_no_path_of_this_machine(tmp_path):
    Path("home/weather").mkdir(parents=True)
    shutil.copy(WINDS, "home/weather/w.csv")
    files = f"{tmp_path}/home/weather/*.csv"
    small = {"cell_km": 10, "x_km": [-20, 20], "y_km": [-20, 20]}
    config = write_config(
        "home/config.yaml", NO_WIND, winds={"files": files, "months": 1}, grid=small
    )
    cli("design", config, "-o", "home/study", "-n", 8)
    cli("run", "home/study")
    cli("fit", "home/study", "--method", "prior")
    Path("home").rename("moved")
    cli("design", "moved/study/config.yaml", "-o", "again")
    assert Path("again/design.csv").read_text() == Path("moved/study/design.csv").read_text()
    Path("moved/study").rename("study")
    ash3demu.validate_fresh("study", 1)
    Path("inputs.yaml").write_text("winds: {months: 1}")
    ash3demu.hazard("study", 2, inputs="inputs.yaml", maps=False, allow_extrapolation=True)
    name = pd.read_csv("study/design.csv")["wind_file"][0]
    Path("new.csv").write_text(
        f"volume_km3,height_km,grain_mean_phi,wind_file\n1,8,0,{tmp_path}/moved/weather/"
        + Path(name).name
    )
    cli("extend", "study", "--from", "new.csv")
    assert not [path for path, held in contents("study").items() if bytes(tmp_path) in held]


def test_a_new_study_goes_into_an_empty_folder():
    Path("study").mkdir()
    assert sorted(path.name for path in design().iterdir()) == [
        "config.yaml",
        "design.csv",
        "study.sqlite",
    ]
