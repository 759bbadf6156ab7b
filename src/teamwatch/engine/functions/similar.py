from collections.abc import Callable
from typing import Any

from teamwatch.evidence.fixes import as_decimal
from teamwatch.evidence.values import Flaw, Unknown
from teamwatch.policy import Policy
from teamwatch.policy.meaning import LONGEST_TEXT

_TOO_LONG = Flaw(None, f"a text of over {LONGEST_TEXT:,} characters is too long for similar(); send it in parts")


def for_policy(policy: Policy) -> Callable[..., Any]:
    def similar(text: Any, examples: tuple[str, ...]) -> Any:
        assert policy.meaning
        if isinstance(text, Unknown):
            return Unknown(text.why, -1, 1, text.may_be_absent)
        score = policy.meaning.similarity(text, examples)
        return Unknown((_TOO_LONG,), -1, 1) if score is None else as_decimal(score, 3)

    return similar
