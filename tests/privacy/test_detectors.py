"""What counts as a card number, a private key or a token, and `holds`."""

import logging
import random
import uuid

import pytest

import teamwatch
from teamwatch.detectors import holds, mask, mask_name
from teamwatch.logs import logger
from teamwatch.wording import quote, shorten
from tests.privacy.planted import CARD, DIGITS, KEY_BODY, PRIVATE_KEY, TOKEN, leaks, with_check_digit
from tests.support import BROKEN, CLEAR, log, outcome, policy

AMEX = with_check_digit("37828224631000")


@pytest.mark.parametrize(
    "card",
    [
        DIGITS,
        CARD,
        *(CARD.replace(" ", separator) for separator in ("-", ".", "\xa0", " - ", "  ")),
        f"{AMEX[:4]} {AMEX[4:10]} {AMEX[10:]}",
        DIGITS.translate({ord("0") + digit: 0xFF10 + digit for digit in range(10)}),
        *(with_check_digit(start.ljust(15, "3")) for start in ("51", "2221", "6011", "3528", "62")),
        with_check_digit("4".ljust(18, "7")),
    ],
)
@pytest.mark.parametrize("around", ["{}", "Pay with {}.", "1234 {} 12/27", "card{}", r"a\n{}", "cc%20{}&x", "[{},1]"])
def test_a_card_is_masked_however_it_is_written(card, around):
    assert mask(around.format(card)) == around.format("[card]")


@pytest.mark.parametrize(
    "text",
    [
        DIGITS[:-1] + str((int(DIGITS[-1]) + 1) % 10),
        with_check_digit("171578520000012"),
        with_check_digit("202405151500001"),
        f"0.{DIGITS}",
        f"{DIGITS}.25",
        f"9{DIGITS}9999",
        f"ab{DIGITS}c01f",
        "task-specific-instructions-for-the-model",
        "-----BEGIN PUBLIC KEY-----\nMIIBIjANBgkq\n-----END PUBLIC KEY-----",
    ],
)
def test_what_only_looks_like_a_secret_is_kept(text):
    assert mask(text) == text


def test_ids_and_timestamps_are_kept():
    rng = random.Random(1)
    texts = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(3000)]
    texts += [f"{rng.getrandbits(128):032x}" for _ in range(3000)]
    texts += [str(rng.randrange(16 * 10**digits, 19 * 10**digits)) for digits in (11, 14, 17) for _ in range(1000)]
    texts += [repr(rng.uniform(-180, 180)) for _ in range(3000)]
    assert [text for text in texts if mask(text) != text] == []


@pytest.mark.parametrize(
    "token",
    [
        TOKEN,
        "AKIA" + "Q7RT" * 4,
        "ghp_" + "a1B" * 12,
        "sk-" + "ant-api03-" + "x_Y-9" * 8,
        "sk_" + "live_" + "9zX" * 8,
        "xoxb-" + "1234567890-" * 2 + "abcDEF",
        "AIza" + "Sy-_9" * 7,
        "hf_" + "Ab" * 17,
        ".".join(["eyJ" + "hbGciOiJub25l", "eyJ" + "zdWIiOiJ4In0", "c2ln"]),
    ],
)
def test_a_token_is_masked(token):
    assert mask(f'key="{token}", next') == 'key="[token]", next'


def test_a_private_key_is_masked_whole_escaped_or_cut_off():
    assert mask(f"a {PRIVATE_KEY} b") == "a [private_key] b"
    assert mask(PRIVATE_KEY.replace("\n", r"\n")) == mask(PRIVATE_KEY.partition(KEY_BODY[-5:])[0]) == "[private_key]"


@pytest.mark.parametrize("piece", ["4242 ", "4", "eyJ", "eyJ-", "sk-", "-----BEGIN ", "AKIA", "SG.", "4444."])
def test_a_long_text_of_near_matches_is_searched_to_its_end(piece):
    assert holds(f"{piece * (100_000 // len(piece))} ; {CARD} {TOKEN}", "token")
    assert not leaks(mask(f"{piece * (100_000 // len(piece))} ; {CARD}"))


@pytest.mark.parametrize("secret", [CARD, TOKEN, PRIVATE_KEY])
def test_no_cut_leaves_a_piece_of_a_secret(secret):
    texts = [f"{'x' * start} {secret} {'y' * 9000}" for start in range(70)]
    texts.append(f"{PRIVATE_KEY.replace(KEY_BODY, 'A' * 4090)} {secret}")
    assert not leaks([[quote(text), shorten(text, 30)] for text in texts])


def test_masked_names_stay_apart():
    assert mask_name("job 7") == "job 7"
    assert mask_name(DIGITS) != mask_name(AMEX)
    assert not leaks(mask_name(DIGITS))


def test_errors_and_logs_are_masked(caplog):
    assert str(teamwatch.TeamwatchError(f"bad {CARD}")) == "bad [card]"
    with caplog.at_level(logging.ERROR):
        logger().error("mission %r failed", TOKEN, exc_info=ValueError(CARD))
    assert "ValueError: [card]" in caplog.text
    assert not leaks(caplog.text)


@pytest.mark.parametrize(
    ("deny", "fields", "expected"),
    [
        ('holds(tier, "card")', {"tier": f"use {CARD}"}, BROKEN),
        ('holds(tier, "card")', {"tier": int(DIGITS)}, BROKEN),
        ('holds(tier, "card")', {"tier": TOKEN}, CLEAR),
        ('holds(tier, "card")', {}, CLEAR),
        ('holds(tier, "card")', {"tier": {}}, "unknown/incomplete"),
        ('holds(tier, "token")', {"tier": TOKEN}, BROKEN),
        ('holds(tier, "private_key")', {"tier": PRIVATE_KEY}, BROKEN),
        ('holds(items, "card")', {"items": [{"pay": [int(DIGITS)]}]}, BROKEN),
        ('holds(items, "card")', {"items": [{CARD: 1}]}, BROKEN),
        ('holds(items, "card")', {"items": ["a", 5]}, CLEAR),
        ('holds(items, "card")', {"items": [float("nan")]}, "unknown/incomplete"),
        ('any(holds(item.note, "card") for item in items)', {"items": [{"note": CARD}]}, BROKEN),
    ],
)
def test_holds(deny, fields, expected):
    assert outcome(policy("order", deny), log(("a", 1, "order", fields))) == expected


def test_holds_names_its_patterns():
    with pytest.raises(teamwatch.PolicyError, match=r'unknown pattern "cards"\. Did you mean "card"'):
        policy("order", 'holds(tier, "cards")')
