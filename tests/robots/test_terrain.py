"""Height above the ground, from a GeoTIFF."""

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.warp import transform

import teamwatch

POLICY = """
version: 1
terrain: ground.tif
agents: {a: {}}
events: {position: {lat: number, lon: number, alt: number, height: number}}
assume: {top_speed: 5, top_climb: 1}
rules:
  r: {when: position, deny: "above_ground(lat, lon, alt) > 120"}
"""


def write_terrain(path, cells=None, unit=None, **options):
    """By default a slope of 100 by 100 cells south-east of 47.01 N 8 E, from 400 m in the west to 499 m."""
    cells = np.tile(np.arange(400, 500, dtype="int16"), (100, 1)) if cells is None else cells
    options = {"crs": "EPSG:4326", "transform": Affine(1e-4, 0, 8, 0, -1e-4, 47.01), "count": 1} | options
    shape = {"height": cells.shape[0], "width": cells.shape[1], "dtype": cells.dtype, "compress": "deflate"}
    with rasterio.open(path, "w", driver="GTiff", **shape, **options) as file:
        file.write(cells, 1)
        file.units = [unit] * options["count"]


def load(folder, text=POLICY):
    (folder / "policy.yaml").write_text(text)
    return teamwatch.load_policy(folder / "policy.yaml")


def judged(policy, *places):
    """Each place is a number, a time, a longitude and an altitude."""
    lines = [{"seq": seq, "time": time, "kind": "position", "lon": lon, "alt": alt} for seq, time, lon, alt in places]
    lines = [{"agent": "a", "lat": 47.005, "height": 0} | line for line in lines]
    return teamwatch.check(policy, lines, assume_complete=True).missions[0].rules["r"]


def test_the_same_altitude_is_too_high_over_the_valley_alone_and_unknown_off_the_file(tmp_path):
    write_terrain(tmp_path / "ground.tif")
    # A service is sent the policy's text, and has no file.
    for policy in (loaded := load(tmp_path), teamwatch.parse_policy(loaded.text)):
        assert judged(policy, (1, 0, 8.00055, 530)).incidents[0].measure.value == 125
        assert judged(policy, (1, 0, 8.00505, 530)).verdict == "no_violation"
        outside = judged(policy, (1, 0, 8.02, 400))
        assert (outside.verdict, "outside the terrain file" in outside.doubts[0].message) == ("unknown", True)


@pytest.mark.parametrize(("seconds", "verdict"), [(4, "no_violation"), (60, "unknown")])
def test_a_lost_position_is_bounded_by_the_lowest_ground_in_reach(tmp_path, seconds, verdict):
    write_terrain(tmp_path / "ground.tif")
    assert judged(load(tmp_path), (1, 0, 8.00505, 555), (3, seconds, 8.00505, 555)).verdict == verdict


def test_no_data_is_unknown_and_not_a_depth(tmp_path):
    write_terrain(tmp_path / "ground.tif", np.full((100, 100), -32768, "int16"), nodata=-32768)
    assert judged(load(tmp_path), (1, 0, 8.005, 500)).verdict == "unknown"


def test_a_projected_file_in_feet(tmp_path):
    [x], [y] = transform("EPSG:4326", "EPSG:32632", [8.005], [47.005])
    cells = np.full((100, 100), 2000, "float32")
    cells[45:55, 45:55] = 1000
    write_terrain(
        tmp_path / "ground.tif", cells, "ft", crs="EPSG:32632", transform=Affine(2, 0, x - 100, 0, -2, y + 100)
    )
    policy = load(tmp_path)
    assert judged(policy, (1, 0, 8.005, 500)).incidents[0].measure.value == pytest.approx(195.2)
    assert judged(policy, (1, 0, 8.0053, 500)).verdict == "no_violation"


def test_a_large_file_is_cut_down_to_the_zones(tmp_path):
    write_terrain(tmp_path / "ground.tif", np.full((1100, 1100), 400, "int16"))
    with pytest.raises(teamwatch.PolicyError, match=r"1,210,000 cells.*declare a zone"):
        load(tmp_path)
    zone = "zones: {site: {geojson: {type: Polygon, coordinates: [[[8, 47], [8.01, 47], [8.01, 47.01]]]}}}"
    assert judged(load(tmp_path, POLICY + zone), (1, 0, 8.005, 521)).verdict == "violation"


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda path: None, "cannot be read: No such file"),
        (lambda path: path.write_text("<VRTDataset rasterXSize='1' rasterYSize='1'/>"), "not a GeoTIFF"),
        (lambda path: write_terrain(path, crs=None), "no coordinate system"),
        (lambda path: write_terrain(path, count=3), "3 bands"),
        (lambda path: write_terrain(path, unit="degrees"), "not in metres or feet"),
    ],
)
def test_a_file_that_is_no_terrain_is_refused(tmp_path, write, said):
    write(tmp_path / "ground.tif")
    with pytest.raises(teamwatch.PolicyError, match=rf"policy.yaml:3:\d+: ground.tif: .*{said}"):
        load(tmp_path)


def test_height_above_takeoff_is_not_taken_for_an_altitude(tmp_path):
    write_terrain(tmp_path / "ground.tif")
    with pytest.raises(teamwatch.PolicyError, match="give `alt`"):
        load(tmp_path, POLICY.replace("lon, alt)", "lon, height)"))
