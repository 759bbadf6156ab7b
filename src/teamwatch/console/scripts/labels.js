// Places the map's labels so that none covers another or a marker, and none leaves the picture.

const [LABEL_HEIGHT, MARKER_REACH, LONGEST_LABEL] = [15, 9, 48];
const labelRuler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "600 11px system-ui, sans-serif" });

/** Each label takes the first free place near its anchor. One that finds none is left out until the reader zooms in. */
function labelPlacer(width, height) {
  const taken = [];
  const isInView = ([x, y]) => x >= 0 && x <= width && y >= 0 && y <= height;
  const overlap = (one, other) => one.x < other.x + other.width && other.x < one.x + one.width && one.y < other.y + other.height && other.y < one.y + one.height;
  const isFree = (box) => isInView([box.x, box.y]) && isInView([box.x + box.width, box.y + box.height]) && !taken.some((other) => overlap(box, other));

  /** `corners(size)` lists the places to try for the label's top left corner. */
  function put(text, corners, anchor) {
    const words = text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text;
    const size = labelRuler.measureText(printable(words)).width + 6;
    const box = corners(size).map(([x, y]) => ({ x, y, width: size, height: LABEL_HEIGHT })).find(isFree);
    if (!box) return null;
    taken.push(box);
    const nearest = anchor && [Math.max(box.x, Math.min(anchor[0], box.x + size)), Math.max(box.y, Math.min(anchor[1], box.y + LABEL_HEIGHT))];
    const isFar = anchor && Math.hypot(nearest[0] - anchor[0], nearest[1] - anchor[1]) > 2 * MARKER_REACH;
    return [isFar && h("path.leader", { d: `M${anchor}L${nearest}` }), h("text", { x: box.x + 3, y: box.y + 11 }, words)];
  }

  const around = ([x, y], size) => [0, -1, 1, -2, 2, -3, 3, -4, 4, -5, 5].flatMap((row) => {
    const [top, aside] = [y - LABEL_HEIGHT / 2 + row * (LABEL_HEIGHT + 2), MARKER_REACH + 1 + 6 * Math.max(0, Math.abs(row) - 1)];
    return [[x + aside, top], [x - aside - size, top], [Math.max(0, Math.min(x - size / 2, width - size)), top]];
  });

  return {
    isInView,
    avoid: (box) => taken.push(box),
    avoidPoint: ([x, y]) => taken.push({ x: x - MARKER_REACH, y: y - MARKER_REACH, width: 2 * MARKER_REACH, height: 2 * MARKER_REACH }),
    beside: (anchor, text) => anchor && isInView(anchor) && put(text, (size) => around(anchor, size), anchor),
    /** Under or over an outline that is wholly in view, and otherwise beside a part of its border that is. */
    alongOutline(ring, text) {
      if (ring.every(isInView)) {
        const { left, right, bottom: upper, top: lower } = boxOf(ring);
        const middle = (left + right) / 2;
        const first = put(text, (size) => [[middle - size / 2, lower + 2], [middle - size / 2, upper - LABEL_HEIGHT - 2]]);
        if (first) return first;
      }
      const steps = ring.length > 200 ? [0] : Array.from({ length: 64 }, (_, step) => ((step + 32) % 64) / 64);
      const border = steps.flatMap((share) => ring.slice(1).map((to, index) => to.map((end, axis) => ring[index][axis] + share * (end - ring[index][axis]))));
      return this.beside(border.find(isInView), text);
    },
  };
}
