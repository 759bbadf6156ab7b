"""Which of a command's paths are flight plans. Every `check` asks, so this imports little."""

import os
import re
from collections.abc import Sequence

_EXTENSIONS = (".plan", ".waypoints")
_START = re.compile(rb'(?i)[\xef\xbb\xbf\s"]*(QGC[ \t,;]+WPL\b|\{\s*"fileType"\s*:\s*"Plan")')


def split_plans(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """The plans, each once, and the other paths. A folder that holds nothing but plans stands for them."""
    plans: dict[str, str] = {}
    others = []
    for path in paths:
        files = _files_at(os.path.expanduser(path))
        if files and all(map(_is_plan, files)):
            plans |= {os.path.realpath(file): file for file in files}
        else:
            others.append(path)
    return list(plans.values()), others


def _files_at(path: str) -> list[str]:
    try:
        names = sorted(os.listdir(path))
    except (OSError, ValueError):
        return [path]
    # The policy and its zones may lie beside the plans.
    passed_over = (".yaml", ".yml", ".geojson", ".tif", ".tiff", ".md", ".html")
    return [os.path.join(path, name) for name in names if not (name[0] == "." or name.lower().endswith(passed_over))]


def _is_plan(path: str) -> bool:
    """By its name, or else by its first bytes, since plans are also saved as `.txt`."""
    if path.lower().endswith(_EXTENSIONS):
        return True
    # A pipe can be read only once.
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as stream:
            return bool(_START.match(stream.read(256)))
    except OSError:
        return False
