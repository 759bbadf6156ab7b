"""Judges lines of JSON with and without the columns, however few they are."""

import json
from contextlib import ExitStack
from unittest.mock import patch

from teamwatch import checking
from teamwatch.columns import index, intake
from teamwatch.evidence.lines import JsonLines

BATCH = 40


def report_of(policy, lines, by_columns, assume_complete=False, in_order=False):
    texts = [line if isinstance(line, str) else json.dumps(line) for line in lines]
    items = [JsonLines("log", start + 1, texts[start : start + BATCH]) for start in range(0, len(texts), BATCH)]
    with ExitStack() as stack:
        stack.enter_context(patch.object(checking, "FEWEST_FOR_COLUMNS", 0 if by_columns else 10**9))
        stack.enter_context(patch.object(intake, "FEWEST_ROWS", 1))
        stack.enter_context(patch.object(index, "FEWEST_UNMADE", 1))
        return checking.check_logs(policy, items, "log", assume_complete, in_order).to_dict()
