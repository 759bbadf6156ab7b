import teamwatch
from teamwatch.plans.check import check_plans
from teamwatch.plans.files import read_plan


def mission_of(policy, files, **flags):
    return check_plans(policy, [read_plan(str(file), policy) for file in files], None, **flags).mission


def verdicts(policy_text, files):
    return {name: rule.verdict for name, rule in mission_of(teamwatch.parse_policy(policy_text), files).rules.items()}
