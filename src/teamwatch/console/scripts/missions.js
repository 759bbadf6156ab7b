// The missions, worst first, with search.

function missionList() {
  const { overview, search, missionsListed } = state;
  if (overview.match_count < 2 && !search) return null;
  const words = search.toLowerCase().split(/\s+/);
  const found = overview.missions.filter((line) => {
    const text = [line.mission ?? "", ...line.violation, ...line.unknown].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  });
  const unlisted = overview.match_count - overview.missions.length;
  const remedy = state.source.isLive ? "Search to find them." : "The JSON report has them.";
  const oninput = (event) => {
    change({ search: event.target.value });
    state.source.fetch();
  };
  const more = () => change({ missionsListed: missionsListed + 200 });
  return section("missions", "Missions", h("span.faint", { role: "status" }, number(found.length)),
    h("input", { id: "search", type: "search", placeholder: "Search by name or rule", "aria-label": "Search missions", value: search, oninput }),
    h("div.choices.scrolls", { id: "mission-list", onkeydown: moveByArrows },
      found.slice(0, missionsListed).map((line, index) => missionChoice(line, index, found)),
      found.length > missionsListed && button(`Show more of the other ${number(found.length - missionsListed)}`, more),
      !found.length && h("p.faint", {}, "No mission matches.")),
    unlisted > 0 && h("p.faint", {}, `Not listed: ${plural(unlisted, "mission")}, none worse than these. ${remedy}`));
}

function missionChoice(line, index, found) {
  const isChosen = (one) => one.mission === state.chosen?.mission && !state.isMissing;
  const named = (sign, rules) => rules.length > 0 && `${sign} ${listing(rules, undefined, 3)}`;
  const refused = line.refusal_count > 0 && `${number(line.refusal_count)} refused`;
  const notes = [line.state, named("✕", line.violation), named("?", line.unknown), refused].filter(Boolean).join(" · ");
  const [troubled, words] = [[...line.violation, ...line.unknown], state.search.toLowerCase().split(/\s+/).filter(Boolean)];
  const sought = troubled.find((rule) => words.includes(rule.toLowerCase())) ?? troubled.find((rule) => words.some((word) => rule.toLowerCase().includes(word)));
  // The list is one stop for the Tab key, and the arrows move within it.
  const isStop = isChosen(line) || (index === 0 && !found.slice(0, state.missionsListed).some(isChosen));
  return choice(missionName(line.mission), hasRules() ? line.verdict : "unknown", notes, isChosen(line), () => chooseMission(line.mission, sought), isStop);
}

function choice(name, verdict, note, isChosen, onclick, isStop = true) {
  const label = [h("span.name", {}, name), badge(verdict), note && h("span.note.faint", {}, note)];
  return button(label, onclick, { class: "choice", "aria-pressed": isChosen, tabindex: isStop ? null : -1 });
}

function moveByArrows(event) {
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const at = buttons.indexOf(event.target);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: buttons.length - 1 }[event.key];
  if (to === undefined) return;
  event.preventDefault();
  buttons[to]?.focus();
}
