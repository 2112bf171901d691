name: Etna
vent: {lon: 15.0, lat: 37.75}
source: suzuki
inputs:
  height_km: [9, 14]
  duration_h: [1, 3]
  mastin_factor: {log: [0.5, 2]}
  suzuki_a: 4
  grain_mean_phi: [0.5, 2.5]
  grain_sd_phi: [1.5, 2]
  aggregate_fraction: [0.3, 0.7]
  particle_density_kgm3: 1500
follow_h: 12
