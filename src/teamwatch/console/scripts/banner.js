// The verdict on everything, in words, on both axes.

function banner() {
  const { overview, lost } = state;
  const verdict = overview && hasRules() ? vouched(overview.verdict) : "unknown";
  const { look, sign, title } = VERDICTS[verdict];
  const heading = lost ? `${title}: connection lost` : !overview ? "Connecting" : hasRules() ? title : "No rules";
  const news = unseen().length;
  document.title = `${news ? `(${news}) ` : ""}${sign} ${heading} · teamwatch`;
  const words = lost ? lossWords() : overview && verdictWords(overview);
  return h("header.verdict", { id: "verdict", class: [look, lost && "lost"], "data-verdict": verdict },
    h("span.sign", { "aria-hidden": true }, sign),
    h("div.words", { role: "status" }, h("h1", {}, heading), h("p", {}, words)),
    overview && !lost && facts(overview));
}

const hasRules = () => Object.keys(state.overview.rule_verdicts).length > 0;

/** What keeps the service from storing evidence or from telling people. */
function problemBanner() {
  const problems = state.overview.problems ?? [];
  return problems.length > 0 && h("div.card.unknown", { id: "problems", role: "alert" }, problems.map((problem) => h("p", {}, problem)));
}

function verdictWords({ verdict, mission_verdicts: missions, rule_verdicts: rules, as_of: asOf }) {
  const total = (counts) => Object.values(counts).reduce((sum, count) => sum + count, 0);
  const [counts, noun] = total(missions) === 1 ? [rules, "rule"] : [missions, "mission"];
  const all = plural(total(counts), noun);
  if (!total(rules)) return "The policy has no rules, so nothing was checked.";
  if (verdict === "no_violation") return `${all} clear${asOf === null ? "" : ", as far as every agent has been heard"}.`;
  if (verdict === "unknown") return `Not an all-clear: the evidence cannot settle ${number(counts.unknown)} of ${all}.`;
  const broken = `${number(counts.violation)} of ${all} certainly ${noun === "rule" ? "broken" : "broke a rule"}`;
  return broken + (counts.unknown ? `, and ${number(counts.unknown)} unknown.` : ".");
}

function lossWords() {
  const last = state.overview ? ` What is below dates from ${moment(state.overview.now)}, so nothing counts as clear.` : "";
  return `${state.lost}${last} Trying again.`;
}

function facts({ completeness, as_of: asOf, now }) {
  const fact = (name, ...value) => h("div", {}, h("dt", {}, name), h("dd", {}, value));
  return h("dl", {},
    fact("Evidence", h("strong", {}, completeness), `: ${EVIDENCE[completeness]}`),
    now !== null && fact("As of", asOf === null ? moment(now) : moment(asOf)));
}

function masthead() {
  const { overview, source, lost } = state;
  const mode = source.isLive ? (lost || !overview ? "not connected" : "● live") : "report";
  return h("div.masthead", { id: "masthead" },
    h("span.brand", {}, "teamwatch"),
    h("span.faint", { title: overview && `SHA-256 ${overview.policy_hash}` }, overview && `${overview.policy} · `, mode));
}
