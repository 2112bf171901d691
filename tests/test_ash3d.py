"""Inputs and checks. A stand-in gives each kind of bad output, and the real binary the rest."""

import time
from contextlib import nullcontext
from pathlib import Path
from threading import Event

import netCDF4
import numpy as np
import pandas as pd
import pytest
from helpers import (
    DATA,
    ONE_SIZE,
    ROOT,
    Fake,
    case,
    cli,
    design,
    maps,
    refused,
    simulate,
    status,
    write_config,
)

from ash3demu.physics.grid import Grid
from ash3demu.simulators.ash3d import launch, scratch
from ash3demu.simulators.ash3d.parameters import parameters_set, parameters_used, require_used
from ash3demu.simulators.ash3d.read import log_excerpt
from ash3demu.simulators.ash3d.simulator import Ash3d, ash3d_inputs
from ash3demu.simulators.base import Cancelled, Deadline, Deposit, RunFailed, accept
from ash3demu.simulators.builtin.simulator import Builtin

TEMPLATE = (ROOT / "templates" / "control.inp.j2").read_text()


def edited(*pairs):
    text = TEMPLATE
    for old, new in pairs:
        assert old in text
        text = text.replace(old, new)
    return text


@pytest.mark.parametrize(
    ("mode", "state", "reason"),
    [
        ("nan", "failed", "NaN"),
        ("unwritten", "failed", "NaN"),
        ("zero", "failed", "does not hold the ash"),
        ("snapshot", "failed", "does not hold the ash"),
        ("half-erupted", "failed", "0.76000 km3 instead of 1"),
        ("aloft", "unfinished", "1.00%"),
        ("killed", "failed", "has no tn"),
        ("truncated", "failed", "damaged"),
        ("elsewhere", "failed", "wrote no deposit.nc"),
        ("moved", "failed", "grid is not the one"),
        ("ignored", "failed", "AIRBORNE_THRESH"),
        ("silent", "failed", "does not show a finished run"),
        ("crash", "failed", "signal 11"),
        ("error", "failed", "code 1: ERROR: No space left"),
    ],
)
def test_bad_output_is_refused_with_its_inputs_and_log(fake, mode, state, reason):
    fake.behave(mode)
    with pytest.raises(RunFailed, match=reason) as caught:
        simulate(Ash3d.find(fake.binary), case())
    assert caught.value.status == state
    assert set(caught.value.files) == {"ash3d.inp", "wind.txt", "ash3d.log"}
    assert "stand-in started" in caught.value.files["ash3d.log"]
    assert not any(Path("scratch").iterdir())


@pytest.mark.parametrize(
    ("shares", "outflow", "reason"),
    [([1.1, -0.1], 0, "below zero"), ([0.5, 0.5], 0.01, "more ash came down")],
)
def test_a_deposit_that_cannot_be_is_refused(shares, outflow, reason):
    run = case()
    with pytest.raises(RunFailed, match=reason):
        accept(run, Deposit(np.array([shares]) * run.mm_per_cell, 1, 1, outflow, 2))


def test_a_template_cannot_change_a_density_behind_the_studys_back(fake):
    with pytest.raises(RunFailed, match="DepositDensity: 1000 against 1300"):
        simulate(Ash3d.find(fake.binary, edited(("{{ deposit_density_kgm3 }}", "1300"))), case())


def test_both_ends_of_a_long_log_are_kept():
    Path("log").write_text("first\n" + "a step\n" * 100_000 + "Normal completion")
    text = log_excerpt(Path("log"))
    assert text.startswith("first") and text.endswith("Normal completion") and len(text) < 50_000


def test_each_run_is_alone_with_no_settings_or_stdin(fake, monkeypatch):
    monkeypatch.setenv("ASH3DCFL", "0.3")
    for _ in range(2):
        assert simulate(Ash3d.find(fake.binary), case()).thickness_mm.max() > 0
    first, second = fake.calls
    assert first["cwd"] != second["cwd"]
    assert (first["stdin"], "ASH3DCFL" in first["env"]) == ("", False)


def test_a_binary_that_takes_no_step_is_ended(fake, monkeypatch):
    fake.behave("hang")
    monkeypatch.setattr(launch, "STALL_S", 0.5)
    with pytest.raises(RunFailed, match="hung"):
        simulate(Ash3d.find(fake.binary), case())
    assert not fake.alive()


def test_a_binary_replaced_during_a_batch_is_noticed(fake):
    simulator = Ash3d.find(fake.binary)
    fake.binary.write_text(fake.binary.read_text() + "\n")
    with pytest.raises(RunFailed, match="not the one"):
        simulate(simulator, case())


def test_a_missing_binary_names_both_ways_forward(monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    message = refused("run", design(simulator="ash3d"))
    assert "--ash3d" in message and "--simulator builtin" in message
    assert status()["pending"] == 4


def test_inputs_stay_within_what_ash3d_reads():
    awkward = {"wind_from_deg": 123.456789123, "wind_width_km": 0.7, "duration_h": 1 / 3}
    run = case(layer_km=0.1 / 1.5, height_km=64.123456789, **awkward)
    files = ash3d_inputs(run, None)
    assert (
        max(len(line.split("#")[0]) for text in files.values() for line in text.splitlines()) <= 80
    )
    rows = np.loadtxt(files["wind.txt"].splitlines()[3:])
    assert len(rows) < 300 and (np.diff(rows[:, 0]) > 0).all() and (np.diff(rows[:, 3]) < 0).all()
    assert rows[0, [0, 3, 4]].tolist() == [0, 1013.25, 15]  # from the ground, in hPa and Celsius
    assert rows[-1, 0] == pytest.approx(1000 * run.column.layers * run.domain.layer_km)


@pytest.mark.parametrize(
    ("template", "inputs", "message"),
    [
        (TEMPLATE + "{{ heigth }}", {}, "'heigth' is undefined"),
        (TEMPLATE + "{% if %}", {}, "Template, line"),
        (TEMPLATE + "{{ bins.__class__.__mro__ }}", {}, "unsafe"),
        (TEMPLATE + "1 " * 45, {}, "past column 80"),
        (edited(("{{ height_km }}", "8")), {}, "never uses height_km"),
        (TEMPLATE, {"cfl": [0.5, 0.8]}, "'cfl' is neither"),
        (TEMPLATE, {"zpadding": [1.3, 2]}, "cannot name an extra input"),
    ],
    ids=range(7),
)
def test_a_bad_template_is_refused_at_design(template, inputs, message):
    Path("own.j2").write_text(template)
    config = write_config(inputs=inputs, template="own.j2", simulator="ash3d")
    assert message in refused("design", config, "-o", "study")
    assert not Path("study").exists()


def test_a_template_gets_its_extra_inputs_and_only_ash3d_runs_it(fake):
    Path("own.j2").write_text(edited(("DT_MAX", "CFL = {{ cfl }}\nDT_MAX")))
    design(2, {"cfl": [0.5, 0.7], **ONE_SIZE}, template="own.j2", simulator="ash3d")
    Path("own.j2").write_text("edited afterwards")
    assert "custom template" in refused("run", "study", "--simulator", "builtin")
    cli("run", "study", "--ash3d", fake.binary)
    cli("export", "study", 1, "-o", "out")
    cfl = pd.read_csv("study/results.csv")["cfl"][1]
    assert 0.5 <= cfl <= 0.7 and f"CFL = {cfl:.9g}\n" in Path("out/phi0/ash3d.inp").read_text()


def with_lines(*lines):
    return edited(("DT_MAX", "\n".join([*lines, "DT_MAX"])))


def test_a_parameter_that_only_the_log_echoes_and_another_block_pass(fake):
    template = with_lines("Imp_fac = 1") + "OPTMOD=OTHER\n depth = 3\n" + "*" * 20
    template = template.replace("ash3demu unit run", " H = 10 km")
    assert simulate(Ash3d.find(fake.binary, template), case()).thickness_mm.max() > 0


# As real Ash3d words them.
LOG = """
   Resetting Imp_fac from   0.50000000000000000      to    1.0000000000000000
   Resetting useWindVars to  T
   Resetting StopValue_FracAshDep from    0.0000000000000000      to   0.98999999999999999
"""


@pytest.mark.parametrize(
    ("lines", "fault"),
    [
        ("Imp_fac = 1d0 # implicit\nuseWindVars=1\nCFL = .8,\ncdf_url = a.org", None),
        ("useRestartVars = 0\n***\nOPTMOD=OTHER\nsmoothing = 2", None),
        ("Imp_fac = 0.7", "Imp_fac: 0.7 against 1"),
        ("Imp_fac = half", "Imp_fac: half against 1"),
        ("useWindVars = 0", "useWindVars: 0 against 1"),
        ("CFL 0.5", "CFL: 0.5 against 0.8"),
        ("Imp_fact = 1", "Imp_fact: it is misspelt"),
        ("\nuseMoistureVars = 1", "useMoistureVars: .* unbroken"),
        ("***\nOPTMOD=RESETPARAM\nImp_DT_fac = 2", "Imp_DT_fac"),
        ("StopValue_FracAshDep = 0.99", "line 4 of block 3 overrules"),
    ],
)
def test_parameters_against_what_ash3d_reports(lines, fault):
    used = parameters_used({"CFL": np.float32(0.8), "b3l4": "no"}, LOG, has_concentrations=False)
    with pytest.raises(RunFailed, match=fault) if fault else nullcontext():
        for name, asked in parameters_set(f"OPTMOD=RESETPARAMS\n{lines}\n"):
            require_used(name, asked, used)


def test_the_solve_before_a_run_of_several_sizes_obeys_the_deadline(fake, monkeypatch):
    monkeypatch.setattr(
        "ash3demu.simulators.ash3d.simulator.supervise", None
    )  # it must not get this far
    simulator, run, stop = Ash3d.find(fake.binary), case({0: 0.5, 1: 0.5}), Event()
    with pytest.raises(RunFailed, match="wall-time limit") as caught:
        simulate(simulator, run, seconds=0)
    assert caught.value.status == "unfinished"
    stop.set()
    with pytest.raises(Cancelled):
        simulator.simulate(run, Deadline.start(300, stop))


def test_another_machine_uses_its_own_copy_of_the_same_binary(fake, monkeypatch):
    found_there = Ash3d.find(fake.binary)
    here = Fake(fake.folder.rename(fake.folder.with_name("here")))
    monkeypatch.setenv("PATH", "/nonexistent")
    with pytest.raises(RunFailed, match="not found, so set \\$ASH3D"):
        simulate(found_there, case())
    monkeypatch.setenv("ASH3D", str(here.binary))
    simulate(found_there, case())
    here.binary.write_text(here.binary.read_text() + "\n")
    with pytest.raises(RunFailed, match="not the one"):
        simulate(found_there, case())
    assert len(here.calls) == 1


@pytest.mark.parametrize("differs", ["host name", "kernel"])
def test_scratch_of_another_machine_is_spared_until_its_run_cannot_be_alive(differs, monkeypatch):
    with monkeypatch.context() as elsewhere:
        if differs == "host name":
            elsewhere.setattr("socket.gethostname", lambda: "node-2")
        else:
            Path("boot_id").write_text("another")
            elsewhere.setattr(scratch, "_BOOT_ID", Path("boot_id"))
        elsewhere.setattr("fcntl.flock", lambda *_: None)  # its locks do not reach us
        with scratch.scratch_folder(30 * 86400) as theirs:
            elsewhere.undo()
            now = time.time()
            for days, kept in ((0, True), (31, True), (38, False)):
                monkeypatch.setattr(scratch, "time", lambda days=days: now + days * 86400)
                scratch.remove_abandoned_scratch()
                assert theirs.exists() == kept


def test_scratch_of_this_machine_goes_as_soon_as_its_lock_is_free(monkeypatch):
    with monkeypatch.context() as killed:
        killed.setattr("shutil.rmtree", lambda *_, **__: None)
        with scratch.scratch_folder(60) as abandoned:
            pass
    with scratch.scratch_folder(float("inf")) as live:
        assert abandoned.exists()
        scratch.remove_abandoned_scratch()
        assert (abandoned.exists(), live.exists()) == (False, True)


# The rest needs the real binary.


# With those of the bundled template, these are all that Ash3d obeys.
PARAMETERS = """
LAM_GS_THRESH=200 GRAV=9.8 RAD_EARTH=6370 CFL=0.7 DT_MIN=2d-5 Imp_fac=1 Imp_DT_fac=2
DEPO_THRESH=0.1 DEPRATE_THRESH=0.1 CLOUDCON_THRESH=0.2 CLOUDCON_GRID_THRESH=1e-8
CLOUDLOAD_THRESH=0.01 THICKNESS_THRESH=0.001 DBZ_THRESH=-10 VelMod_umb=2 lambda_umb=0.3
N_BV_umb=0.01 k_entrainment_umb=0.2 SuzK_umb=10 useMoistureVars=0 useVz_rhoG=0 useVz_rhoG=1
useWindVars=1 useOutprodVars=1 useRestartVars=0 cdf_institution=IMO cdf_run_class=2 cdf_url=a.org
"""


@pytest.mark.parametrize("line", PARAMETERS.split())
def test_real_ash3d_takes_each_of_its_parameters(real_ash3d, line):
    assert simulate(Ash3d.find(real_ash3d, with_lines(line)), case()).thickness_mm.max() > 0


@pytest.mark.parametrize("name", ["single-sizes", "setting-one"])
def test_real_ash3d_gives_the_reference_rows(real_ash3d, name):
    real = pd.read_csv(DATA / f"{name}.csv")[:4]
    real.to_csv("rows.csv", index=False)
    cli("design", DATA / f"{name}.yaml", "--from", "rows.csv", "-o", "study")
    cli("run", "study", "--ash3d", real_ash3d)
    ours = pd.read_csv("study/results.csv")["thickness_mm"]
    assert (abs(ours - real["thickness_mm"]) / (real["thickness_mm"] + 200)).max() < 1e-4
    if name == "single-sizes":
        with netCDF4.Dataset(DATA / "single-sizes-maps.nc") as data:
            assert abs(maps()[0] - data["thickness"][:4]).max() < 1


@pytest.mark.parametrize(
    "run",
    [
        *(
            case(layer_km=dz, height_km=h)
            for dz, h in [(0.1, 1.2), (0.2, 2.4), (0.3, 2.7), (1, 10)]
        ),
        case(height_km=3.1),
        case(height_km=65, layer_km=2, wind_peak_km=40),
        case({-2: 1.0}, Grid(2, -1, 1, -1, 1), layer_km=0.1, height_km=25, duration_h=0.02),
        case(
            grid=Grid(0.05, -6, 5, -6, 5),
            height_km=0.5,
            layer_km=0.1,
            diffusivity_m2s=10,
            duration_h=0.05,
        ),
        case({-4: 1.0}, Grid(5, -2, 2, -2, 2), duration_h=24),
        case(duration_h=0.001),
        case({4: 1.0}, wind_max_ms=0),
        case({4: 1.0}, wind_max_ms=0, max_step_h=0.1),
        case({3: 1.0}, Grid(2, -6, 0, 0, 6), wind_max_ms=0),
        case({2: 1.0}, wind_max_ms=80, diffusivity_m2s=0),
        case(source="line", wind_from_deg=50, shape_factor=1),
        case(source="suzuki", suzuki_a=4, wind_from_deg=270, deposit_density_kgm3=1400),
        case({-2: 0.3, 0: 0.69999, 2: 1e-5}, magma_density_kgm3=2800),
    ],
)
def test_the_simulators_agree_where_ash3d_has_traps(real_ash3d, run):
    real, ours = simulate(Ash3d.find(real_ash3d), run), simulate(Builtin(), run)
    assert abs(ours.thickness_mm - real.thickness_mm).max() <= 2e-3 * real.thickness_mm.max() + 1e-9
    assert ours.outflow_km3 == pytest.approx(real.outflow_km3, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (("{{ source }}", "pont"), "instead of 1|NaN|code 1"),
        (("{{ volume_km3 }}", "0"), "instead of 1"),
        (("{{ duration_h }}", "0"), "instead of 1|NaN"),
        (("{{ bin.shape }}", "1.1"), "NaN|signal|code"),
        (("{{ zpadding }}", "1.01"), "NaN"),
        (("{{ simulated_h }}", "0.5"), "instead of 1"),
        (("{{ simulated_h }}", "1.2"), "still aloft"),
        (("no                           # the 99%", "yes #"), "still aloft"),
        (("OPTMOD=RESETPARAMS", "OPTMOD=RESETPARAM"), "did not use"),
        (("DT_MAX", "dt_max"), "did not use"),
        (("DT_MAX", "Imp_fact = 1\nDT_MAX"), "parameter Imp_fact"),
        (("DT_MAX", "Imp_fac\t= 1\nDT_MAX"), "parameter Imp_fac"),
        (("DT_MAX", "VelMod_umb = 3\nDT_MAX"), "3 against 1"),
        (("DT_MAX", "StopValue_FracAshDep = 0.5\nDT_MAX"), "overrules"),
        (("DT_MAX", "useRestartVars = 1\nDT_MAX"), "overrules"),
        (("{{ zpadding }}", "{{ zpadding }}\n# note\nuseWindVars = 1"), "parameter useWindVars"),
        (("{{ output_file }}", "s/o.nc"), "wrote no"),
        (("{{ deposit_density_kgm3 }}", "1300"), "DepositDensity"),
        (("{{ corner_x_km }}", "-9"), "grid is not"),
    ],
)
def test_silent_failures_of_real_ash3d_are_caught(real_ash3d, change, reason):
    with pytest.raises(RunFailed, match=reason):
        simulate(Ash3d.find(real_ash3d, edited(change)), case(), seconds=60)


def test_real_ash3d_leaves_fine_ash_unfinished(real_ash3d):
    design(1, {"grain_mean_phi": 9, "grain_sd_phi": 0, "wind_max_ms": 0}, bins={"phi": [9, 9]})
    cli("run", "study", "--simulator", "ash3d", "--ash3d", real_ash3d, code=1)
    assert status()["unfinished"] == 1
