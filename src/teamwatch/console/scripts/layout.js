// Puts the parts together.

const root = document.getElementById("console");

function render() {
  if (state.needsToken) {
    document.title = "Token needed · teamwatch";
    return patch(root, [masthead(), tokenForm()]);
  }
  const rules = currentRules();
  const focus = currentFocus(rules);
  patch(root, flatten([masthead(), banner(), state.overview && [problemBanner(), demoCard(), inboxCard(), columns(rules, focus)]]));
  scrollToTrigger(focus);
  revealOpened();
  // Drawings are made to the pixel, so that their text keeps its size.
  const width = document.getElementById("mission")?.clientWidth - CARD_EDGES;
  if (width > 0 && width !== state.width) change({ width });
}

const CARD_EDGES = 34;

function columns(rules, focus) {
  const { overview, scene } = state;
  const shown = scene && lanesOnShow(focus);
  const warnings = [...overview.warnings, ...(scene?.warnings ?? [])];
  return h("div.columns", { id: "columns" },
    h("nav", { id: "choices", "aria-label": "Missions and rules" }, ruleOverview(), missionList(), rules.length > 0 && !state.isMissing && ruleList(rules, focus)),
    state.isMissing ? h("div", { id: "mission" }, missingMission()) : h("div", { id: "mission" },
      missionHeading(warnings.length, leftOut().length),
      finding(focus),
      noteCard("not-applicable", "Not applicable to plans, and outside the verdict", scene?.not_applicable ?? []),
      noteCard("assumptions", "The verdicts assume", scene?.assumptions ?? []),
      scene ? sceneCards(focus, shown) : absentScene(),
      noteCard("left-out", "Left out of this page", leftOut()),
      noteCard("warnings", "Warnings", warnings)));
}

/** A mission over real ground leads with its vehicles, and any other with what its agents did. */
function sceneCards(focus, shown) {
  const { is_planned: isPlanned, map } = state.scene;
  if (isPlanned) return mapCard(focus, shown);
  const acts = [chatCard(focus), timeline(focus, shown), refusalCard()];
  const flight = [vehicleCard(shown), mapCard(focus, shown), plotCard(focus, shown)];
  return [map?.degrees ? [flight, acts] : [acts, flight], linkCard(shown)];
}

function notFound(...words) {
  return h("p.card.unknown", { id: "not-found", role: "alert" }, words);
}

function missingMission() {
  const { overview, source, mission } = state;
  const isCut = !source.isLive && overview.match_count > overview.missions.length;
  const where = isCut ? "among those that fit in this file" : source.isLive ? "on this service" : "in this report";
  return notFound("There is no mission ", h("strong", {}, missionName(mission)), ` ${where}.`);
}

function missionHeading(warnings, cuts) {
  const { chosen, scene, overview } = state;
  const behind = state.source.isLive && scene && !state.lost && overview.now - scene.now;
  const jump = (id, words) => button(words, () => document.getElementById(id).scrollIntoView(), { class: "link" });
  const notes = flatten([
    chosen.state && !state.lost && h("span.faint", {}, chosen.state, scene?.closed?.reason && `: ${scene.closed.reason}`),
    behind > 5 && chosen.state === "running" && h("span.faint", {}, `drawn ${ago(behind)}`),
    scene && state.sceneFault && h("span.badge.unknown", {}, "the drawing is out of date"),
    Number.isFinite(scene?.covered) && h("span", { id: "covered" }, `The evidence covers ${number(Math.floor(scene.covered * 1000) / 10)}% of the time.`),
    warnings > 0 && jump("warnings", plural(warnings, "warning")),
    cuts > 0 && jump("left-out", "some detail is left out"),
  ]);
  const isNamed = chosen.mission !== null || overview.match_count > 1;
  return (isNamed || notes.length > 0) && h("div.controls.mission-name", { id: "mission-name" },
    isNamed && [h("h2", {}, missionName(chosen.mission)), hasRules() && badge(chosen.verdict)], notes);
}

function absentScene() {
  const { chosen, sceneFault, source } = state;
  if (source.isLive) return h("p.card.faint", { id: "no-scene" }, sceneFault ? `The mission cannot be drawn: ${sceneFault}` : "Drawing the mission…");
  return h("div.card", { id: "no-scene" },
    ["violation", "unknown"].map((verdict) => chosen[verdict].length > 0 && h("p", {}, badge(verdict), ` ${chosen[verdict].join(", ")}`)),
    h("p.faint", {}, "Its details did not fit in this file. Check its log alone to see them."));
}
