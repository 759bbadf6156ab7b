// Moving about the timeline: buttons, dragging across a stretch, and a tip on what is under the pointer.

const [SHORTEST_SPAN, RECENT] = [0.004, 60];
const WHOLE = "whole";

function spanFrom(start) {
  const { end } = state.scene.axis;
  const margin = (end - start || 1) * 0.03;
  const isOpen = state.scene.holes.some((hole) => hole.until === null);
  return [start - margin, end + margin * (isOpen ? 3 : 1)];
}

function litPlaces(focus) {
  const ends = [...focus.holes].flatMap((index) => [state.scene.holes[index].since, state.scene.holes[index].until]);
  return [...focus.events.map((index) => eventAt(index).at), ...ends.filter((end) => end !== null)];
}

/** Left alone, a running mission shows its last minute, and as far back as anything lit or refused. */
function spanOnShow(focus) {
  const { axis, refusals } = state.scene;
  if (Array.isArray(state.zoom)) return state.zoom;
  if (state.zoom === WHOLE || state.scene.state !== "running" || state.cursor !== null) return spanFrom(axis.start);
  const latest = eventsByLane().reduce((best, events) => Math.max(best, events.at(-1)?.at ?? best), axis.start);
  const isBanded = state.scene.lanes.some((lane) => lane.density);
  const wanted = [(isBanded ? axis.end : latest) - RECENT, ...litPlaces(focus), ...refusals.slice(-1).map(({ time }) => time)];
  return spanFrom(Math.max(axis.start, Math.min(...wanted)));
}

function zoomTo(from, to) {
  const [first, last] = spanFrom(state.scene.axis.start);
  const span = Math.max(to - from, state.scene.axis.timed ? SHORTEST_SPAN : 2);
  const start = Math.max(first, Math.min((from + to - span) / 2, last - span));
  change({ zoom: span >= last - first ? WHOLE : [start, start + span], drag: null });
}

function zoomControls(focus) {
  const [from, to] = spanOnShow(focus);
  const span = to - from;
  const lit = litPlaces(focus);
  const fit = () => {
    const [first, last] = [Math.min(...lit), Math.max(...lit)];
    const margin = (last - first) * 0.1 || span / 20;
    zoomTo(first - margin, last + margin);
  };
  const move = (sign, name, early, late) => button(sign, () => zoomTo(from + early * span, to + late * span), { "aria-label": name, title: name });
  return h("div.controls", {},
    move("‹", "Earlier", -0.5, -0.5), move("−", "Zoom out", -0.5, 0.5), move("+", "Zoom in", 0.25, -0.25), move("›", "Later", 0.5, 0.5),
    button("Fit", fit, { disabled: !lit.length, title: "Zoom to what is lit" }),
    button("All", () => change({ zoom: WHOLE }), { title: "Show the whole mission" }),
    state.scene.state === "running" && button("Now", () => change({ zoom: null, cursor: null }), { title: "Follow the present" }));
}

function pointing(plot) {
  const at = (x) => plot.from + (x / plot.width) * (plot.to - plot.from);
  return {
    onpointerdown(event) {
      if (event.pointerType !== "mouse" || event.button) return showTip(event, under(...pointerOffset(event), plot));
      event.currentTarget.setPointerCapture(event.pointerId);
      state.drag = [pointerOffset(event)[0], pointerOffset(event)[0]];
    },
    onpointermove(event) {
      if (state.drag) change({ drag: [state.drag[0], pointerOffset(event)[0]] });
      showTip(event, !state.drag && under(...pointerOffset(event), plot));
    },
    onpointerup() {
      const [left, right] = [Math.min(...(state.drag ?? [0])), Math.max(...(state.drag ?? [0]))];
      if (right - left > 8) zoomTo(at(left), at(right));
      else change({ drag: null });
    },
    onpointerleave: (event) => event.pointerType === "mouse" && showTip(event, null),
  };
}

function under(x, y, plot) {
  const [lane] = [...plot.rows].find(([, middle]) => Math.abs(middle - y) <= LANE / 2) ?? [];
  if (lane === undefined) return null;
  const away = (event) => Math.abs(plot.x(event.at) - x);
  const [event] = eventsByLane()[lane].filter((one) => away(one) < 7).sort((one, other) => away(one) - away(other));
  if (event) return [h("strong", {}, event.kind), ` by ${event.agent} at ${place(event.at)}`, event.name && ` (${event.name})`, h("br"), event.fields];
  const hole = holesByLane()[lane].find((one) => plot.x(one.since ?? -Infinity) <= x && x <= plot.x(one.until ?? Infinity) + 4);
  return hole && [h("strong", {}, state.scene.lanes[lane].agent), `: ${hole.message}`];
}

const tip = Object.assign(document.body.appendChild(document.createElement("div")), { id: "tip", hidden: true });
addEventListener("scroll", () => (tip.hidden = true));

function showTip(event, words) {
  tip.hidden = !words;
  if (!words) return;
  patch(tip, flatten(words));
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY - tip.offsetHeight - 12}px`;
}
