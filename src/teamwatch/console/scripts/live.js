// The service as the page's source. Verdicts are polled; a scene is fetched apart, as it may take longer.

const [POLL, PATIENCE, SOONEST, RESTING_POLL] = [700, 2500, 150, 10_000];
const TOKEN_KEY = "teamwatch token";

// Kept for this tab alone. Where storage is forbidden, it lasts until the page is loaded again.
const tokenKeeper = {
  get: () => attempt(() => sessionStorage.getItem(TOKEN_KEY)),
  set: (token) => attempt(() => sessionStorage.setItem(TOKEN_KEY, token)),
};

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Runs `step` for ever, pausing for as long as it says. Returns a function that cuts a pause short. */
function repeat(step) {
  let wake;
  (async () => {
    for (;;) {
      const woken = new Promise((resolve) => (wake = resolve));
      const pause = await step().catch((error) => (reportError(error), POLL));
      await Promise.all([sleep(SOONEST), Promise.race([woken, sleep(pause)])]);
    }
  })();
  return () => wake();
}

function serviceSource() {
  let token = tokenKeeper.get();
  let [lastAnswer, losses, stream] = [performance.now(), 0, null];

  const roleTokens = {};

  async function ask(path, options, bearer = token) {
    const headers = bearer ? { Authorization: `Bearer ${bearer}` } : {};
    const response = await fetch(path, { headers, cache: "no-store", redirect: "error", ...options });
    if (response.ok) return response;
    const { error } = await response.json().catch(() => ({}));
    throw Object.assign(new Error(error ?? `status ${response.status}.`), { status: response.status });
  }

  function lose(why) {
    losses += !state.lost;
    if (state.lost !== why && !state.needsToken) change({ lost: why });
  }

  async function pollOverview() {
    if (state.needsToken) return RESTING_POLL;
    const [asked, lossesBefore, mission] = [performance.now(), losses, state.mission];
    const query = new URLSearchParams({ search: state.search, ...(mission !== undefined && { mission: mission ?? "" }) });
    let overview;
    try {
      overview = await (await ask(`console/overview?${query}`, { signal: AbortSignal.timeout(30_000) })).json();
    } catch (error) {
      if (error.status === 401 || (error.status === 403 && token)) {
        const needsToken = token ? "The service did not take that token for reading." : "This service needs a token.";
        tokenKeeper.set("");
        change({ needsToken, overview: null, chosen: null, scene: null, inbox: null, lost: "" });
      } else lose(error.status ? `The service answers: ${error.message}` : "The service cannot be reached.");
      return POLL;
    }
    if (overview.version !== FORMAT_VERSION) return lose("The service is of another version: load the page again."), POLL;
    // An answer that was long on its way may be stale, and does not bring an all-clear back.
    const isFresh = performance.now() - asked < PATIENCE && losses === lossesBefore;
    if (isFresh) lastAnswer = performance.now();
    if (mission === state.mission) take(overview, isFresh);
    return isFresh ? Math.max(POLL, Math.min(3 * (performance.now() - asked), PATIENCE / 2)) : 0;
  }

  function take(overview, isFresh) {
    const { chosen } = overview;
    const gist = (line, { policy_hash: policy }) => JSON.stringify([line.mission, line.state, policy, line.rules.map((rule) => rule.verdict)]);
    const isNews = !state.chosen || state.lost || gist(chosen, overview) !== gist(state.chosen, state.overview);
    const isOther = state.chosen && (chosen.mission !== state.chosen.mission || overview.policy_hash !== state.overview.policy_hash);
    const cleared = isOther && { ...(state.mission !== chosen.mission && UNCHOSEN), scene: null, sceneFault: "" };
    // The worst mission is only the first choice: a worse one must not take the reader's place.
    const pinned = state.mission === undefined && overview.has_evidence && { mission: chosen.mission };
    change({ ...cleared, ...pinned, overview, chosen, isMissing: overview.is_missing, ...(isFresh && { lost: "" }) });
    wakeInbox();
    if (isNews) wakeScene();
    if (!stream && !document.hidden) listen();
  }

  async function pollInbox() {
    if (!state.overview || state.lost) return RESTING_POLL;
    const { inboxView: view, inboxLimit: limit, opened } = state;
    const query = new URLSearchParams({ limit, ...(view === "resolved" && { resolved: "" }), ...(opened && { alert: opened }) });
    try {
      const inbox = await (await ask(`console/inbox?${query}`, { signal: AbortSignal.timeout(30_000) })).json();
      if (view === state.inboxView) change({ inbox: { ...inbox, opened }, inboxFault: "" });
      const { alert, count } = state.alertIncidents ?? {};
      const isStale = inbox.chosen && (alert !== opened || (count !== inbox.chosen.count && !state.alertIncidents.isPaged));
      if (isStale) await fetchIncidents(opened);
    } catch (error) {
      change({ inboxFault: error.message });
    }
    return RESTING_POLL;
  }

  async function fetchIncidents(alert, before) {
    const page = await (await ask(`v1/incidents?${new URLSearchParams({ alert, limit: 20, ...(before && { before }) })}`)).json();
    const incidents = [...(before ? state.alertIncidents.incidents : []), ...page.incidents];
    change({ alertIncidents: { alert, incidents, next: page.next, count: state.inbox.chosen?.count, isPaged: !!before } });
  }

  async function act(role, path, body) {
    try {
      await ask(path, { method: "POST", body: JSON.stringify(body) }, roleTokens[role] ?? token);
      change({ answerFault: "", tokenWanted: "" });
      if (role === "approver" || path.endsWith("resolve")) openEntry(null);
    } catch (error) {
      const isDenied = error.status === 401 || error.status === 403;
      const why = isDenied && !roleTokens[role] ? `This needs ${TOKEN_NAMES[role]}.` : `Not done: ${error.message}`;
      change({ answerFault: why, ...(isDenied && { tokenWanted: role }) });
    }
    wakeInbox();
  }

  async function pollScene() {
    const [chosen, asked] = [state.chosen, performance.now()];
    if (!chosen || state.lost || document.hidden) return POLL;
    const news = await ask(`console/scene?${new URLSearchParams({ mission: chosen.mission ?? "" })}`)
      .then((response) => response.json())
      .then((scene) => ({ scene, sceneFault: "" }), (error) => ({ sceneFault: error.message }));
    if (chosen.mission === state.chosen?.mission) change(news);
    return Math.max(chosen.state === "running" ? POLL : RESTING_POLL, 2 * (performance.now() - asked));
  }

  /** An open stream breaks the moment that the service dies, and tells of each change without waiting for a poll. */
  async function listen() {
    const own = (stream = new AbortController());
    let isOpen = false;
    try {
      const reader = (await ask("v1/changes", { signal: own.signal })).body.getReader();
      isOpen = true;
      while (!(await reader.read()).done) wakeOverview();
    } catch {
      // Why it broke, the next poll says.
    }
    stream = null;
    if (isOpen && !own.signal.aborted) lose("The service cannot be reached.");
  }

  // A frozen service, or a dead network, breaks nothing: it only stops answering.
  function watch() {
    if (!state.lost && performance.now() - lastAnswer > PATIENCE) lose("The service is not answering.");
  }

  const wakeInbox = repeat(pollInbox);
  const wakeScene = repeat(pollScene);
  const wakeOverview = repeat(pollOverview);
  setInterval(watch, 100);
  addEventListener("offline", wakeOverview);
  document.addEventListener("visibilitychange", () => {
    // A browser has only a few connections to a host, and hidden tabs must not use them up.
    if (document.hidden) stream?.abort();
    watch();
    wakeOverview();
  });

  return {
    isLive: true,
    fetch: () => (wakeOverview(), wakeInbox()),
    act,
    fetchIncidents: (alert, before) => fetchIncidents(alert, before).catch((error) => change({ answerFault: error.message })),
    /** One that can operate or approve is kept in memory only. */
    keepToken: (role, given) => (roleTokens[role] = given),
    order: (order) => ask("console/demo", { method: "POST", body: JSON.stringify(order) }).then(wakeOverview, wakeOverview),
    useToken(given) {
      if (!/^[!-~]+$/.test(given)) return change({ needsToken: "A token has only ASCII characters, and no space." });
      tokenKeeper.set((token = given));
      lastAnswer = performance.now();
      change({ needsToken: "" });
      wakeOverview();
    },
  };
}

/** The field has no name and the content policy allows no form, so the token cannot end up in an address. */
function tokenForm() {
  const onsubmit = (event) => {
    event.preventDefault();
    state.source.useToken(document.getElementById("token").value.trim());
  };
  return h("form.card.token", { id: "token-form", onsubmit },
    h("h1", { role: "alert" }, state.needsToken),
    h("p", {}, h("label", { for: "token" }, "Give the one in TEAMWATCH_READ_TOKEN. It is kept until this tab is closed.")),
    h("div.controls", {}, h("input", { id: "token", type: "password", autocomplete: "off", autofocus: true, required: true }), h("button", {}, "Connect")));
}
