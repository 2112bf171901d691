"""Airborne ash as other programs write it: tables, HYSPLIT's PARDUMP and Ash3d's netCDF."""
