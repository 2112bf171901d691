"""A Lagrangian solver of the advection-diffusion-sedimentation equation, with no grid."""
