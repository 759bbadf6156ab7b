// The rules over all missions, and one mission's rules by tier, the tier with the worst verdict first.

const TIERS = { all: "All missions together", mission: "Mission: the whole team", squad: "Squad", agent: "Agent: each alone" };

function ruleList(rules, focus) {
  const worst = (tier) => VERDICTS[tier[0].verdict].rank;
  const tiers = Object.keys(TIERS)
    .map((scope) => rules.filter((rule) => rule.scope === scope))
    .filter((tier) => tier.length)
    .sort((one, other) => worst(other) - worst(one));
  return section("rules", "Rules", null,
    h("div.choices.scrolls", { id: "rule-list", onkeydown: moveByArrows },
      tiers.map((tier) => [h("h3", {}, TIERS[tier[0].scope]), tier.map((rule) => ruleChoice(rule, focus))])));
}

function ruleChoice(rule, focus) {
  const notes = [
    rule.recent && rule.recent.verdict !== rule.verdict && `${VERDICTS[vouched(rule.recent.verdict)].word} now`,
    rule.incident_count > 0 && plural(rule.incident_count, "incident"),
    rule.verdict !== "no_violation" && rule.severity !== "high" && rule.severity,
    rule.completeness !== "sound" && `evidence ${rule.completeness}`,
  ];
  const choose = () => {
    chooseRule(rule.name);
    document.getElementById("finding").scrollIntoView({ block: "nearest" });
  };
  return choice(rule.name, rule.verdict, notes.filter(Boolean).join(" · "), rule === focus.rule, choose);
}

function ruleOverview() {
  const { rules, mission_verdicts: verdicts } = state.overview;
  if (!rules.length || Object.values(verdicts).reduce((sum, count) => sum + count, 0) < 2) return null;
  const line = ({ name, verdict, missions, mission, incident_count: incidents }) => {
    const notes = [
      missions.violation && `broken in ${plural(missions.violation, "mission")}`,
      missions.violation && incidents && plural(incidents, "incident"),
      missions.unknown && `unknown in ${number(missions.unknown)}`,
    ];
    const choose = () => {
      change({ search: verdict === "no_violation" ? "" : name });
      chooseMission(mission, name);
    };
    return choice(name, verdict, notes.filter(Boolean).join(" · "), name === state.search && name === state.rule, choose);
  };
  return section("by-rule", "Rules, all missions", null,
    h("div.choices.scrolls", { id: "by-rule-list", onkeydown: moveByArrows }, rules.toSorted(worstRuleFirst).map(line)));
}
