"""Times Dogwood's reference interpreter on a windowed total, in an environment that has dogwood-py.

That package is an unofficial binding. Dogwood's incremental engine is a different program, and is not measured here.
"""

import json
import sys

from dogwood.native import NativeAuthorizer
from guard_workload import time_windowed_total

SCHEMA = """
namespace Bank {
  entity Agent;
  entity Account;
  action "Pay" appliesTo {principal: [Agent], resource: [Account], context: {input: {amount: Long}}};
}
"""
POLICY = """
permit (principal, action == Bank::Action::"Pay", resource)
when temporal {
    exists (total: Long). (
        (sum_within(amount, 1h, Bank::Action::"Pay"::request{input.amount: amount})) == total && total <= LIMIT
    )
};
"""


def payer(limit):
    authorize = NativeAuthorizer(POLICY.replace("LIMIT", str(limit)), SCHEMA).authorize_request
    request = "Bank::Action::Pay", 'Bank::Agent::"payer"', 'Bank::Account::"main"'
    return lambda amount: authorize(*request, {"amount": amount}) == "Allow"


print(json.dumps({size: time_windowed_total(payer, int(size)) for size in sys.argv[1:]}))
