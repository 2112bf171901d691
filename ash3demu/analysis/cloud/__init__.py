"""Airborne ash as Gaussian mixtures, after Crawford (2020). See docs/cloud.md."""
