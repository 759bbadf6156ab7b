"""The logs of evaluation harnesses, one module to a format."""

from teamwatch.readers.chat.transcript import Format

EVALUATION_FORMATS: tuple[type[Format], ...] = ()
