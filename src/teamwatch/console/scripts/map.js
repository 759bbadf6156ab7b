// Tracks, plans and zones, north up and to scale. No line is drawn solid across a hole.

const [METRES_TO_A_DEGREE, MOST_TRACKS, MOST_NAMED_BREACHES, FARTHEST_FENCE] = [111_195, 8, 12, 20_000];

/** In metres from the first place, or in the log's own units. */
const ground = perScene(({ map }) => {
  const [east, north] = map.tracks[0]?.points[0].slice(1) ?? map.routes.flatMap((route) => route.points)[0] ?? map.breaches[0].point;
  const across = Math.max(Math.cos((north * Math.PI) / 180), 1e-6) * METRES_TO_A_DEGREE;
  // The short way round, so that a track may cross the date line.
  const project = map.degrees ? ([x, y]) => [(((x - east + 900) % 360) - 180) * across, (y - north) * METRES_TO_A_DEGREE] : (spot) => spot;
  const unproject = map.degrees ? ([x, y]) => [east + x / across, north + y / METRES_TO_A_DEGREE] : (spot) => spot;
  const tracks = map.tracks.map(({ lane, points }) => ({ lane, points: points.map(([at, x, y, afterHole]) => ({ at, spot: project([x, y]), afterHole })) }));
  const routes = map.routes.map((route) => ({ ...route, spots: route.points.map(project) }));
  const breaches = map.breaches.map((breach) => ({ ...breach, spot: project(breach.point) }));
  const zones = map.zones.map((zone) => ({ ...zone, rings: zone.rings.map((ring) => ring.map(project)) }));
  const flown = tracks.flatMap((track) => track.points.map((point) => point.spot));
  const paths = boxOf([...flown, ...routes.flatMap((route) => route.spots), ...breaches.map((breach) => breach.spot)]);
  return { tracks, routes, breaches, zones, project, unproject, closeBox: flown.length ? boxOf(flown) : paths, wholeBox: withZones(paths, zones) };
});

function boxOf(spots) {
  const extreme = (pick, axis) => spots.reduce((best, spot) => pick(best, spot[axis]), spots[0][axis]);
  return { left: extreme(Math.min, 0), right: extreme(Math.max, 0), bottom: extreme(Math.min, 1), top: extreme(Math.max, 1) };
}

/** Takes in the zones that the paths touch, however large, or else the nearest unless it is of another site; and the small ones close by. */
function withZones(paths, zones) {
  const size = (box) => Math.max(box.right - box.left, box.top - box.bottom);
  const gap = (box) => Math.max(0, box.left - paths.right, paths.left - box.right, box.bottom - paths.top, paths.bottom - box.top);
  const boxes = zones.map((zone) => boxOf(zone.rings.flat()));
  const [least, reach] = [Math.min(...boxes.map(gap)), Math.max(4 * size(paths), 200)];
  const kept = boxes.filter((box) => (gap(box) === least && least < FARTHEST_FENCE) || gap(box) + size(box) < reach);
  return boxOf([paths, ...kept].flatMap((box) => [[box.left, box.bottom], [box.right, box.top]]));
}

/** Of these lanes, those that get a line and a name: all if they are few, or else first those that are chosen or lit. */
function namedLanes(lanes, focus, shown) {
  const picked = state.scene.lanes.findIndex((lane) => lane.agent === state.agent);
  const known = new Set(lanes);
  const wanted = known.size <= MOST_TRACKS ? lanes : [picked, ...focus.lanes, ...shown.lanes];
  return new Set([...new Set(wanted)].filter((lane) => known.has(lane)).slice(0, MOST_TRACKS));
}

const hueOf = (lane) => `hue${lane % HUES}`;

function mapCard(focus, shown) {
  if (!state.scene.map) return null;
  const { tracks, routes, breaches, zones } = ground();
  const view = mapView();
  const { width, height, scale, pixel } = view;
  const until = state.cursor ?? Infinity;
  const byLane = new Map(tracks.map((track) => [track.lane, track]));
  const named = namedLanes([...byLane.keys()], focus, shown);
  const plans = [...new Map(routes.filter((route) => (route.since ?? -Infinity) <= until).map((route) => [route.lane, route])).values()]
    .filter(({ lane, spots }) => spots.length > 0 && (named.has(lane) || !byLane.has(lane)));
  const witnesses = focus.events.map(eventAt).flatMap(({ index, lane, at }) => {
    const point = at <= until && byLane.get(lane)?.points.findLast((one) => one.at <= at);
    return point && !isUnseen(lane, point.at, at) ? [{ index, spot: point.spot }] : [];
  });
  const latest = (track) => track.points.findLast((point) => point.at <= until);
  const [drawn, crowd] = [true, false].map((isNamed) => tracks.filter((track) => named.has(track.lane) === isNamed));
  const bar = roundValues(0, width / 4 / scale, 3)[1];
  const barWords = !state.scene.map.degrees ? `${number(bar)} units` : bar < 1000 ? `${number(bar)} m` : `${number(bar / 1000)} km`;

  // Labels are placed in the order of their importance, which is not the order of drawing.
  const labels = labelPlacer(width, height);
  labels.avoid({ x: 0, y: height - 28, width: Math.max(bar * scale, 60) + 16, height: 28 });
  [...drawn.map(latest).filter(Boolean), ...witnesses, ...breaches].forEach(({ spot }) => labels.avoidPoint(pixel(spot)));
  const trackDrawings = drawn.map((track) => trackDrawing(track, until, pixel, labels));
  const breachDrawings = breachMarks(breaches, focus, pixel, labels);
  const routeDrawings = plans.map((route, order) => routeDrawing(route, pixel, !byLane.has(route.lane) && order < 2 * MOST_TRACKS && labels));
  const zoneDrawings = zones.map((zone) => zoneDrawing(zone, pixel, labels));

  const about = `${plural(tracks.length, "track")}, ${plural(plans.length, "plan")} and ${plural(zones.length, "zone")}. Arrows move the map, + and − zoom, and 0 fits it.`;
  const key = (look, words) => h("span", {}, h("i.line", { class: look }), words);
  return section("map", "Map", mapControls(view),
    h("svg", { id: "ground", class: state.mapView && "moved", width, height, tabindex: 0, role: "application", "aria-label": about, ...mapGestures() },
      zoneDrawings.map((zone) => zone.outline), routeDrawings,
      h("path.crowd", { d: crowd.map(latest).filter(Boolean).map((point) => `M${pixel(point.spot)}h0`).join("") }),
      trackDrawings, zoneDrawings.map((zone) => zone.name), breachDrawings,
      witnesses.map(({ index, spot }) => witnessMark(index, ...pixel(spot), focus)),
      h("path.scale", { d: `M12 ${height - 14}v5h${bar * scale}v-5` }),
      h("text.tick", { x: 18, y: height - 15 }, barWords)),
    h("p.legend.faint", { id: "map-legend" },
      tracks.length > 0 && key("", "track"),
      drawn.some((track) => track.points.some((point, index) => index && point.afterHole)) && key("unseen-path", "hole: the path is not known"),
      plans.length > 0 && key("planned", "plan"),
      breaches.length > 0 && h("span", {}, h("b", {}, "✕ "), "a plan breaks a rule"),
      crowd.length > 0 && h("span", {}, `Dots: ${plural(crowd.length, "other agent")}, where last seen`),
      h("span", {}, "North is up. Drag to move, and Ctrl+scroll to zoom.")),
    !state.scene.is_planned && replayControls());
}

/** Whether a hole that may hold positions has begun since the agent's last position. */
function isUnseen(lane, fixed, at) {
  return holesByLane()[lane].some((hole) => hole.hides_place && hole.since !== null && hole.since >= fixed && hole.since < at);
}

/** Its outline goes under the tracks, and its name over them. */
function zoneDrawing({ name, rings, heights }, pixel, labels) {
  const outlines = rings.map((ring) => ring.map(pixel));
  return {
    outline: h("g.zone", {}, h("path", { d: outlines.map((ring) => `M${ring.join("L")}z`).join("") })),
    name: h("g.zone-name", {}, labels.alongOutline(outlines[0], heights ? `${name} (${heights})` : name)),
  };
}

function routeDrawing({ lane, spots }, pixel, labels) {
  const corners = spots.map(pixel);
  // A team's plans often start at one spot, so each is named far from its start.
  const away = ([x, y]) => Math.hypot(x - corners[0][0], y - corners[0][1]);
  const farthest = labels && corners.filter(labels.isInView).sort((one, other) => away(other) - away(one))[0];
  return h("g.route", { class: hueOf(lane) },
    h("path", { d: `M${corners.join("L")}` }),
    h("path.corners", { d: corners.map((corner) => `M${corner}h0`).join("") }),
    labels && labels.beside(farthest, `${state.scene.lanes[lane].agent} (plan)`));
}

/** Each rule is named once for each agent, the chosen rule first. */
function breachMarks(breaches, focus, pixel, labels) {
  const isLit = (breach) => breach.rule === focus.rule?.name;
  const said = new Set();
  return breaches.toSorted((one, other) => isLit(other) - isLit(one)).map((breach) => {
    const [x, y] = pixel(breach.spot);
    const words = `${breach.rule}: ${state.scene.lanes[breach.lane].agent}${state.scene.is_planned ? "" : "'s plan"}`;
    const isNamed = labels.isInView([x, y]) && said.size < MOST_NAMED_BREACHES && !said.has(words) && said.add(words);
    return h("g.breach", { class: isLit(breach) && "lit" }, h("path", { d: `M${x - 5} ${y - 5}l10 10m0 -10l-10 10` }), isNamed && labels.beside([x, y], words));
  });
}

function strokesOf({ points }, until, pixel) {
  let [known, guessed, last] = ["", "", null];
  for (const point of points) {
    if (point.at > until) break;
    known += `${last && !point.afterHole ? "L" : "M"}${pixel(point.spot)}`;
    if (last && point.afterHole) guessed += `M${pixel(last.spot)}L${pixel(point.spot)}`;
    last = point;
  }
  return { known, guessed, last };
}

function trackDrawing(track, until, pixel, labels) {
  const { known, guessed, last } = strokesOf(track, until, pixel);
  const [x, y] = last ? pixel(last.spot) : [];
  const isStale = last && readingOf(track.lane, "place")?.isStale;
  return h("g.track", { class: [hueOf(track.lane), isStale && "stale"] },
    until < Infinity && h("path.ahead", { d: strokesOf(track, Infinity, pixel).known }),
    h("path", { d: known }), h("path.guessed", { d: guessed }),
    last && [h("circle", { cx: x, cy: y, r: 5 }), labels.beside([x, y], state.scene.lanes[track.lane].agent + (isStale ? " ? last seen" : ""))]);
}
