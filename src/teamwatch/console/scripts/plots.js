// Height and battery against time, over the stretch that the timeline shows. A click moves the replay's cursor.

const PLOTS = [
  [["height", "Height above take-off, m"], ["alt", "Altitude above sea level, m"]],
  [["percent", "Battery, %"], ["volts", "Battery, V"]],
];

function plotCard(focus, shown) {
  const named = [...namedLanes([...seriesByLane().keys()], focus, shown)];
  // A vehicle is drawn in the first of the two units that it reports.
  const figures = PLOTS.flatMap((units) => units.map(([name, title]) => {
    const lanes = named.filter((lane) => units.find(([one]) => one in seriesByLane().get(lane))?.[0] === name);
    return lanes.length > 0 && plotFigure(name, title, lanes, focus);
  })).filter(Boolean);
  const key = (lane) => h("span", {}, h("i.line", { class: hueOf(lane) }), state.scene.lanes[lane].agent);
  return figures.length > 0 && section("plots", "Plots", null, figures,
    h("p.legend.faint", {}, named.map(key), h("span", {}, h("i.line.unseen-path"), "no fresh value"),
      focus.trigger !== null && h("span", {}, h("b", {}, "┆ "), "the chosen incident")));
}

function plotFigure(name, title, lanes, focus) {
  const { axis } = state.scene;
  const [width, height, left, top, bottom] = [state.width, 140, 40, 8, 20];
  const [from, to] = spanOnShow(focus);
  const lines = lanes.map((lane) => ({ lane, ...pointsWithin(seriesByLane().get(lane)[name], from, to) }));
  const values = lines.flatMap(({ points }) => points.map(([, value]) => value)).filter((value) => value !== null);
  const bounds = { height: [0, 1], percent: [0, 100] }[name] ?? values.slice(0, 1).flatMap((value) => [value - 0.1, value + 0.1]);
  const [low, high] = [Math.min, Math.max].map((pick) => values.reduce((best, value) => pick(best, value), pick(...(bounds.length ? bounds : [0, 1]))));
  const x = (at) => Math.round((((at - from) / (to - from)) * (width - left)) * 10) / 10;
  const y = (value) => Math.round((height - bottom - ((value - low) / (high - low || 1)) * (height - top - bottom)) * 10) / 10;
  const upright = (look, at) => h(`path.${look}`, { d: `M${x(at)} 0V${height - bottom}` });
  const onclick = (event) => {
    const at = from + ((pointerOffset(event)[0] - left) / (width - left)) * (to - from);
    pause();
    seek(Math.max(0, (at - axis.start) / (axis.end - axis.start || 1)));
  };
  const range = values.length ? `from ${number(values.reduce((a, b) => Math.min(a, b)))} to ${number(values.reduce((a, b) => Math.max(a, b)))}` : "no values";
  return h("figure.plot", { id: `plot-${name}` }, h("figcaption.faint", {}, title),
    h("svg", { width, height, role: "img", "aria-label": `${title}: ${range}`, onclick },
      roundValues(low, high, 6).map((value) => [
        h("path.grid", { d: `M${left} ${y(value)}H${width}` }),
        h("text.tick", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, number(value + 0)),
      ]),
      // The inner picture cuts off what lies outside the stretch.
      h("svg", { x: left, width: width - left, height },
        timeTicks(from, to, width - left).map(({ at, words }) => [upright("grid", at), words && h("text.tick", { x: x(at), y: height - 5, "text-anchor": "middle" }, words)]),
        lines.map((line) => plotLine(line, x, y)),
        focus.trigger !== null && upright("limit", eventAt(focus.trigger).at),
        state.cursor !== null && upright("cursor", state.cursor))));
}

/** With one more point at each end, so that a line runs to the picture's edge. */
function pointsWithin({ points, stale }, from, to) {
  const beyond = points.findIndex(([at]) => at > to);
  return { stale, points: points.slice(Math.max(0, points.findLastIndex(([at]) => at < from)), beyond < 0 ? undefined : beyond + 1) };
}

function plotLine({ lane, points, stale }, x, y) {
  let [known, bridged, last, isBroken, passed] = ["", "", null, false, 0];
  for (const [at, value] of points) {
    isBroken ||= value === null;
    if (value === null) continue;
    while (last && passed < stale.length && (stale[passed][1] ?? Infinity) <= last.at) passed += 1;
    isBroken ||= stale[passed]?.[0] < at;
    const spot = `${x(at)} ${y(value)}`;
    known += last && !isBroken ? `L${spot}` : `M${spot}h0`;
    if (last && isBroken) bridged += `M${last.spot}L${spot}`;
    [last, isBroken] = [{ at, spot }, false];
  }
  return h("g", { class: hueOf(lane) }, h("path.values", { d: known }), h("path.bridged", { d: bridged }));
}
