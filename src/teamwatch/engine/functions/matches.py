from teamwatch.engine.logic import Truth
from teamwatch.evidence.values import Flaw, Unknown
from teamwatch.policy.functions import MOST_WORK, compile_regex
from teamwatch.wording import quote


def apply(text: str, pattern: str) -> Truth:
    regex = compile_regex(pattern)
    if len(text) * regex.programsize > MOST_WORK:
        message = f"a text of {len(text):,} characters is too long to search for {quote(pattern)}; simplify the regex"
        return Unknown((Flaw(None, message),))
    return regex.search(text) is not None
