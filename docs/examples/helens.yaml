name: Mount St Helens
seed: 1
runs: 40
simulator: builtin
vent: {lon: -122.18, lat: 46.20, ground_m: 500}
winds: {files: [soundings/*_raw.dat]}
grains: MSH_051880_CareySig.dat
inputs:
  volume_km3: {log: [0.05, 0.4]}
  height_km: {normal: [17, 4], within: [10, 24]}
  duration_h: 9
  suzuki_a: 8
  aggregate_fraction: 1
  diffusivity_m2s: 3000
  particle_density_kgm3: 800
source: suzuki
grid: {cell_km: 10, layer_km: 1.5}
sites:
  Yakima: {lon: -120.51, lat: 46.60}
  Ritzville: {lon: -118.38, lat: 47.13}
  Portland: {lon: -122.68, lat: 45.52}
