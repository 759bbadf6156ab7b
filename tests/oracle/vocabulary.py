"""The kinds, fields and values that scenarios are made of. Few values to a field, so that keys often agree."""

from tests.oracle.model import TOOL_CALL, TOOL_RESULT, exact

THEMES = {
    "survey": {
        "collect": {"zone": "text", "part": "text"},
        "transmit": {"zone": "text", "bytes": "amount", "urgent": "bool"},
    },
    "access": {
        "enter": {"zone": "text"},
        "leave": {"zone": "text"},
        "authorize": {"zone": "text", "level": "optional number"},
        "revoke": {"zone": "text"},
    },
    "spend": {
        "pay": {"id": "text", "args.to": "optional text", "args.amount": "optional amount"},
        "approve": {"id": "text", "args.to": "optional text", "args.amount": "optional amount"},
    },
    "duty": {
        "request": {"id": "text", "urgent": "bool", "tags": "list"},
        "reply": {"id": "text", "done": "optional bool", "notes": "optional list"},
    },
    "workflow": {
        "step": {"zone": "text", "name": "text"},
        "adjust": {"zone": "text", "delta": "number"},
        TOOL_CALL: {"name": "text", "args.amount": "optional amount", "args.to": "optional text"},
    },
    "travel": {
        "book": {"id": "text", "tier": "optional text", "cabin": "text", "payments": "list", "departs": "time"},
        "fetch": {"ref": "text", "cabin": "text", "payments": "optional list", "created": "optional time"},
        "notify": {"id": "text", "owner": "text", "recipients": "optional list", "departs": "time"},
    },
}
TOOLS = {"share": {"amount": "amount", "to": "optional text"}, "locate": {"to": "text"}}
OF_CALLS = {"id": "optional text", **THEMES["workflow"][TOOL_CALL], "args.code": "optional mixed"}
CALLS = {TOOL_CALL: OF_CALLS, TOOL_RESULT: OF_CALLS | {"definite": "optional bool"}}
"""A theme for missions at a turn of the calendar. `args.code` has another type in each tool."""
CODED_TOOLS = {"share": TOOLS["share"] | {"code": "optional amount"}, "locate": TOOLS["locate"] | {"code": "text"}}
CODES = {"share": [0, 1, 2], "locate": ["r1", "1"]}
ITEMS = {"payments": {"id": "text", "amount": "number", "fee": "optional number", "due": "time", "tags": "list"}}
"""The fields of a list's items, which no policy declares. The items of the other lists are texts."""
BYSTANDER_KIND = "position"
UNDECLARED_KIND = "chatter"
NUMERIC = ("number", "amount")
ORDERINGS = ["<", "<=", ">", ">=", ">", ">=", "==", "!="]

CARD_NUMBER = " ".join(["4242"] * 4)
CARD = {"id": "r1", "amount": 0.1, "due": "2024-05-15", "tags": []}
GIFT = {"id": "r2", "amount": 0.2, "fee": 1, "due": "2024-05-16T09:30:00", "tags": ["red"]}
CERTIFICATE = {"id": "certificate", "amount": 2, "fee": 0, "due": "2024-05-14", "tags": ["red", "slow"]}
TIMES = ["2024-05-14T15:00:00", "2024-05-15", "2024-05-15T02:00:00+02:00", "2024-05-15T15:00:00Z", "2024-05-16"]
VALUES = {
    "zone": ["core", "core", "yard"],
    "part": ["imagery", "signal", "Route"],
    "name": ["detect", "locate", "share"],
    "id": ["r1", "r2"],
    "args.to": ["acme", f"acme {CARD_NUMBER}", "Bolt"],
    "bytes": [0, 100, 200, 400],
    "args.amount": [0, 0.1, 0.1, 0.2, 0.3],
    "delta": [-2, -0.5, 0, 1, 2.5],
    "level": [-1, 1, 2],
    "urgent": [True, False],
    "done": [True, True, False],
    "definite": [True, True, True, False],
    "args.code": [0],
    "tags": [[], ["red"], ["red", "slow"]],
    "notes": [[], ["slow"], ["red", "slow"]],
    "tag": ["red", "slow"],
    "ref": ["r1", "r2"],
    "owner": ["base", "uav1"],
    "recipients": [[], ["acme"], ["r1"], ["r1", "r2"], ["Bolt", "r2"]],
    # No table holds the last.
    "tier": ["gold", "gold", "gold", "regular", "regular", "regular", f"guest {CARD_NUMBER}"],
    "cabin": ["economy", "business"],
    "payments": [[], [CARD], [GIFT], [CARD, GIFT], [CERTIFICATE, CARD], [CERTIFICATE, GIFT, CERTIFICATE]],
    "amount": [0.1, 0.2, 0.3, 2],
    "fee": [0, 1],
    "due": TIMES,
    "departs": TIMES,
    "created": TIMES,
    "agent.role": ["uav", "commander"],
    "agent.squad": ["red", "blue"],
    "agent.rank": [1, 2, 3],
    # Missions start at 10 s.
    "time": [11, 13, 15.5, 20],
}
CONSTANTS = {
    "ALLOWED": ["acme", "core", "imagery", "signal", "r1"],
    "CORE": "core",
    "LIMIT": 2,
    "BUDGET": 0.3,
    "PARTS": ["imagery", "signal"],
    "NOW": "2024-05-15T15:00:00",
    "BAGS": {"gold": {"economy": 2, "business": 3}, "regular": {"economy": 0, "business": 1}},
    "RATES": {"core": 1, "yard": 3, "r1": 2, "r2": 0.5, "acme": 0.2, "economy": 1, "detect": 2, "base": 1, "uav1": 3},
}


def base_type(declared):
    return declared.removeprefix("optional ")


def named(names, *types):
    return [name for name, declared in names.items() if declared in types]


def random_fields(rng, policy, kind):
    declared = policy.events.get(kind, {})
    fields = {name: exact(rng.choice(VALUES[name])) for name in declared}
    if fields.pop("args.code", None) is not None and fields["name"] in CODES:
        fields["args.code"] = rng.choice(CODES[fields["name"]])
    required = policy.required_arguments(kind, fields)
    return {
        name: value
        for name, value in fields.items()
        if name in required or not (declared[name].startswith("optional") and rng.random() < 0.25)
    }
