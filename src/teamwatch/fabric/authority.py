"""Whose certificates a connection trusts."""

import ssl

from teamwatch.errors import TeamwatchError
from teamwatch.paths import FilePath, absolute


def trusting(ca: FilePath | None) -> ssl.SSLContext:
    """A client's context, for the authority in this file or else for the system's."""
    try:
        return ssl.create_default_context(cafile=None if ca is None else absolute(ca))
    except OSError as error:
        raise TeamwatchError(f"{ca}: cannot read the certificate authority: {error.strerror or error}.") from None
