// A lane to each agent, grouped by squad: events, holes and silences, with the chosen ones lit.

const [LANE, SQUAD, RULER, HUES] = [26, 20, 22, 6];
const HOLE_WORDS = { silent: "silent", unheard: "never heard", no_roster: "no roster", to_come: "may go on", acts_lost: "lost", declared: "gap" };

/** The kinds that make up most of a log are drawn faintly, and the others take a colour each. */
const kindLooks = perScene((scene) => {
  const [counts, firsts] = [new Map(), new Map()];
  for (const [, at, kind] of scene.events) {
    counts.set(kind, (counts.get(kind) ?? 0) + 1);
    firsts.set(kind, Math.min(at, firsts.get(kind) ?? Infinity));
  }
  const isFaint = (kind) => kind === "position" || kind === "battery" || (counts.size > 3 && counts.get(kind) > scene.events.length * 0.6);
  const commonest = [...counts.keys()].filter((kind) => !isFaint(kind)).sort((one, other) => counts.get(other) - counts.get(one));
  // By first appearance, so that a new kind does not recolour a live page.
  const coloured = commonest.slice(0, HUES).sort((one, other) => firsts.get(one) - firsts.get(other));
  return new Map([...counts.keys()].sort().map((kind) => [kind, isFaint(kind) ? "routine" : coloured.includes(kind) ? `hue${coloured.indexOf(kind)}` : "other"]));
});

function timeline(focus, shown) {
  const { lanes, agent_count: agents, event_count: events } = state.scene;
  const names = Math.min(Math.round(state.width * 0.27), 26 + 8 * Math.max(8, ...shown.lanes.map((index) => lanes[index].agent.length)));
  const width = state.width - names;
  const [from, to] = spanOnShow(focus);
  const x = (at) => Math.round(((at - from) / (to - from)) * width * 10) / 10;
  const [labels, rows] = [[], new Map()];
  let height = RULER;
  shown.lanes.forEach((index, order) => {
    const { agent, squad } = lanes[index];
    if (squad !== (lanes[shown.lanes[order - 1]]?.squad ?? "")) {
      labels.push(h("div.squad", { title: squad }, squad || "no squad"));
      height += SQUAD;
    }
    const toggle = () => change({ agent: state.agent === agent ? null : agent });
    labels.push(button(agent, toggle, { class: focus.lanes.has(index) && "lit", title: agent, "aria-pressed": state.agent === agent }));
    rows.set(index, height + LANE / 2);
    height += LANE;
  });
  const lit = focus.events.map(eventAt).filter((event) => rows.has(event.lane));
  const plot = { x, width, from, to, rows };
  const drawing = h("svg", { width, height, role: "img", "aria-label": "Each agent's events and holes. Choose its name to list them.", ...pointing(plot) },
    hatching(),
    timeTicks(from, to, width).map(({ at, words }) => [h("path.grid", { d: `M${x(at)} ${RULER - 4}V${height}` }),
      words && h("text.tick", { x: x(at), y: 12, "text-anchor": "middle" }, words)]),
    [...rows].map(([index, y]) => laneDrawing(index, y, plot, focus)),
    focus.incident && lit.length > 1 && lit.length <= MOST_NUMBERED && h("polyline.thread", { points: lit.map((event) => `${x(event.at)},${rows.get(event.lane)}`).join(" ") }),
    lit.map((event) => witnessMark(event.index, x(event.at), rows.get(event.lane), focus)),
    state.cursor !== null && h("path.cursor", { d: `M${x(state.cursor)} ${RULER - 4}V${height}` }),
    state.drag && h("rect.drag", { x: Math.min(...state.drag), width: Math.abs(state.drag[1] - state.drag[0]), height }));
  const size = h("span.faint", {}, ` ${plural(agents, "agent")}, ${plural(events, "event")}`);
  return section("timeline", ["Timeline", size], zoomControls(focus),
    laneControls(shown),
    h("div.lanes", { id: "lanes" }, h("div.names", { style: `width: ${names}px`, onkeydown: moveByArrows }, labels), drawing),
    legend(), agentEvents(focus));
}

/** Round places on the axis. One too near an edge for its words has none. */
function timeTicks(from, to, width) {
  const { timed } = state.scene.axis;
  return roundValues(from, to, width / 90, timed && to >= FIRST_DATE).filter((at) => timed || Number.isInteger(at)).map((at) => {
    const words = timed && at >= FIRST_DATE && to - from > 86400 ? isoOf(at).slice(5, 16).replace("T", " ") : place(at);
    return { at, words: (Math.min(at - from, to - at) / (to - from)) * width > 3.4 * words.length && words };
  });
}

function hatching() {
  const pattern = (id) => h("pattern", { id, width: 6, height: 6, patternUnits: "userSpaceOnUse", patternTransform: "rotate(45)" }, h("path", { d: "M3 0V6" }));
  return h("defs", {}, pattern("hatch"), pattern("hatch-lit"));
}

function laneDrawing(index, y, { x, width, from, to }, focus) {
  const strokes = new Map();
  for (const { at, kind } of eventsByLane()[index]) {
    if (at < from || at > to) continue;
    const look = kindLooks().get(kind);
    const reach = look === "routine" ? 3 : 7;
    strokes.set(look, (strokes.get(look) ?? new Set()).add(`M${Math.round(x(at))} ${y - reach}v${2 * reach}`));
  }
  const hole = ({ since, until, silent, why, index: which }) => {
    const [left, right] = [Math.max(-2, x(since ?? -Infinity)), Math.min(width + 2, x(until ?? Infinity))];
    const words = HOLE_WORDS[why] ?? why;
    return right >= left && h("g.hole", { class: [silent && "silence", focus.holes.has(which) && "lit"] },
      h("rect", { x: left, y: y - 10, width: Math.max(4, right - left), height: 20, rx: 3 }),
      right - left > 7 * words.length + 22 && h("text", { x: left + 7, y: y + 4 }, `? ${words}`));
  };
  const refused = state.scene.refusals.filter(({ lane, time }) => lane === index && time !== null && state.scene.axis.timed);
  return h("g.lane", { class: focus.lanes.size > 0 && (focus.lanes.has(index) ? "involved" : "aside") },
    h("path.rail", { d: `M0 ${y}H${width}` }),
    densityBand(state.scene.lanes[index].density, y, x),
    holesByLane()[index].map(hole),
    [...strokes].map(([look, parts]) => h("path.events", { class: look, d: [...parts].join("") })),
    refused.length > 0 && h("path.refused", { d: refused.map(({ time }) => `M${x(time) - 4} ${y - 4}l8 8m0 -8l-8 8`).join("") }));
}

function densityBand(density, y, x) {
  if (!density) return null;
  const { start, end } = state.scene.axis;
  const edge = (bin) => x(start + ((end - start) * bin) / density.length);
  const bar = (digit, bin) => (digit === "0" ? "" : `M${edge(bin)} ${y - 1 - digit}H${Math.max(edge(bin + 1), edge(bin) + 1)}v${2 + 2 * digit}H${edge(bin)}z`);
  return h("path.density", { d: [...density].map(bar).join("") });
}

function legend() {
  const { lanes, holes } = state.scene;
  const key = (look, words) => h("span", {}, h("i", { class: look }), words);
  const kinds = (look) => [...kindLooks()].filter((pair) => pair[1] === look).map(([kind]) => kind);
  return h("p.legend.faint", { id: "legend" },
    [...new Set(kindLooks().values())].sort().map((look) => key(look, listing(kinds(look), undefined, 4))),
    lanes.some((lane) => lane.density) && key("band", "events too many to draw singly"),
    state.scene.refusals.length > 0 && h("span", {}, h("b", {}, "✕ "), "refused"),
    holes.some((hole) => !hole.silent) && key("gap", "hole"),
    holes.some((hole) => hole.silent) && key("gap silence", "silence"));
}

/** What the drawing shows of one agent, as text. */
function agentEvents(focus) {
  const index = state.scene.lanes.findIndex((lane) => lane.agent === state.agent);
  if (index < 0) return null;
  const [from, to] = spanOnShow(focus);
  const events = eventsByLane()[index].filter(({ at }) => from <= at && at <= to).slice(0, 500);
  const rows = [
    ...events.map(({ at, name, kind, fields }) => [at, cells(h("span.whole", {}, place(at)), h("span.whole", {}, name), [h("strong", {}, kind), " ", fields])]),
    ...holesByLane()[index].slice(0, 100).map(({ since, message }) => [since ?? -Infinity, cells(since !== null && place(since), badge("unknown"), message)]),
  ].sort((one, other) => one[0] - other[0]);
  return [
    h("h3", {}, `${state.agent}: ${number(events.length)} of ${plural(state.scene.lanes[index].count, "event")}`),
    table("agent-events", ["When", "Which", "Event"], rows.map(([, row]) => h("tr", {}, row))),
  ];
}
