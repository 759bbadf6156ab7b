// The chosen rule: the incident and its witnesses, or the holes and what would settle them.

function finding(focus) {
  const { rule, incident } = focus;
  if (!rule) return state.rule && (state.scene || state.source.isLive) && notFound("The policy has no rule ", h("strong", {}, state.rule), ".");
  if (!incident && focus.at > 0 && state.scene) {
    const listed = rule.incident_count > rule.incidents.length ? `, of which this page lists ${rule.incidents.length}` : "";
    return notFound(`There is no incident ${number(focus.at + 1)} here: ${rule.name} has ${plural(rule.incident_count ?? 0, "incident")} in this mission${listed}.`);
  }
  const title = [h("span.name", {}, rule.name), " ", badge(rule.verdict)];
  const notes = `${rule.scope === "all" ? "all missions" : `${rule.scope} tier`} · severity ${rule.severity} · evidence ${state.lost ? "out of date" : rule.completeness}`;
  const body = incident ? incidentParts(focus) : rule.verdict === "no_violation" ? clearParts(rule) : doubtParts(focus);
  return section("finding", title, h("span.faint", {}, notes),
    rule.about && h("p.about", {}, rule.about),
    rule.recent && !state.lost && h("p.recent", { id: "recent" }, h("span.faint", {}, "In the last minute: "), badge(rule.recent.verdict), " ", rule.recent.message),
    body,
    rule.deny && h("pre.faint", { id: "rule-text" }, `when: ${rule.when}\ndeny: ${rule.deny.trim().replace(/\s*\n\s*/g, " ")}`));
}

function clearParts(rule) {
  if (state.lost) return h("p.said", {}, "It was clear when the service was last reached. It may have been broken since.");
  if (state.scene?.is_planned) return h("p.said", {}, "The plans keep it, if they are flown as written.");
  const until = rule.as_of === null ? "" : ` before ${moment(rule.as_of)}`;
  const judged = rule.trigger_count === undefined ? "" : ` ${plural(rule.trigger_count, "trigger")} judged.`;
  return h("p.said", {}, `Nothing${until} breaks it, whatever any hole holds.${judged}`);
}

function incidentParts(focus) {
  const { rule, incident } = focus;
  const isBeside = state.width > 760 && incident.running_total;
  const trigger = focus.trigger === null ? null : eventAt(focus.trigger);
  const untriggered = state.scene.is_planned ? "Broken as planned" : "Broken at the mission's end";
  const when = trigger ? `Broken at ${state.scene.axis.timed ? moment(trigger.at) : trigger.name || place(trigger.at)}` : untriggered;
  const who = trigger ? ` by ${trigger.agent}` : incident.trigger ? `, by ${incident.trigger}` : incident.subject && `, for ${incident.subject}`;
  const earlier = incident.event_count - incident.events.length;
  return [
    h("p.said", { id: "incident" }, h("strong", {}, incident.summary ?? incident.message), h("br"), when, who,
      incident.position && [" (", h("span", { id: "position" }, incident.position), ")"], ".",
      incident.agent_count > 1 && ` It involves ${listing(incident.agents, incident.agent_count)}.`,
      incident.tied && " The last acts came too close together to tell which completed it."),
    trigger && h("pre.offence", { id: "offence" }, incident.call || `${trigger.kind} ${trigger.fields}`),
    incident.summary && h("details", { id: "whole-reason" }, h("summary.faint", {}, "The whole reason"), h("p.said", {}, incident.message)),
    runList(focus),
    h("div", { id: "proof", class: isBeside && "beside" },
      incident.running_total && runningTotalChart(incident.running_total, focus, isBeside ? Math.floor(state.width * 0.36) : state.width),
      focus.events.length > 0 && witnessTable(focus)),
    earlier > 0 && h("p.faint", {}, `It also rests on ${plural(earlier, "earlier event")}, not listed.`),
    rule.doubts.length > 0 && h("details", { id: "more-doubts" },
      h("summary", {}, `This is certain, and there may be more: ${plural(rule.doubt_count, "doubt")}`), doubtList(rule)),
  ];
}

/** The incidents about one subject fold into one entry. */
function runList({ rule, incident, at }) {
  const runs = new Map();
  rule.incidents.forEach(({ subject }, index) => runs.set(subject, [...(runs.get(subject) ?? []), index]));
  const own = runs.get(incident.subject);
  const entry = ([subject, run]) =>
    button([subject, run.length > 1 && ` ×${run.length}`], () => chooseRule(rule.name, run[0]), { "aria-pressed": run === own });
  const unlisted = rule.incident_count - rule.incidents.length;
  return rule.incident_count > 1 && h("div.controls", { id: "runs" },
    runs.size > 1 && h("div.controls.scrolls", { onkeydown: moveByArrows }, [...runs].map(entry)),
    stepper("incident", `incident ${own.indexOf(at) + 1} of ${own.length}`, own.indexOf(at), own.length, (to) => chooseRule(rule.name, own[to])),
    unlisted > 0 && h("span.faint", {}, `${plural(unlisted, "later incident")} not listed`));
}

function witnessTable(focus) {
  const totals = new Map(focus.incident?.running_total?.totals);
  const row = ({ index, agent, at, kind, name, fields }, order) =>
    h("tr", { class: index === focus.trigger && "trigger" },
      cells(pin(order + 1, index === focus.trigger, !focus.incident), h("span.whole", {}, agent),
        h("span.whole", { title: name }, state.scene.axis.timed ? clock(at) : name || place(at)),
        [h("strong", {}, kind), " ", h("span.faint", {}, fields)]),
      totals.size > 0 && cells(totals.has(index) && h("span.whole", {}, number(totals.get(index)))));
  return table("witnesses", ["#", "Agent", "When", "Event", ...(totals.size ? ["Total"] : [])], focus.events.map(eventAt).map(row));
}

function pin(label, isFilled, isDoubtful) {
  return h("span.pin", { class: [isFilled && "filled", isDoubtful && "doubtful"] }, label);
}

function doubtParts(focus) {
  const { rule } = focus;
  if (!rule.doubts.length) return h("p.said", {}, rule.message);
  return [
    h("p.said", {}, h("strong", {}, "It may be kept or broken."), " This is missing, and would settle it:"),
    doubtList(rule),
    focus.events.length > 0 && witnessTable(focus),
  ];
}

function doubtList(rule) {
  const alike = new Map();
  for (const { agent, message, completeness } of rule.doubts) {
    // A doubt about order names its agents itself.
    alike.set(message, [...(alike.get(message) ?? []), ...(agent && completeness !== "degraded" ? [agent] : [])]);
  }
  const entry = ([message, agents]) => h("li", {}, agents.length > 0 && [h("strong", {}, listing(agents)), ": "], message);
  const more = rule.doubt_count - rule.doubts.length;
  return h("ul.doubts.scrolls", { id: "doubts", tabindex: 0, "aria-label": "Doubts" },
    [...alike].map(entry), more > 0 && h("li", {}, `and ${plural(more, "more doubt")}`));
}
