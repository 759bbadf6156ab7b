// The guard's refusals, each agent's link, and the notes on what the page lacks.

const LINK_WORDS = {
  up: "up", lost: "lost", catching_up: "catching up", ended: "ended", unheard: "never heard", open: "no end heard",
  vouched: "taken as complete", guarded: "through the guard",
};
const DOUBTFUL_LINKS = ["lost", "catching_up", "unheard", "open"];

function refusalCard() {
  const { refusals, refusal_count: count } = state.scene;
  const row = ({ time, agent, kind, fields, rule, reason }) =>
    h("tr", {}, cells(h("span.whole", {}, time !== null && clock(time)), h("span.whole", {}, agent), [h("strong", {}, kind), " ", h("code.faint", {}, fields)],
      [h("strong", {}, rule), " ", h("span.faint", {}, reason)]));
  return count > 0 && section("refusals", "Refused by the guard", h("span.faint", {}, `${plural(count, "act")} stopped, latest first`),
    table("refused-acts", ["When", "Agent", "Attempt", "Why"], refusals.toReversed().map(row)));
}

function linkCard(shown) {
  const { scene, overview } = state;
  const lanes = shown.lanes.map((index) => scene.lanes[index]).filter((lane) => lane.link);
  const forged = new Map(overview.failed_signatures);
  if (scene.chat.length || !(lanes.length || forged.size)) return null;
  const hasOwn = lanes.some((lane) => lane.own_verdict);
  const failed = (count) => (count ? h("span.badge.violation", {}, number(count)) : "0");
  const row = ({ agent, link, own_verdict: own }) => {
    const isDoubtful = DOUBTFUL_LINKS.includes(link.state) || (state.lost && link.state === "up");
    const words = state.lost && link.state === "up" ? "not known" : LINK_WORDS[link.state];
    const heard = link.last_heard ?? link.last_stamp;
    const since = scene.state === "running" && !state.lost && heard !== null;
    const backlog = [link.missing > 0 && `${plural(link.missing, "event")} missing`, isDoubtful && `${link.missing ? "more " : ""}not known`];
    return h("tr", {},
      cells(h("span.whole", {}, agent), h("span.whole", { class: isDoubtful && "badge unknown" }, words),
        h("span.whole", {}, since ? ago(scene.now - heard) : heard === null ? "" : moment(heard)), backlog.filter(Boolean).join(", ") || "none"),
      state.source.isLive && cells(failed(forged.get(agent))), hasOwn && cells(own && badge(own)));
  };
  const strangers = [...forged].filter(([name]) => !lanes.some((lane) => lane.agent === name));
  const headings = ["Agent", "Link", "Last heard", "Backlog", state.source.isLive && "Failed signatures", hasOwn && "Its own verdict"];
  return section("links", "Links", shown.pages > 1 && h("span.faint", {}, "of the agents on the timeline"),
    table("agent-links", flatten(headings), lanes.map(row)),
    strangers.length > 0 && h("p", {}, `Other failed signatures: ${listing(strangers.map(([name, count]) => `${name} ${number(count)}`), undefined, 20)}.`));
}

function noteCard(id, title, notes) {
  return notes.length > 0 && section(id, title, null, h("ul.notes", {}, notes.map((note) => h("li", {}, note))));
}

function leftOut() {
  const { scene_count: scenes, missions } = state.overview;
  const bare = missions.length - (scenes ?? missions.length);
  const notes = bare ? [`To keep the file small, it holds only the verdicts of the last ${plural(bare, "mission")} in the list.`] : [];
  return [...notes, ...(state.scene?.left_out ?? [])];
}
