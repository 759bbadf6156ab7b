"""The product's loggers. What they write is masked, a traceback too, whatever handler a program gives them."""

import logging

from teamwatch.detectors import mask


def logger(name: str = "teamwatch") -> logging.Logger:
    found = logging.getLogger(name)
    found.addFilter(_mask_record)
    return found


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = mask(record.getMessage()), ()
    if record.exc_info:
        record.exc_text, record.exc_info = mask(logging.Formatter().formatException(record.exc_info)), None
    return True
