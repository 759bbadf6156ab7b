// What needs a person: pending approvals, alerts and refusals, across all missions.

const SEEN_KEY = "teamwatch seen";
const MOST_SEEN = 5000;
const TOKEN_NAMES = { operator: "the operator's token (TEAMWATCH_OPERATOR_TOKEN)", approver: "an approver's token" };

/** A further incident changes an alert's key, and so makes it unseen again, unless it only continues a breach. */
function keyOf({ id, count, breaches }) {
  if (breaches?.length) return `${id}/${breaches.length}/${Math.max(...breaches.map((breach) => breach.first))}`;
  return count ? `${id}/${count}` : id;
}

const seen = new Set(attempt(() => JSON.parse(localStorage.getItem(SEEN_KEY))) ?? []);

function markSeen(entries) {
  entries.forEach((entry) => seen.add(keyOf(entry)));
  attempt(() => localStorage.setItem(SEEN_KEY, JSON.stringify([...seen].slice(-MOST_SEEN))));
  render();
}

function unseen() {
  const { approvals = [], alerts = [], refusals = [] } = state.inbox ?? {};
  return [...approvals, ...alerts.filter((alert) => alert.state === "open"), ...refusals].filter((entry) => !seen.has(keyOf(entry)));
}

let shownOrder = [];

/** While the reader is in the list, its rows keep their places and new ones go last. */
function heldStill(entries) {
  if (document.getElementById("inbox-list")?.matches(":hover, :focus-within")) {
    const places = new Map(shownOrder.map((id, place) => [id, place]));
    entries = entries.toSorted((one, other) => (places.get(one.id) ?? 1e9) - (places.get(other.id) ?? 1e9));
  }
  shownOrder = entries.map((entry) => entry.id);
  return entries;
}

let revealed = null;

/** An entry that a link names may lie far down the list. */
function revealOpened() {
  const row = state.opened && document.getElementById(`entry-${state.opened}`);
  if (row && revealed !== state.opened) row.scrollIntoView({ block: "nearest" });
  revealed = row ? state.opened : null;
}

function inboxEntries() {
  const { approvals, alerts, refusals, chosen } = state.inbox;
  if (state.inboxView === "refusals") return refusals;
  const listed = state.inboxView === "resolved" ? alerts : [...approvals.toReversed(), ...alerts];
  return chosen?.id === state.opened && !listed.some((one) => one.id === chosen.id) ? [chosen, ...listed] : listed;
}

function inboxCard() {
  const { inbox, inboxView, inboxFault, opened } = state;
  if (!inbox) return inboxFault && h("p.card.unknown", { id: "inbox-fault" }, `The inbox cannot be read: ${inboxFault}`);
  const { counts, approvals, refusals } = inbox;
  const [entries, fresh] = [heldStill(inboxEntries()), new Set(unseen().map((entry) => entry.id))];
  const waiting = counts.open + counts.acknowledged;
  const tab = (view, label, listed) => button([label, listed.some((one) => fresh.has(one.id)) && h("span.unseen", {}, " new")],
    () => (change({ inboxView: view, inboxLimit: 100, opened: null }), state.source.fetch()), { "aria-pressed": inboxView === view });
  const unlisted = inboxView === "refusals" ? 0 : (inboxView === "resolved" ? counts.resolved : waiting) - inbox.alerts.length;
  const isMissing = opened && inbox.opened === opened && !entries.some((entry) => entry.id === opened);
  const more = () => (change({ inboxLimit: 1000 }), state.source.fetch());
  return section("inbox", "Inbox",
    h("div.controls", {},
      tab("waiting", `To do ${number(waiting + approvals.length)}`, [...approvals, ...inbox.alerts]),
      tab("refusals", `Refusals ${number(refusals.length)}${inbox.has_more_refusals ? "+" : ""}`, refusals),
      tab("resolved", `Resolved ${number(counts.resolved)}`, []),
      button("Mark all seen", () => markSeen(unseen()), { disabled: !fresh.size })),
    inboxFault && h("p.badge.unknown", {}, `out of date: ${inboxFault}`),
    inbox.missions_to_judge > 0 && h("p.faint", {}, `${plural(inbox.missions_to_judge, "mission")} still to be judged.`),
    isMissing && h("p.notice.unknown", { id: "no-entry", role: "alert" }, "The alert or request in this address is not here. It has been answered, has expired, or its mission was deleted."),
    h("ul.inbox.scrolls", { id: "inbox-list" },
      entries.map((entry) => inboxRow(entry, fresh.has(entry.id))),
      !entries.length && h("li.faint", {}, inboxView === "waiting" ? "No alert or approval is waiting." : "None."),
      unlisted > 0 && h("li.faint", {}, state.inboxLimit < 1000 ? button(`Show more of the other ${number(unlisted)}`, more) : `${number(unlisted)} more are at /v1/alerts.`),
      inboxView === "refusals" && inbox.has_more_refusals && h("li.faint", {}, "Earlier ones are under each mission, and at /v1/refusals.")));
}

function inboxRow(entry, isUnseen) {
  const isOpened = entry.id === state.opened;
  const [label, look, title, said] = entry.history
    ? [entry.state === "open" ? entry.severity : entry.state, entry.state === "open" && "violation", [entry.rule, entry.subject].filter(Boolean).join(" · "), entry.worst?.message ?? entry.message]
    : entry.expires
      ? ["approval", "unknown", `${entry.agent} · ${entry.kind}`, entry.reason]
      : ["refused", "", `${entry.agent} · ${entry.kind}`, entry.reason];
  const facts = [entry.mission, entry.count > 1 && plural(entry.count, "incident"), ago(state.overview.now - (entry.at ?? entry.time))];
  const toggle = () => (markSeen([entry]), openEntry(isOpened ? null : entry.id, entry.expires ? "pending" : entry.history ? "alert" : null));
  return h("li", { id: `entry-${entry.id}` },
    button([
      h("span.badge", { class: look || "plain" }, label),
      h("span.name", {}, title, isUnseen && h("span.unseen", {}, " new")),
      h("span.facts.faint", {}, facts.filter(Boolean).join(" · ")),
      h("span.note", {}, said),
    ], toggle, { class: "entry", "aria-expanded": isOpened }),
    isOpened && h("div.opened", {}, entry.history ? alertParts(entry) : actParts(entry)));
}

function alertParts(alert) {
  const { incidents = [], next } = state.alertIncidents?.alert === alert.id ? state.alertIncidents : {};
  const steps = alert.history.filter((step) => step.by);
  const span = alert.first !== null && (moment(alert.first) === moment(alert.last) ? `At ${moment(alert.last)}.` : `From ${moment(alert.first)} to ${moment(alert.last)}.`);
  const act = (verb) => (by, note) => state.source.act("operator", `v1/alerts/${verb}`, { id: alert.id, by, note, count: verb === "resolve" ? alert.count : null });
  const row = ({ time, events, message, summary }) =>
    h("tr", {}, cells(time === null ? "" : clock(time), h("span.whole", {}, events.at(-1)?.agent), summary ?? message));
  return [
    alert.about && h("p", {}, h("strong", {}, alert.about)),
    h("p", {}, span, " ", button("Open the mission", () => openRuleIn(alert.mission, alert.rule), { class: "link" })),
    steps.map((step) => h("p.faint", {}, `${step.state} by ${step.by}, ${moment(step.at)}${step.note && `: ${step.note}`}`)),
    alert.state !== "resolved" && answerForm([alert.state === "open" && ["Acknowledge", act("acknowledge")], ["Resolve", act("resolve")]]),
    incidents.length > 0 && table("alert-incidents", ["When", "Agent", "Incident, newest first"], incidents.map(row)),
    next && button("Show earlier incidents", () => state.source.fetchIncidents(alert.id, next)),
  ];
}

function actParts(entry) {
  const act = (verb) => (by, reason) => state.source.act("approver", `v1/approvals/${verb}`, { id: entry.id, by, reason });
  return [
    h("pre", {}, JSON.stringify(entry.fields, null, 1)),
    h("p", {}, entry.expires && `It expires at ${moment(entry.expires)}. `, button("Open the mission", () => openRuleIn(entry.mission, entry.rule), { class: "link" })),
    entry.expires && answerForm([["Approve", act("approve")], ["Decline", act("decline")]]),
  ];
}

/** No field has a name and the content policy allows no form, so a token cannot end up in an address. */
function answerForm(answers) {
  const valueOf = (id) => document.getElementById(id)?.value.trim() ?? "";
  const send = (answer) => () => {
    const by = valueOf("answer-by");
    attempt(() => localStorage.setItem(NAME_KEY, by));
    if (!by) return change({ answerFault: "Give your name, which is recorded with the answer." });
    if (valueOf("answer-token")) state.source.keepToken(state.tokenWanted, valueOf("answer-token"));
    answer(by, valueOf("answer-note"));
  };
  const field = (id, label, more) => h("input", { id, placeholder: label, "aria-label": label, autocomplete: "off", ...more });
  return h("div", { id: "answer" },
    h("div.controls", {},
      field("answer-by", "Your name", { value: state.name, oninput: (event) => change({ name: event.target.value }) }),
      field("answer-note", "Note"),
      state.tokenWanted && field("answer-token", "Token", { type: "password" }),
      flatten(answers.map((one) => one && button(one[0], send(one[1]), { id: `answer-${one[0].toLowerCase()}` })))),
    state.answerFault && h("p.notice.unknown", { role: "alert" }, state.answerFault));
}
