"""Names of sites and towns on a map, placed so that none covers another."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.text import Text
from matplotlib.transforms import Bbox, IdentityTransform

from ash3demu.arrays import Floats
from ash3demu.config.config import Sites
from ash3demu.formats.places import Place
from ash3demu.formats.towns import towns_near

_MOST_SITES, _MOST_TOWNS = 60, 12  # that are named
_SIDES = ((1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1), (0, 1), (0, -1))
_DOT_PT, _TOWNS_APART_PT = 3.0, 28.0
_TOWN = "#4a4a4a"


class Labels(Artist):
    """Names the sites that there is room for, and then the largest towns that are clear of them.

    Places are chosen when the figure is drawn, since only then is the map's size known.
    """

    zorder = 6

    def __init__(
        self, ax: Axes, sites: Sites, place: Place | None, marks: Floats, avoid: Artist
    ) -> None:
        """No name covers a site, one of the other `marks`, in km, or the artist to `avoid`."""
        super().__init__()
        self.ax, self.sites, self.avoid = ax, sites, avoid
        self.marks = np.vstack([marks, *sites.values()])
        self.towns = list(_largest_towns(ax, place)) if place else []
        self.placed: list[Text] = []
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        """Choose the names' places, and draw them."""
        to_pixels, point = self.ax.transData.transform, self.ax.figure.dpi / 72
        dots = to_pixels(self.marks)
        taken = [np.array(self.avoid.get_window_extent(renderer).extents)]
        taken += list(np.hstack([dots - 0.7 * _DOT_PT * point, dots + 0.7 * _DOT_PT * point]))
        self.placed = []
        for name, km in list(self.sites.items())[:_MOST_SITES]:
            self._place(Text(text=name, size=8), to_pixels(km), taken, renderer)
        named = to_pixels(np.reshape(list(self.sites.values()), (-1, 2)))
        for name, town_km in self.towns:
            at = to_pixels(town_km)
            dot = np.r_[at - 0.7 * _DOT_PT * point, at + 0.7 * _DOT_PT * point]
            if len(self.placed) >= _MOST_TOWNS:
                break
            crowded = (np.hypot(*(named - at).T) < _TOWNS_APART_PT * point).any()
            if (
                crowded
                or name in self.sites
                or _covers(dot + _DOT_PT * point * np.array([-1, -1, 1, 1]), taken)
            ):
                continue
            if self._place(Text(text=name, size=7, color=_TOWN), at, taken, renderer):
                named = np.vstack([named, at])
                taken.append(dot)
                square = Line2D(at[:1], at[1:], marker="s", ms=3.5, color=_TOWN, mec="w", mew=0.5)
                square.draw(renderer)
        for text in self.placed:
            text.draw(renderer)

    def _place(self, text: Text, at: Floats, taken: list[Floats], renderer: RendererBase) -> bool:
        """Put a name on the first side of its dot that is free and on the map, if there is one."""
        halo = [withStroke(linewidth=2.2, foreground="white")]
        text.set(figure=self.ax.figure, transform=IdentityTransform(), path_effects=halo)
        text.set(parse_math=False, ha="center", va="center")
        half = np.array(text.get_window_extent(renderer).size) / 2
        gap = _DOT_PT * self.ax.figure.dpi / 72
        dots = self.ax.transData.transform(self.marks)
        others = dots[np.hypot(*(dots - at).T) > 2 * gap]  # which it must not seem to name
        for side in _SIDES if self.ax.bbox.contains(*at) else ():
            middle = at + np.array(side) * (half + (0.75 if all(side) else 1.3) * gap)
            box = np.r_[middle - half, middle + half]
            apart = np.hypot(*np.maximum(abs(others - middle) - half, 0).T)
            if _within(box, self.ax.bbox) and not _covers(box, taken) and (apart > 2 * gap).all():
                text.set_position(tuple(middle))
                taken.append(box + 0.5 * gap * np.array([-1, -0.5, 1, 0.5]))
                self.placed.append(text)
                return True
        return False


def _within(box: Floats, frame: Bbox) -> bool:
    return frame.contains(*box[:2]) and frame.contains(*box[2:])


def _covers(box: Floats, others: Sequence[Floats]) -> bool:
    ends = np.asarray(others)
    return bool(((box[:2] < ends[:, 2:]) & (ends[:, :2] < box[2:])).all(axis=1).any())


def _largest_towns(ax: Axes, place: Place) -> Iterator[tuple[str, Floats]]:
    low, high = np.transpose([ax.get_xlim(), ax.get_ylim()])
    towns = towns_near(place, float(np.hypot(*np.maximum(-low, high))))
    towns = towns.where(((low < towns.km) & (towns.km < high)).all(axis=1))
    for row in np.argsort(-towns.people, kind="stable")[:300]:
        yield towns.names[row], towns.km[row]
