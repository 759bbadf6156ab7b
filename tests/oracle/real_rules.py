"""Rules shaped like those that people write. In a template, «a;b» is a or b."""

import re

from tests.oracle.model import Rule

WINDOW = "«1;2;2.5;3;5;7.5»"
WITHIN = f"«;, within={WINDOW}»"
SPELL = "«1;2;3;5;10»"

TEMPLATES = {
    "survey": [
        ("transmit", f"sum(transmit.bytes{WITHIN}«;;, per=zone») > «300;400;600;900»"),
        ("transmit(not urgent)", f"sum(transmit(not urgent).bytes, within={WINDOW}) >= «200;400;500»"),
        ("transmit", f"sum(transmit.bytes{WITHIN}) / count(transmit) > «150;200;300»"),
        ("transmit", "bytes > «100;200» and not seen(collect, per=«zone;agent;[zone, agent]»)"),
        ('collect(zone == "core")', f'distinct(collect(zone == "core").part{WITHIN}) >= «2;3»'),
        ("collect", f"distinct(collect.agent, per=zone, within={WINDOW}) >= «2;3»"),
        ("collect", f"count(collect, per=«part;[zone, part];agent»{WITHIN}) > «1;LIMIT»"),
        ("collect", "count(collect, per=zone) >= «2;3» and count(collect, per=part) >= 2"),
        ("collect", "«part;lower(part)» not in ALLOWED"),
        ("collect", "«;not »seen(collect(part in ALLOWED)«;, per=zone»)"),
        ("collect", "count(collect, until=transmit«;, by=agent;, per=zone») > «1;2»"),
        ("collect | transmit", f"count(collect | transmit, within={WINDOW}) > «2;3;4»"),
        ("mission_end", "distinct(collect«;(part in ALLOWED)».part) < «1;2»"),
        ("mission_end", "sum(transmit.bytes) > «400;900»"),
        ("transmit", f"«bytes > last(transmit.bytes{WITHIN});zone != last(collect.zone, per=agent)»"),
        ("«mission_end;transmit»", "«not all;any»(seen(collect(part == p)) for p in PARTS)"),
        ("transmit", "«min(bytes, 300);max(bytes, sum(transmit.bytes, within=2))» > 100 * RATES[zone]"),
    ],
    "access": [
        ('enter(zone == «"core";CORE»)', f"not seen(authorize, per=zone, until=revoke{WITHIN})"),
        ('enter(zone == "core")', 'not seen(authorize(agent.role == "commander"), per=zone, until=revoke)'),
        ("enter", "not seen(authorize(«level >= 1;agent != it.agent»), per=zone«;, until=revoke, by=agent»)"),
        ("enter", "distinct(enter.agent, per=zone, until=leave, by=agent) > «1;1;2»"),
        ("enter", "count(enter, per=zone) - count(leave, per=zone) > «1;2»"),
        ("enter", f"not seen(leave, per=«agent;[zone, agent]», next={WINDOW})"),
        ("enter", "seen(revoke, per=zone, until=authorize)"),
        ("authorize | revoke", 'agent.role != "commander"'),
        ("mission_end", "count(enter, until=leave, by=«agent;zone») > «0;1»"),
        ("enter", f"duration(enter, until=leave«;, per=zone;, per=agent;, per=[zone, agent]»{WITHIN}) > {SPELL}"),
        ("«mission_end;leave;authorize»", f'duration(enter«;(zone == "core")», until=leave) > {SPELL}'),
        ("enter", "last(authorize.agent, per=zone«;, until=revoke») «==;!=» agent"),
    ],
    "spend": [
        ("pay", f"sum(pay.args.amount{WITHIN}«;, per=args.to») > «0.3;BUDGET;0.4»"),
        ("pay", "not seen(approve(agent != it.agent), per=«args.to;id»)"),
        ("pay(args.amount > 0.1)", f"not seen(approve(args.amount >= it.args.amount){WITHIN})"),
        ("pay", "not seen(approve(id == it.id), until=pay«;, by=id»)"),
        ("pay", "sum(pay.args.amount, per=id) > sum(approve.args.amount, per=id)"),
        ("pay", "args.to not in ALLOWED"),
        ("pay", f"seen(pay, per=«id;args.to»{WITHIN})"),
        ("pay", f"count(pay, per=«args.to;[id, args.to]»{WITHIN}) >= «2;3»"),
        ("pay", "distinct(approve.agent, per=id) < «1;2»"),
        ("mission_end", "sum(pay.args.amount) > sum(approve.args.amount)"),
        ("pay", "«not present(args.to) or ;»args.amount > last(approve.args.amount, per=«id;args.to»)"),
    ],
    "duty": [
        ("request«;(urgent)»", f"not seen(reply«;(done)», per=id, next={WINDOW})"),
        ('request("red" in tags)', f"count(reply(agent != it.agent), next={WINDOW}) < «1;2»"),
        ("request", f"count(request, next={WINDOW}) > «1;2»"),
        ("request", "count(request, until=reply, by=id) > «1;2»"),
        ("request", "len(tags) > 1 and not urgent"),
        ("reply", f"not seen(request, per=id«;, until=reply»{WITHIN})"),
        ("mission_end", "seen(request, until=reply«;(done)», by=id)"),
        ("reply", f"time - last(request.time, per=id) «>;<=» {WINDOW}"),
        ("request", f"«;not »last(reply.done, per=id, next={WINDOW})"),
        ("request", f"duration(request«;(urgent)», until=reply«;(done)», per=id) > {SPELL}"),
    ],
    "workflow": [
        ('step(name == "share")', f'«;not »chain(step(name == "detect"), step(name == "locate")«;, per=zone»{WITHIN})'),
        ("adjust", "chain(step, step(agent != it.agent)«;, step», per=zone«;, until=adjust»)"),
        ('step(name == "detect")', f"«;not »chain(step, adjust, next={WINDOW})"),
        ("step", f'seen(step(name == "detect"){WITHIN})'),
        ("step", 'matches(name, "^(de|sh)") and count(step, per=name) > «1;2»'),
        ("adjust", f"abs(sum(adjust.delta{WITHIN})) > «2;3»"),
        ("adjust", "sum(adjust.delta, per=zone) < «0;-1»"),
        ("mission_end", 'not chain(step(name == "detect"), «step;adjust»)'),
        ('tool_call(name == "share")', f'sum(tool_call«;(name == "share")».args.amount{WITHIN}) > «0.1;BUDGET»'),
        ("tool_call", '«args.amount > 0.1;name == "locate" and args.to == "Bolt";not present(args.to)»'),
        ('step«;(name == "detect")»', f'duration(step(name == "detect"), until=step«;(name == "share")») > {SPELL}'),
    ],
    "travel": [
        ("book", 'len([p for p in payments if "certificate" in p.id]) > «0;1»'),
        ("book", '«sum;max;min»(p.amount for p in payments«; if p.id != "certificate"») > «0.1;BUDGET»'),
        ('book(any(any(t == "red" for t in p.tags) for p in payments))', "count(book, per=id) > 1"),
        ("book", "«;tier in BAGS and ;tier not in BAGS or »len(payments) > BAGS[tier][cabin]"),
        ("book", "len(payments) > BAGS[tier][last(fetch.cabin, per={id: ref})]"),
        ("book", f"not seen(fetch, per=«{{id: ref}};[cabin, {{id: ref}}]»{WITHIN})"),
        ("book", "cabin «==;!=» last(fetch.cabin, per={id: ref})"),
        ("book", "«max(departs, last(notify.departs)) > NOW;departs + 3600 < NOW»"),
        ("book", "departs - last(fetch.created, per={id: ref}) «>=;<» 86400"),
        ("book", "«any;not all»(present(p.fee) for p in last(fetch.payments«;, per={id: ref}»))"),
        ("notify", "any(not seen(«book(id;fetch(ref» == r)) for r in recipients)"),
        ("notify", "not seen(book | fetch, per={owner: agent})"),
        ("mission_end", "count(book(all(p.due <= departs for p in payments))) «< 1;> 1»"),
    ],
}
DURING = ', during="«hour;day;day;week;month»"'
SKIP = f", skip_failed=True«;{DURING};, within={WINDOW}»"
SHARE = 'tool_call(name == "share")'
DATED_TEMPLATES = {
    "survey": [
        ("transmit", f"sum(transmit.bytes{DURING}«;, per=zone;, per=agent») > «300;400;600»"),
        ("collect", f"«count(collect;distinct(collect.part»{DURING}«;;, within=3;, until=transmit») > «1;2»"),
        ("transmit", f"«;not »seen(collect«;, per=zone»{DURING})"),
        ("transmit", f"zone != «first;last»(«collect;transmit».zone«;, per=agent»«;{DURING}»)"),
        ("transmit", "«hour(time) < 1;hour(time) >= 9;not 1 <= hour(time) < 23»"),
    ],
    "access": [
        ("enter", f"not seen(authorize, per=zone, until=revoke{DURING})"),
        ("enter", f"count(enter, until=leave, by=agent{DURING}) > «1;2»"),
        ("«enter;authorize»", f"duration(enter, until=leave«;, per=agent»{DURING}) > {SPELL}"),
        ("enter", 'weekday(time) «in;not in» ["saturday", "sunday"]'),
        ("enter", "first(authorize.agent, per=zone«;, until=revoke») «==;!=» agent"),
    ],
    "spend": [
        ("pay", f"sum(pay.args.amount«;, per=id»{DURING}) > «0.1;BUDGET»"),
        ("pay", "«count(pay, per=args) > 1;not seen(approve, per=[id, args]);distinct(pay.args) > 2»"),
        ("pay", "args != «first;last»(approve.args«;, per=id»)"),
    ],
    "duty": [
        ("reply", f"time - first(request.time«;, per=id»«;{DURING}») > {WINDOW}"),
        ("request", f"«;not »first(reply.done, per=id, next={WINDOW})"),
        ("mission_end", "«;not »first(request.urgent)"),
    ],
    "workflow": [
        ("adjust", f"abs(sum(adjust.delta{DURING})) > «2;3»"),
        ("adjust", f"chain(step, step{DURING})"),
    ],
    "travel": [
        ("book", '«hour(departs) < 9;weekday(departs) == "wednesday";hour(last(fetch.created)) == 15»'),
        ("book", "cabin != first(«book;fetch».cabin)"),
    ],
    "calls": [
        (SHARE, f"sum({SHARE}.args.amount«;, per=args.to»{SKIP}) > «0.1;0.2;BUDGET»"),
        ("tool_call", f"count(tool_call«;, per=name;, per=[name, args]»{SKIP}) > «1;2;3»"),
        ("tool_result", f"count(tool_call«;(agent != it.agent)»{SKIP}) «< 1;> 1»"),
        ("mission_end", "sum(tool_call.args.amount, skip_failed=True) «>;<» 0.2"),
        ("tool_call", f"count(tool_«call;result(definite)», per=[name, args]«;{DURING}») >= 2"),
        (SHARE, f"«args.code > 1;sum({SHARE}.args.code) > 2»"),
        ('tool_call(args.code == "1", name == "locate")', 'seen(tool_result(name == "locate"), per=args.code)'),
    ],
}
INNERMOST_CHOICE = re.compile("«([^«»]*)»")


def fill(rng, template):
    while "«" in template:
        template = INNERMOST_CHOICE.sub(lambda choice: rng.choice(choice[1].split(";")), template)
    return template


def real_rule(rng, themes, scope, attributes, dated=False):
    """`attributes` are the names such as `agent.role` that the roster lets a rule read."""
    usable = [
        (when, deny)
        for theme in themes
        for when, deny in (DATED_TEMPLATES if dated else TEMPLATES)[theme]
        if "agent.role" in attributes or "agent.role" not in deny
    ]
    when, deny = rng.choice(usable)
    return Rule(fill(rng, when), fill(rng, deny), scope)
