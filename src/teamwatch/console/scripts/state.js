// What the page knows and what its reader has chosen. All that is drawn follows from these.

const NAME_KEY = "teamwatch name";

/** What is chosen within one mission. */
const UNCHOSEN = { rule: null, incident: 0, agent: null, agentSearch: "", lanePage: 0, zoom: null, cursor: null, mapView: null };

const state = {
  ...UNCHOSEN,
  source: null, // the file or the service: `fetch()` brings what the choices need
  overview: null,
  chosen: null, // the shown mission's line. From a service, it has each rule's latest verdict
  scene: null,
  mission: undefined, // the one asked for: undefined is the worst, and null the one with no name
  isMissing: false, // there is no mission of that name
  inbox: null,
  inboxView: "waiting",
  inboxLimit: 100,
  inboxFault: "",
  opened: null, // the id of the inbox's entry that is open
  openedAs: null, // its name in the address, if it has one
  alertIncidents: null,
  name: attempt(() => localStorage.getItem(NAME_KEY)) ?? "",
  tokenWanted: "", // the role whose token an answer needs
  answerFault: "",
  search: "",
  missionsListed: 50,
  lost: "", // why the service's word cannot be had
  drag: null, // the pixels between which the timeline is being dragged
  needsToken: "",
  sceneFault: "",
  width: 800,
};

function change(changes) {
  Object.assign(state, changes);
  render();
}

function chooseMission(mission, rule = null) {
  change({ ...UNCHOSEN, mission, rule });
  remember();
  state.source.fetch();
}

function openRuleIn(mission, rule) {
  chooseMission(mission, rule);
  document.getElementById("mission").scrollIntoView();
}

function openEntry(opened, openedAs) {
  change({ opened, openedAs, answerFault: "", tokenWanted: "" });
  remember();
  state.source.fetch();
}

function chooseRule(rule, incident = 0) {
  change({ rule, incident, mission: state.chosen.mission, lanePage: 0, zoom: null, cursor: null });
  remember();
}

/** The address leads back to this choice. It lies after the `#`, which no server sees. */
function remember() {
  const parts = new URLSearchParams(state.mission === undefined ? {} : { mission: state.mission ?? "" });
  if (state.rule) parts.set("rule", state.rule);
  if (state.incident) parts.set("incident", state.incident + 1);
  if (state.opened && state.openedAs) parts.set(state.openedAs, state.opened);
  if (location.hash !== `#${parts}`) history.pushState(null, "", `#${parts}`);
}

function recall() {
  const parts = new URLSearchParams(location.hash.slice(1));
  const mission = parts.has("mission") ? parts.get("mission") || null : undefined;
  const incident = Math.max(0, (parseInt(parts.get("incident"), 10) || 1) - 1);
  const openedAs = ["alert", "pending"].find((name) => parts.has(name));
  const entry = { openedAs, opened: parts.get(openedAs), ...(openedAs && { inboxView: "waiting" }) };
  Object.assign(state, UNCHOSEN, entry, { mission, rule: parts.get("rule"), incident });
}

/** The shown mission's rules, worst first. A service's verdicts are newer than its scene, and come first. */
function currentRules() {
  const drawn = new Map(state.scene?.rules.map((rule) => [rule.name, rule]));
  const rules = (state.chosen?.rules ?? [...drawn.values()]).map((rule) => {
    const detail = drawn.get(rule.name);
    const blank = { incidents: [], doubts: [], holes: [], tied: [], when: detail?.when, deny: detail?.deny };
    return { ...(detail?.verdict === rule.verdict ? detail : blank), ...rule };
  });
  return rules.sort(worstRuleFirst);
}

function worstRuleFirst(one, other) {
  const weight = ({ verdict, severity }) => VERDICTS[verdict].rank && 10 * VERDICTS[verdict].rank + SEVERITIES.indexOf(severity);
  return weight(other) - weight(one);
}

/** What is lit: a rule, one of its incidents, and the events, holes and lanes that go with them. */
function currentFocus(rules) {
  const rule = rules.find((one) => (state.rule ? one.name === state.rule : one.verdict !== "no_violation"));
  const at = state.incident;
  const incident = rule?.incidents[at];
  const events = incident ? incident.events : (rule?.tied ?? []);
  const holes = rule && !incident ? rule.holes : [];
  const lanes = [...events.map((one) => eventAt(one).lane), ...holes.map((one) => state.scene.holes[one].lane)];
  const trigger = incident && rule.when !== "mission_end" ? (events.at(-1) ?? null) : null;
  return { rule, incident, at, events, trigger, holes: new Set(holes), lanes: new Set(lanes) };
}

function eventAt(index) {
  const [lane, at, kind, name, fields] = state.scene.events[index];
  return { index, lane, at, kind, name, fields, agent: state.scene.lanes[lane].agent };
}

/** Works a thing out once for each scene. */
function perScene(workOut) {
  const known = new WeakMap();
  return () => known.get(state.scene) ?? known.set(state.scene, workOut(state.scene)).get(state.scene);
}

const eventsByLane = perScene((scene) => {
  const lanes = scene.lanes.map(() => []);
  scene.events.forEach(([lane], index) => lanes[lane].push(eventAt(index)));
  return lanes.map((events) => events.sort((one, other) => one.at - other.at));
});

const holesByLane = perScene((scene) => {
  const lanes = scene.lanes.map(() => []);
  scene.holes.forEach((hole, index) => lanes[hole.lane].push({ ...hole, index }));
  return lanes;
});
