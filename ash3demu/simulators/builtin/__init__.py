"""The built-in simulator: Ash3d's numerical scheme, for a wind that varies only with height."""
