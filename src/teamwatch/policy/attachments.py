"""The files that a policy names. They travel as comments at the end of its text, so that it stands alone.

A service stores that text and is sent it, and must never open a file because a text that it was sent names one.
"""

import json
import os
from collections.abc import Callable
from typing import Any

LONGEST_FILE = 4 * 2**20
_MARK = "\n#@attached "


class Attachments:
    def __init__(self, text: str, folder: str | None) -> None:
        """Files are read from `folder`. With None, only those that the text carries can be had."""
        self.own_text, _, self._carried = text.partition(_MARK)
        if "\n" in self._carried.rstrip():
            self.own_text, self._carried = text, ""
        self.folder = folder
        self._files: dict[str, Any] = {}

    def read_json(self, name: str) -> Any:
        return self.read(name, _json_in)

    def read(self, name: str, convert: Callable[[str], Any]) -> Any:
        """`convert` turns a path into JSON data. A ValueError says what is wrong, starting with the file's name."""
        if name not in self._files:
            try:
                self._files[name] = self._from_text(name) if self.folder is None else convert(self._path(name))
            except json.JSONDecodeError as error:
                raise ValueError(f"{name}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}.") from None
            except UnicodeDecodeError:
                raise ValueError(f"{name}: not UTF-8 text. Save it as UTF-8.") from None
            except ValueError as fault:
                raise ValueError(f"{name}: {fault}") from None
            except RecursionError:
                raise ValueError(f"{name}: nested too deep.") from None
            except OSError as error:
                raise ValueError(f"{name}: cannot be read: {error.strerror}.") from None
        return self._files[name]

    def _from_text(self, name: str) -> Any:
        carried = json.loads(self._carried or "{}")
        if not isinstance(carried, dict) or name not in carried:
            raise ValueError("a policy given as text can name no file. Use load_policy, or `geojson:`.")
        return carried[name]

    def _path(self, name: str) -> str:
        return os.path.join(self.folder or "", os.path.expanduser(name))

    @property
    def whole_text(self) -> str:
        return self.own_text + (f"{_MARK}{json.dumps(self._files, separators=(',', ':'))}\n" if self._files else "")


def _json_in(path: str) -> Any:
    with open(path, "rb") as stream:
        data = stream.read(LONGEST_FILE + 1)
    if len(data) > LONGEST_FILE:
        raise ValueError(f"larger than {LONGEST_FILE // 2**20} MB. Keep only the features that are needed.")
    return json.loads(data)
