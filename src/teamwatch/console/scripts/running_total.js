// The total, climbing past its limit with each witness.

function runningTotalChart({ what, limit, may_reach: mayReach, start, totals }, focus, width) {
  const [height, left, right, top, bottom] = [150, 46, 18, 24, 22];
  const steps = totals.map(([index, total]) => ({ ...eventAt(index), total }));
  const values = [limit, start, ...steps.map((step) => step.total)];
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const times = steps.map((step) => step.at);
  const [first, last] = [Math.min(...times), Math.max(...times)];
  const along = (step, index) => (last > first ? (step.at - first) / (last - first) : (index + 1) / steps.length);
  const xs = steps.map((step, index) => left + 16 + along(step, index) * (width - left - right - 16));
  const y = (value) => height - bottom - ((value - low) / (high - low || 1)) * (height - top - bottom);
  const isOver = (total) => (mayReach ? total > limit : total >= limit);
  const limitWords = `${mayReach ? "limit" : "must stay under"} ${number(limit)}`;
  const total = number(steps.at(-1).total);
  const scale = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
  const isWhole = values.every(Number.isInteger);
  const ticks = roundValues(low, high, 4).filter((value) => !isWhole || Number.isInteger(value));
  const dot = (step, index) => witnessMark(step.index, xs[index], y(step.total), focus, isOver(step.total));
  return h("figure", { id: "running-total" },
    h("svg", { width, height, role: "img", "aria-label": `The total climbs to ${total}; ${limitWords}` },
      h("rect.beyond", { x: left, y: 2, width: width - left, height: y(limit) - 2 }),
      ticks.map((value) => [
        h("path.grid", { d: `M${left} ${y(value)}H${width}` }),
        h("text.tick", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, scale.format(value)),
      ]),
      h("path.limit", { d: `M${left} ${y(limit)}H${width}` }),
      h("text.alarm", { x: left + 6, y: y(limit) - 6 }, limitWords),
      h("path.total", { d: `M${left} ${y(start)}${steps.map((step, index) => `H${xs[index]}V${y(step.total)}`).join("")}` }),
      steps.map(dot),
      h("text.alarm", { x: xs.at(-1) - 14, y: y(steps.at(-1).total) - 8, "text-anchor": "end" }, total),
      last > first && h("text.tick", { x: left, y: height - 4 }, place(first)),
      h("text.tick", { x: width, y: height - 4, "text-anchor": "end" }, place(last))),
    h("figcaption.faint", {}, h("code", {}, what), start !== 0 && `, from ${number(start)} before the events listed`));
}

const MOST_NUMBERED = 24;

/** The same mark on the chart, the timeline and the map, with the witness's number where they are few. */
function witnessMark(index, x, y, focus, isFilled = index === focus.trigger) {
  const isNumbered = focus.events.length <= MOST_NUMBERED;
  return h("g.witness", { class: [isFilled && "filled", !focus.incident && "doubtful"], transform: `translate(${x} ${y})` },
    h("circle", { r: isNumbered ? 9 : 3.5 }),
    isNumbered && h("text", { y: 4, "text-anchor": "middle" }, focus.events.indexOf(index) + 1 || ""));
}
