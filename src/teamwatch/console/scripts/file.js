// The file itself as the page's source. A mission's scene is parsed only when it is chosen.

function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}

function fileSource(overview) {
  return {
    isLive: false,
    fetch() {
      const found = overview.missions.findIndex((line) => line.mission === state.mission);
      const [index, isMissing] = [Math.max(0, found), found < 0 && state.mission !== undefined];
      const chosen = overview.missions[index];
      change({ isMissing, ...(chosen !== state.chosen && { overview, chosen, scene: embedded(`scene-${index}`) }) });
    },
  };
}
