from typing import Any

from teamwatch.engine.logic import UNREADABLE_ITEM, Truth, any_of, maybe
from teamwatch.evidence.values import Flaw, PartlyKnown, Unknown
from teamwatch.policy.globs import escaped, is_under, normal

_RELATIVE = Flaw(None, "under() has a relative path and an absolute folder, or the reverse; it needs both alike")
_LEAVES = Flaw(None, "under() has a relative path that leads out of its folder; it needs the absolute path")


def apply(path: Any, folders: Any) -> Truth:
    return any_of(_under(path, folder) for folder in (folders if isinstance(folders, tuple) else [folders]))


bounds = apply


def _under(path: Any, folder: Any) -> Truth:
    if isinstance(folder, Unknown) or (isinstance(path, Unknown) and not isinstance(path, PartlyKnown)):
        return maybe(path, folder)
    if not isinstance(folder, str):
        return Unknown((UNREADABLE_ITEM,))
    pattern = path.pattern if isinstance(path, PartlyKnown) else escaped(path)
    if pattern.startswith("/") != folder.startswith("/"):
        return Unknown((_RELATIVE,))
    if normal(pattern).split("/")[0] == "..":
        return Unknown((_LEAVES,))
    found = normal(folder) == "." or is_under(pattern, folder)
    return maybe(path) if found is None else found
