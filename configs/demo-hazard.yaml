# An invented volcano under a year of invented winds, to try `hazard` without Ash3d.
name: demo-hazard
seed: 1
runs: 40
simulator: builtin
vent: {lon: 175.6, lat: -39.3, ground_m: 600}
winds: {files: [demo-winds.csv]}     # add `months: [6, 7, 8]` for one season
inputs:
  mastin_factor: {log: [0.5, 2]}     # the mass follows from the height and the duration
  height_km: {normal: [12, 3], within: [7, 18]}    # above sea level
  duration_h: [1, 3]
  grain_mean_phi: [-0.5, 1.5]
  grain_sd_phi: [1.5, 2]
  aggregate_fraction: [0.3, 0.7]
  suzuki_a: 4
  diffusivity_m2s: 1500
  particle_density_kgm3: 1200
source: suzuki
grid: {cell_km: 3, layer_km: 1}
sites:
  East town: {lon: 175.95, lat: -39.33}
  North lodge: [-4, 15]
