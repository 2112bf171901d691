"""The docs' links and examples."""

import re
import shlex
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
from cloud_truths import sheared_plume
from helpers import FIELD, ROOT, cli, needs_field
from own_setups import write_control

from ash3demu.cli import main
from ash3demu.config.config import Config
from ash3demu.core.inputs import INPUTS
from ash3demu.formats.observations import TableOptions, read_observations

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = {"st-helens.md": "msh_1980", "cerro-negro.md": "cerro_negro_1992"}
SYNOPSES = [
    "emulators.md",
    "which-emulator.md",
    "hazard.md",
    "invert.md",
    "fuse.md",
    "winds.md",
    "weather-files.md",
    "physics.md",
]
SMALL = {"design": ["-n", 16], "sensitivity": ["-n", 16], "hazard": ["-n", 4]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_every_key_and_input_is_documented():
    text = (ROOT / "docs/config.md").read_text()
    assert not [name for name in (*Config.model_fields, *INPUTS) if f"`{name}`" not in text]


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line.removeprefix("ash3demu ") for line in lines if line.startswith("ash3demu ")]


def run_small(line, **extra):
    """Without its [optional] parts, and with the shell's patterns filled in."""
    words = shlex.split(re.sub(r"\[.*\]", "", line))
    words = [
        str(w) for word in words for w in (sorted(Path().glob(word)) if "*" in word else [word])
    ]
    cli(*words, *{**SMALL, **extra}.get(words[0], []))


def options_of(command):
    below = getattr(command, "commands", {}).values()
    own = {name for one in command.params for name in (*one.opts, *one.secondary_opts)}
    return {name for name in own if name.startswith("--")}.union(*map(options_of, below))


def test_every_option_in_the_docs_exists():
    text = "".join(page.read_text() for page in PAGES)
    assert set(re.findall(r"--[a-z][\w-]+", text)) - options_of(main) == {"--help", "--qos"}


def test_every_page_with_commands_is_run():
    with_commands = {page.name for page in PAGES if commands(page)}
    assert with_commands == {
        *TUTORIALS,
        *SYNOPSES,
        "README.md",
        "tutorial.md",
        "ash3d.md",
        "batches.md",
        "cloud.md",
        "config.md",
        "own-setup.md",
        "weather.md",
        "forecast.md",
        "particles.md",
    }


def test_the_tutorial_and_the_readme():
    Path("new.csv").write_text(blocks("tutorial.md", "csv")[0])
    for line in commands("tutorial.md"):
        run_small(line)
    assert pd.read_csv("predicted.csv")["extrapolated"].tolist() == [False, True]
    for line in commands(ROOT / "README.md"):
        if line.replace("docs/examples/", "") not in commands("tutorial.md") + commands(
            "forecast.md"
        ):
            run_small(line)
    assert len(pd.read_csv("predicted.csv")) == 16 and Path("hazard/report.html").exists()


@needs_field
@pytest.mark.parametrize("page", TUTORIALS)
def test_the_tutorials_on_field_files(page):
    shutil.copytree(FIELD / TUTORIALS[page], ".", dirs_exist_ok=True)
    shutil.copytree(ROOT / "docs/examples", ".", dirs_exist_ok=True)
    fixed = "suzuki_a=3 grain_mean_phi=-1 grain_sd_phi=1 height_km=7"
    fixed += " wind_file=era5/cerro_19920410_2100.dat"
    if page == "st-helens.md":
        fixed = "suzuki_a=3 diffusivity_m2s=9000 height_factor=1 wind_turn_deg=-11 wind_factor=1"
        fixed += " aggregate_mean_phi=2.5 aggregate_sd_phi=0.3 aggregate_fraction=0.8"
    for line in commands(page):
        run_small(line, validate=["--fresh", 2], invert=[f"--fix={one}" for one in fixed.split()])
    assert list(Path().glob("*/report.html"))


def test_the_synopses(fitted):
    cli("harvest", fitted, "--maps", "maps.nc")
    with netCDF4.Dataset("maps.nc") as data:
        x, y = np.meshgrid(data["x"][:], data["y"][:])
        cells = pd.DataFrame({"x_km": x.ravel(), "y_km": y.ravel()})
        cells["thickness_mm"] = data["thickness"][0].data.ravel()
    cells.to_csv("FIELD", index=False)
    cells.nlargest(40, "thickness_mm")[::4].to_csv("OBSERVATIONS", index=False)
    shutil.copy(fitted / "design.csv", "SCENARIOS.csv")
    fixed = pd.read_csv("SCENARIOS.csv").loc[0, ["height_km", "grain_mean_phi", "wind_max_ms"]]
    names = {
        "STUDY": fitted,
        "EMULATOR": fitted,
        "SOURCE": fitted,
        "FILE...": ROOT / "configs/demo-winds.csv",
        "N": 2,
    }
    fixes = [f"--fix={name}={value}" for name, value in fixed.items()]
    for page in SYNOPSES:
        names["DIR"] = Path(page).stem
        for line in commands(page):
            line = " ".join(shlex.quote(str(names[w])) if w in names else w for w in line.split())
            line = line.replace("--method physics,", "--method ")  # the tutorial validates that
            quick = [] if "--fresh" in line else ["--method", "raw"]
            run_small(line, fit=["-o", "other.nc", *quick], validate=quick, invert=fixes)
    truth = pd.read_csv("SCENARIOS.csv")["volume_km3"][0]
    assert pd.read_csv("invert/posterior.csv")["volume_km3"].median() == pytest.approx(
        truth, rel=0.03
    )


def test_the_page_on_batches():
    for line in commands("batches.md"):
        run_small(line, design=["-n", 1], extend=["-n", 1])
    results = pd.read_csv("study/results.csv")
    assert results["site"].tolist() == ["target", "village"] * 2
    assert set(results["status"]) == {"done"}


def test_the_page_on_configs():
    Path("volcano.yaml").write_text(blocks("config.md", "yaml")[0])
    for line in commands("config.md"):
        run_small(line)
    assert len(pd.read_csv("study/design.csv")) == 16

    Path("grains.csv").write_text(blocks("config.md", "csv")[1])
    without_sizes = re.sub(r".*(grain_|particle_).*\n", "", Path("volcano.yaml").read_text())
    Path("classes.yaml").write_text(without_sizes + "grains: grains.csv")
    cli("design", "classes.yaml", "-n", 1, "-o", "classes")
    cli("export", "classes", 0, "-o", "inputs")
    folders = [folder.name for folder in Path("inputs").iterdir()]
    assert len(folders) == 4 and "phi1-density2600-shape0.7" in folders


def test_the_page_on_real_weather():
    shutil.copy(ROOT / "docs/examples/weather.yaml", ".")
    for line in commands("weather.md"):
        cli(*line.split())
    exec(blocks("weather.md", "python")[0], {})
    real, steady = (pd.read_csv(f"{name}/results.csv") for name in ("real", "steady"))
    assert (
        real["arrival_h"].isna().tolist() == [True, False, False] and Path("weather.png").exists()
    )
    assert real["thickness_mm"][2] > 1.5 * steady["thickness_mm"][2]


def test_the_page_on_particles():
    for line in commands("particles.md"):
        run_small(line)
    exec(blocks("particles.md", "python")[0], {})
    assert netCDF4.Dataset("fall.nc")["site_thickness"].shape == (20, 2)


def test_the_cloud_page():
    parts = [sheared_plume(300, seed).assign(time=seed // 2, size=seed % 2) for seed in range(4)]
    pd.concat(parts).to_csv("particles.csv", index=False)
    parts[0][:5].drop(columns="time").to_csv("points.csv", index=False)
    Path("pairs.csv").write_text("measured,modelled\n1,2\n3,4\n")
    for line in commands("cloud.md"):
        run_small(line)
    assert len(pd.read_csv("at-points.csv")) == 10 and len(pd.read_csv("parting.csv")) == 2


def test_the_page_on_real_ash3d(real_ash3d):
    for line in commands("ash3d.md"):
        run_small(line.replace("/path/to/Ash3d", real_ash3d), design=["-n", 2])
    assert set(pd.read_csv("study/results.csv")["status"]) == {"done"}


def test_the_page_on_own_setups(real_ash3d):
    write_control(".")
    for line in commands("own-setup.md"):
        cli(*line.replace("/path/to/Ash3d", real_ash3d).split())
    assert pd.read_csv("study/results.csv")["thickness_mm"][0] > 0 and Path("maps.nc").exists()


def test_the_example_of_observations():
    Path("seen.csv").write_text(blocks("observations.md", "csv")[0])
    found = read_observations(Path("seen.csv"), lambda table: np.eye(3, 2), TableOptions())
    assert (found.value.tolist(), found.bound.tolist()) == ([310, 600, 310], [0, 1, -1])


def test_the_python_example():
    exec(blocks("python.md", "python")[0].replace("(emulator, 100)", "(emulator, 4)"), {})
    assert len(pd.read_csv("hazard/curves.csv")) == 11
