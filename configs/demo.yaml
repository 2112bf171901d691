# A small study that needs no Ash3d: a moderate eruption under a north wind.
name: demo
seed: 1
runs: 150
simulator: builtin           # or ash3d
inputs:                      # a number is fixed, [low, high] uniform, {log: [low, high]} log-uniform
  volume_km3: {log: [0.001, 0.1]}    # dense-rock equivalent
  height_km: [10, 20]
  grain_mean_phi: [-1, 1]
  grain_sd_phi: [1, 2]
  wind_peak_km: [10, 14]
  wind_width_km: [4, 8]
  wind_max_ms: [5, 30]
  wind_from_deg: 0
  duration_h: 1
  diffusivity_m2s: 3000
  particle_density_kgm3: 1000
source: point
grid: {cell_km: 2, layer_km: 1}
sites:                       # km east and north of the vent
  target: [0, -30]
