// Each vehicle's state now, or at the replay's cursor. A value that may have changed unseen is marked as stale.

const OLD_SCENE = 5;
const seriesByLane = perScene((scene) => new Map(scene.vehicles.map(({ lane, series }) => [lane, series])));
const placesByLane = perScene((scene) => new Map(scene.map?.tracks.map(({ lane, points }) => [lane, points.map(([at, x, y]) => [at, [x, y]])])));

/** Whether the present is asked for, and the page has no fresh word of it. */
function isOutOfTouch() {
  const { cursor, scene, overview, source, lost } = state;
  return cursor === null && source.isLive && scene.state === "running" && (!!lost || overview.now - scene.now > OLD_SCENE);
}

/** The latest value of a series. Null if there is none yet. */
function readingOf(lane, name) {
  const series = seriesByLane().get(lane)?.[name];
  const until = state.cursor ?? Infinity;
  const point = (name === "place" ? placesByLane().get(lane) : series?.points)?.findLast(([at]) => at <= until);
  if (!series || !point) return null;
  const now = state.cursor ?? state.scene.axis.end;
  // A silence that is open when the record stops begins at the axis's very end.
  const hasBegun = (since) => since < now || (since === now && state.cursor === null);
  const isStale = isOutOfTouch() || series.stale.some(([since, end]) => hasBegun(since) && (end === null || now < end));
  return { at: point[0], value: point[1], isStale };
}

function ageWords(at) {
  const { axis } = state.scene;
  if (!axis.timed || isOutOfTouch()) return `at ${place(Math.floor(at))}`;
  return ago((state.cursor ?? axis.end) - at).replace("ago", state.cursor === null && state.scene.state === "running" ? "ago" : "before");
}

function vehicleColumns() {
  const isGeographic = state.scene.map?.degrees;
  const fixed = (digits, unit) => (value) => `${number(Number(value.toFixed(digits)) + 0)}${unit}`;
  const speed = fixed(1, isGeographic ? " m/s" : " units/s");
  return [
    ["Position", { place: ([x, y]) => (isGeographic ? `${y.toFixed(5)}, ${x.toFixed(5)}` : `${fixed(1, "")(x)}, ${fixed(1, "")(y)}`) }],
    ["Height", { height: fixed(1, " m"), alt: fixed(1, " m above sea") }],
    ["Speed", { speed, estimated_speed: (value) => `≈ ${speed(value)}` }],
    ["Mode", { mode: (value) => value }],
    ["Armed", { armed: (value) => (value ? "armed" : "disarmed") }],
    ["Battery", { percent: fixed(0, "%"), volts: fixed(1, " V") }],
    ["Last failsafe", { failsafe: (value) => value }],
  ].filter(([, parts]) => state.scene.vehicles.some(({ series }) => Object.keys(parts).some((name) => name in series)));
}

function vehicleCell(lane, label, parts) {
  const readings = Object.keys(parts).map((name) => ({ name, ...readingOf(lane, name) })).filter((one) => "at" in one);
  if (!readings.length) return h("td.faint", { "data-label": label }, "not reported");
  const known = readings.filter(({ value }) => value !== null);
  const words = known.map(({ name, value }) => parts[name](value)).join(" · ") || "not known";
  const [isStale, isFailsafe] = [readings.some((one) => one.isStale), "failsafe" in parts];
  return h("td", { "data-label": label },
    h("span.whole", { class: [isStale && "stale-value", isFailsafe && "failsafe", !known.length && "faint"], title: words }, isStale && "? ", words),
    (isStale || isFailsafe) && h("small", {}, isStale && "stale, ", ageWords(Math.min(...readings.map(({ at }) => at)))));
}

function lastHeardCell(lane) {
  const { scene, cursor } = state;
  const { link } = scene.lanes[lane];
  const cell = (...words) => h("td", { "data-label": "Last heard" }, words);
  if (cursor === null && scene.state === "running" && !isOutOfTouch() && link?.last_heard) {
    return cell(h("span.whole", { class: link.state === "lost" && "stale-value" }, link.state === "lost" && "? ", ago(scene.now - link.last_heard)));
  }
  const names = Object.keys(seriesByLane().get(lane));
  const latest = eventsByLane()[lane].findLast(({ at }) => at <= (cursor ?? Infinity));
  const times = [latest?.at, ...names.map((name) => readingOf(lane, name)?.at), cursor === null && scene.axis.timed && link?.last_stamp].filter(Number.isFinite);
  return cell(times.length ? h("span.whole", {}, place(Math.floor(Math.max(...times) * 10) / 10)) : h("span.faint", {}, "not yet"));
}

function vehicleCard(shown) {
  const { scene, cursor } = state;
  const lanes = shown.lanes.filter((lane) => seriesByLane().has(lane));
  if (!lanes.length) return null;
  const fields = vehicleColumns();
  const row = (lane) => h("tr", {},
    h("td", {}, h("span.whole", {}, h("i.swatch", { class: hueOf(lane) }), scene.lanes[lane].agent)),
    fields.map(([label, parts]) => vehicleCell(lane, label, parts)), lastHeardCell(lane));
  const isNow = cursor === null && scene.state === "running";
  const when = isOutOfTouch() ? "as last drawn" : isNow ? "now" : cursor === null ? "at the end of the record" : `at ${place(Math.round(cursor * 10) / 10)}`;
  return section("vehicles", "Vehicles", h("span.faint", {}, when, shown.pages > 1 && ", of the agents on the timeline"),
    table("vehicle-states", ["Vehicle", ...fields.map(([label]) => label), "Last heard"], lanes.map(row)),
    !scene.map && replayControls());
}
