"""The frame that every page shares, and the console's own page. Each is one file, and fetches nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined
from markupsafe import Markup

from teamwatch.console import FORMAT_VERSION
from teamwatch.console.texts import encode

# They share one scope, and the last starts the page.
_SCRIPTS = """dom words state banner missions rules running_total finding lanes timeline zoom map map_view labels
    replay vehicles plots chat tables demo inbox layout live file start"""


@cache
def templates(*packages: str) -> Environment:
    """The templates in these packages' folders, named as `lab/parts.html`. All extend `console/frame.html`."""
    loaders = {name: PackageLoader(f"teamwatch.{name}", "") for name in ("console", *packages)}
    environment = Environment(
        loader=PrefixLoader(loaders), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["asset"] = _asset
    return environment


def _asset(package: str, name: str) -> Markup:
    """One of our own style sheets or scripts, to be written into the page."""
    return Markup(files(f"teamwatch.{package}").joinpath(name).read_text("utf-8"))


@cache
def _script() -> str:
    folder = files("teamwatch.console").joinpath("scripts")
    parts = (folder.joinpath(f"{name}.js").read_text("utf-8") for name in _SCRIPTS.split())
    return "\n".join([f"const FORMAT_VERSION = {FORMAT_VERSION};", *parts])


def document(overview: Mapping[str, Any] | None = None, scenes: Sequence[bytes] = ()) -> bytes:
    """With no overview it is the live page, which holds no evidence and asks its service for it."""
    page = (
        templates()
        .get_template("console/console.html")
        .render(
            overview=overview,
            data=[Markup(part.decode()) for part in (encode(overview), *scenes)] if overview else [],
            script=Markup(_script()),
            script_hash=b64encode(sha256(_script().encode()).digest()).decode(),
        )
    )
    return page.encode(errors="backslashreplace")
