"""Figures and the HTML report, from finished results."""

from ash3demu.report.font_cache import house_matplotlib

house_matplotlib()  # before any module here imports it
