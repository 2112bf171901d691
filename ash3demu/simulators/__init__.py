"""Simulators: a case goes in, and a checked deposit comes out."""
