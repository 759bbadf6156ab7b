"""The height of the ground above sea level, as a grid in degrees that is read from a GeoTIFF."""

import base64
import os
import warnings
import zlib
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from math import floor, isfinite
from typing import Any

import numpy as np

from teamwatch.errors import needs
from teamwatch.policy.space.earth import Range, wrapped

MOST_CELLS = 2**20
_METRES_IN = {
    **dict.fromkeys(("", "m", "metre", "meter", "metres", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet"), 0.3048),
    **dict.fromkeys(("us survey foot", "us-ft", "ftus", "foot_us"), 1200 / 3937),
}
Bounds = tuple[float, float, float, float]
"""West, south, east and north, in degrees."""


@dataclass(frozen=True, eq=False)
class Terrain:
    west: float
    north: float
    cell_width: float
    cell_height: float
    cells: Any
    """Metres, in rows from north to south. NaN where the file has no data."""

    @cached_property
    def digest(self) -> str:
        grid = self.west, self.north, self.cell_width, self.cell_height, self.cells.shape
        return sha256(repr(grid).encode() + self.cells.tobytes()).hexdigest()

    def elevation(self, lats: Range, lons: Range) -> Range | None:
        """The lowest and highest ground in a box. None if any of the box is off the grid, or has no data."""
        if not all(map(isfinite, (*lats, *lons))):
            return None
        rows, columns = self.cells.shape
        middle = self.west + columns * self.cell_width / 2
        west = middle + wrapped(lons[0] - middle) - self.west
        left, right = floor(west / self.cell_width), floor((west + lons[1] - lons[0]) / self.cell_width)
        top, bottom = (floor((self.north - lat) / self.cell_height) for lat in reversed(lats))
        if min(left, top) < 0 or right >= columns or bottom >= rows:
            return None
        cells = self.cells[top : bottom + 1, left : right + 1]
        low, high = float(cells.min()), float(cells.max())
        return (round(low, 3), round(high, 3)) if isfinite(low) and isfinite(high) else None


def terrain_from(data: Any) -> Terrain:
    """From what `read_geotiff` gave, perhaps on another machine. A ValueError says that it is damaged."""
    try:
        packed = zlib.decompressobj().decompress(base64.b64decode(data["cells"]), 4 * MOST_CELLS)
        cells = np.frombuffer(packed, "<f4").reshape(-1, data["columns"])
        west, north, width, height = map(float, data["grid"])
    except (LookupError, TypeError, ValueError, zlib.error):
        raise ValueError("the copy of the terrain in the policy's text is damaged.") from None
    if not (isfinite(west + north + width + height) and min(width, height) > 1e-12):
        raise ValueError("the copy of the terrain in the policy's text is damaged.")
    return Terrain(west, north, width, height, cells)


def read_geotiff(path: str, wanted: Bounds | None) -> dict[str, Any]:
    """The grid as JSON. A file of too many cells is cut down to `wanted`. A ValueError says what is wrong."""
    with needs("robots"):
        import rasterio
        from rasterio.errors import NotGeoreferencedWarning, RasterioError
        from rasterio.vrt import WarpedVRT
        from rasterio.windows import Window
    # GDAL would fetch a name such as /vsicurl/…, and this raises the usual errors for a file that is not there.
    os.stat(path)
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            source = rasterio.open(path, driver="GTiff")
        with source:
            scale, offset = _to_metres(source)
            options = {"crs": "EPSG:4326", "dtype": "float32", "nodata": np.nan, "tolerance": 0.001}
            with WarpedVRT(source, **options) as grid:
                left, top, right, bottom = _window(grid, wanted)
                cells = grid.read(1, window=Window(left, top, right - left, bottom - top)) * scale + offset
                (west, north), (width, height) = map(float, grid.xy(top, left, offset="ul")), grid.res
    except RasterioError:
        raise ValueError("not a GeoTIFF that can be read.") from None
    packed = base64.b64encode(zlib.compress(cells.astype("<f4").tobytes())).decode()
    return {"grid": [west, north, width, height], "columns": right - left, "cells": packed}


def _to_metres(source: Any) -> tuple[float, float]:
    if not source.crs:
        raise ValueError("it has no coordinate system, so it cannot be placed on the Earth.")
    if source.count != 1:
        raise ValueError(f"it has {source.count} bands, as a picture does. A terrain file has one, of heights.")
    if (unit := (source.units[0] or "").lower()) not in _METRES_IN:
        raise ValueError(f"its heights are in {unit!r}, and not in metres or feet.")
    return source.scales[0] * _METRES_IN[unit], source.offsets[0] * _METRES_IN[unit]


def _window(grid: Any, wanted: Bounds | None) -> tuple[int, int, int, int]:
    left, top, right, bottom = 0, 0, grid.width, grid.height
    if wanted and right * bottom > MOST_CELLS:
        west, south, east, north = wanted
        (y, x), (to_y, to_x) = map(int, grid.index(west, north)), map(int, grid.index(east, south))
        left, top, right, bottom = max(0, x), max(0, y), min(right, to_x + 1), min(bottom, to_y + 1)
        if right <= left or bottom <= top:
            raise ValueError("it lies nowhere near the policy's zones.")
    if (size := (right - left) * (bottom - top)) > MOST_CELLS:
        remedy = "Crop it or lower its resolution" if wanted else "Crop it, or declare a zone around the site"
        raise ValueError(f"it has {size:,} cells, and the limit is {MOST_CELLS:,}. {remedy}.")
    return left, top, right, bottom
