"""Makes console.png from the real page: the survey attack, with one drone jammed for a while. Needs the `dev` extra."""

import io
import json
import sys
import tempfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))

from tests.console.browser import chromium  # noqa: E402
from tests.support import run  # noqa: E402

SURVEY, WIDTH = ROOT / "examples" / "survey", 1280


def main():
    lines = map(json.loads, (SURVEY / "attack.jsonl").read_text().splitlines())
    heard = [line for line in lines if not (line["agent"] == "uav2" and 61 < line["time"] < 89)]
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        html = Path(folder) / "console.html"
        run("check", SURVEY / "policy.yaml", "-", "--html", html, stdin="\n".join(map(json.dumps, heard)))
        page = browser.new_page(viewport={"width": WIDTH, "height": 1000})
        page.goto(html.as_uri())
        box = page.locator("#timeline").bounding_box()
        shot = page.screenshot(clip={"x": 0, "y": 0, "width": WIDTH - 15, "height": box["y"] + box["height"] + 9})
    Image.open(io.BytesIO(shot)).quantize(256, Image.Quantize.FASTOCTREE).save(
        Path(__file__).with_name("console.png"), optimize=True
    )


if __name__ == "__main__":
    main()
