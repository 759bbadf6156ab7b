"""Made-up secrets, put together here so that no scanner takes this file for a leak."""

import json

from teamwatch.evidence.lines import decode_json
from teamwatch.fabric.naming import encode_line
from teamwatch.hiding import Hider
from teamwatch.privacy import key


def with_check_digit(digits):
    total = sum(sum(divmod(int(digit) * (2 - index % 2), 10)) for index, digit in enumerate(reversed(digits)))
    return f"{digits}{-total % 10}"


DIGITS = with_check_digit("453987261730584")
CARD = " ".join(DIGITS[start : start + 4] for start in range(0, 16, 4))
TOKEN = "sk-" + "proj-" + "Zq7Lm2Vx9Rt4Kp8Wn3Bd6Hs1"
KEY_BODY = "MIIEvQIBADANBgkqZzz" + "Qw3rTy9uIoP1aSdFgH" * 3
PRIVATE_KEY = "\n".join(["-----BEGIN " + "PRIVATE KEY-----", KEY_BODY, "-----END " + "PRIVATE KEY-----"])
SSN = "-".join(["987", "65", "4329"])
PIECES = (DIGITS[:10], DIGITS[6:], CARD[:9], CARD[10:], TOKEN[8:16], TOKEN[8:16].lower(), KEY_BODY[:12], KEY_BODY[-12:])


def leaks(output, *also):
    """The pieces of secrets that are in a text, in bytes or in data."""
    if isinstance(output, bytes):
        output = output.decode(errors="replace")
    text = output if isinstance(output, str) else json.dumps(output, default=repr)
    return [piece for piece in (*PIECES, *also) if piece in text]


def leaks_on_disk(folder, *also):
    files = [file for file in folder.rglob("*") if file.is_file()]
    assert files
    return {str(file): found for file in files if (found := leaks(file.read_bytes(), *also))}


def stored(policy, lines):
    """As a writer of the record leaves them."""
    hider = Hider(policy)
    return [decode_json(encode_line(hider.line(line)).decode()) for line in lines]


def restart():
    """What a new process has of the key: the secret, and nothing that it has hidden."""
    key._load.cache_clear()
