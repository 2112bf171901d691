"""The CPU time of each command, beside that of another checkout of ash3demu.

Usage: releases.py CHECKOUT. Both get the same config, with its bins, step and extent stated, so
that they do the same job whatever their defaults are.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from common import ROOT, cli, markdown

CONFIG = """
seed: 5
simulator: builtin
inputs:
  volume_km3: {log: [0.005, 0.5]}
  height_km: [8, 20]
  grain_mean_phi: [-2, 1]
  grain_sd_phi: [1, 2]
  wind_peak_km: [9, 13]
  wind_width_km: 6
  wind_max_ms: [5, 25]
  wind_from_deg: [-20, 20]
  duration_h: 1
  diffusivity_m2s: 3000
  particle_density_kgm3: 1000
bins: {phi: [-4, 3]}
grid: {cell_km: 2, x_km: [-30, 30], y_km: [-70, 20], max_step_h: 1}
sites: {middle: [0, -20]}
"""
# Each with its size in the timed round. A small round before it compiles the code.
COMMANDS = [
    ("design config.yaml -o many -n {}", 10_000),
    ("design config.yaml -o few -n {}", 400),
    ("design config.yaml -o study -n {}", 80),
    ("run study", 0),
    ("status study", 0),
    ("harvest study --maps simulated.nc", 0),
    ("fit study --method advected", 0),
    ("predict study many/design.csv -o advected.csv", 0),
    ("fit study", 0),
    ("predict study many/design.csv -o physics.csv", 0),
    ("predict study few/design.csv -o few.csv --maps emulated.nc", 0),
    ("sensitivity study -o indices -n {}", 512),
    ("hazard study -o hazard -n {}", 400),
]


def main(other):
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for timed in (False, True):
            for command, size in COMMANDS:
                words, seconds = command.format(size if timed else 16).split(), []
                for k, checkout in enumerate((Path(other).resolve(), ROOT)):
                    (work := Path(name, f"{timed}-{k}")).mkdir(exist_ok=True)
                    (work / "config.yaml").write_text(CONFIG)
                    env = os.environ | {"PYTHONPATH": str(checkout)}
                    seconds.append(cli(*words, cwd=work, env=env, stderr=subprocess.DEVNULL).cpu_s)
                if timed:
                    theirs, ours = seconds
                    rows.append(
                        {
                            "Command": " ".join(words),
                            "Other, s": f"{theirs:.1f}",
                            "This, s": f"{ours:.1f}",
                            "Ratio": f"{ours / theirs:.2f}",
                        }
                    )
    print(markdown(pd.DataFrame(rows)))


if __name__ == "__main__":
    main(*sys.argv[1:])
