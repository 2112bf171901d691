name: Cerro Negro 1992
vent: {crs: "EPSG:32616", easting: 532400, northing: 1382525, ground_m: 120}
winds: {files: [era5/*.dat], format: tephra2}
inputs:
  mass_kg: {log: [5.0e+9, 3.0e+11]}
  height_km: [2, 10]
  suzuki_a: {log: [1, 12]}
  grain_mean_phi: [-2.5, 1.5]
  grain_sd_phi: [0.7, 2.5]
  duration_h: 6
  particle_density_kgm3: 1000
source: suzuki
