// Which part of the ground the map shows, and moving about it by pointer, keyboard and buttons.

const [MAP_MARGIN, LARGEST_SCALE, ZOOM_STEP, PAN_STEP] = [36, 60, 1.6, 60];
/** The pointers that are down on the map, each with where it last was. */
const mapPointers = new Map();

/**
 * `state.mapView` is null for everything, or a centre and a scale in pixels to the metre. The centre is in the log's
 * own coordinates, so it stays in place when a live scene is replaced.
 */
function mapView() {
  const { wholeBox, project } = ground();
  const { width } = state;
  const height = Math.round(Math.max(300, Math.min(460, width * 0.5)));
  const fitting = ({ left, right, bottom, top }) => ({
    centre: [(left + right) / 2, (bottom + top) / 2],
    scale: Math.min(LARGEST_SCALE, (width - 2 * MAP_MARGIN) / Math.max(right - left, 1), (height - 2 * MAP_MARGIN) / Math.max(top - bottom, 1)),
  });
  const { centre, scale } = state.mapView ? { ...state.mapView, centre: project(state.mapView.centre) } : fitting(wholeBox);
  const pixel = ([x, y]) => [width / 2 + (x - centre[0]) * scale, height / 2 - (y - centre[1]) * scale].map((one) => Math.round(one * 10) / 10);
  return { width, height, centre, scale, pixel, fitting };
}

function showOnMap({ centre, scale }) {
  change({ mapView: { centre: ground().unproject(centre), scale } });
}

/** Moves the ground by so many pixels, and then zooms about a pixel, which stays in place. */
function moveMap([right, down], factor = 1, about = null) {
  const { width, height, centre, scale, fitting } = mapView();
  const next = Math.max(fitting(ground().wholeBox).scale / 64, Math.min(LARGEST_SCALE, scale * factor));
  const [x, y] = about ? [about[0] - width / 2, height / 2 - about[1]] : [0, 0];
  showOnMap({ centre: [centre[0] + (x - right) / scale - x / next, centre[1] + (y + down) / scale - y / next], scale: next });
}

const zoomMap = (factor, about) => moveMap([0, 0], factor, about);
const fitMap = () => change({ mapView: null });

function mapControls({ fitting }) {
  const zoom = (sign, name, factor) => button(sign, () => zoomMap(factor), { "aria-label": name, title: name });
  return h("div.controls", {},
    zoom("−", "Zoom the map out", 1 / ZOOM_STEP), zoom("+", "Zoom the map in", ZOOM_STEP),
    button(ground().tracks.length ? "Tracks" : "Plans", () => showOnMap(fitting(ground().closeBox)), { title: "Zoom to where the vehicles go" }),
    button("Whole site", fitMap, { title: "Show the tracks, the plans and their zones", "aria-pressed": !state.mapView }));
}

function pointerOffset(event) {
  const box = event.currentTarget.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

function mapGestures() {
  const release = (event) => mapPointers.delete(event.pointerId);
  return {
    onpointerdown(event) {
      // Until the reader has zoomed, a finger scrolls the page.
      if (event.button || (event.pointerType === "touch" && !state.mapView)) return;
      event.currentTarget.setPointerCapture(event.pointerId);
      mapPointers.set(event.pointerId, pointerOffset(event));
    },
    onpointermove(event) {
      const [from, to] = [mapPointers.get(event.pointerId), pointerOffset(event)];
      if (!from || (from[0] === to[0] && from[1] === to[1])) return;
      const other = [...mapPointers].find(([id]) => id !== event.pointerId)?.[1];
      const apart = ([x, y]) => Math.max(1, Math.hypot(x - other[0], y - other[1]));
      mapPointers.set(event.pointerId, to);
      if (other) zoomMap(apart(to) / apart(from), other);
      else moveMap([to[0] - from[0], to[1] - from[1]]);
    },
    onpointerup: release,
    onpointercancel: release,
    ondblclick: (event) => zoomMap(event.shiftKey ? 1 / ZOOM_STEP : ZOOM_STEP, pointerOffset(event)),
    onwheel(event) {
      // A plain turn of the wheel scrolls the page. A pinch on a touchpad comes with Ctrl.
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      zoomMap(ZOOM_STEP ** Math.max(-1, Math.min(1, -pixels / 50)), pointerOffset(event));
    },
    onkeydown(event) {
      const step = { ArrowLeft: [PAN_STEP, 0], ArrowRight: [-PAN_STEP, 0], ArrowUp: [0, PAN_STEP], ArrowDown: [0, -PAN_STEP] }[event.key];
      const factor = { "+": ZOOM_STEP, "=": ZOOM_STEP, "-": 1 / ZOOM_STEP }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor || event.key === "0")) return;
      event.preventDefault();
      if (event.key === "0") fitMap();
      else moveMap(step ?? [0, 0], factor);
    },
  };
}
