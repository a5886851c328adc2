// The live page. Each panel asks for its own data, so a slow one holds up no other.

const HOSTS_A_PAGE = 50;
const STALE_SECONDS = 3;
const COLOURS = {
  running: "green", crawling: "green", finished: "blue", idle: "dim", stopped: "dim",
  paused: "amber", leaving: "amber", "handing over": "amber", full: "amber", "no network": "amber", left: "dim", died: "red", unknown: "red",
};
const tables = {
  nodes: new Table($("nodes"), {
    Node: "fill", State: "", "Pages/s": "number", "In flight": "number roomy", Fetched: "number roomy",
    "Hosts with work": "number roomy", "Share of hosts": "number roomy", "": "number",
  }),
  hosts: new Table($("hosts"), {
    "Host, and why it waits": "fill", "Answers in": "number roomy", Queued: "number", "": "number",
  }),
  pages: new Table($("pages"), { Page: "fill", Status: "number roomy", Time: "number dim" }),
  failures: new Table($("failures"), { Reason: "fill", URLs: "number", "": "number" }),
  pairs: new Table($("pairs"), { "Duplicate, and its original": "fill", Similarity: "number" }),
};
let latest = null; // The last status.
let unit = "page";
let offset = 0;
let isNewList = false; // Of hosts. Its rows need not keep the places of the last one's.

const tenths = (number) => number.toLocaleString("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const percent = (share) => `${tenths(100 * share)}%`;
const below = (text) => element("div", { className: "dim below" }, text);
const figure = (number) => (number < 1e8 ? count(number) : compact.format(number));

function duration(seconds) {
  const [whole, minutes] = [Math.round(seconds), Math.round(seconds / MINUTE)];
  if (whole < MINUTE) return `${whole} s`;
  if (whole < 10 * MINUTE) return `${Math.floor(whole / MINUTE)} min ${whole % MINUTE} s`;
  if (minutes < 60) return `${minutes} min`;
  if (whole < 2 * DAY) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${count(whole / DAY)} days`;
}

function showState(state, problem = "", detail = "", isReached = state !== "unknown") {
  const isStale = state === "unknown";
  write($("state"), state);
  $("state").className = `state ${state === "stopped" && latest.died.length ? "red" : COLOURS[state]}`;
  $("trouble").hidden = !problem;
  write($("trouble").firstChild, problem);
  write($("trouble").lastChild, detail);
  document.body.classList.toggle("stale", isStale);
  document.title = `${latest?.crawl ?? "distcrawl"}: ${isStale ? problem : `${state}, ${count(latest.fetched)} fetched`}`;
  const takesOrders = isReached && !latest.closed;
  for (const button of document.querySelectorAll("nav button")) button.disabled = !takesOrders;
  if (takesOrders) {
    $("pause").disabled = !latest.nodes.length && !latest.paused;
    $("stop").disabled = !latest.nodes.length;
    write($("pause"), !latest.paused ? "Pause" : latest.nodes.length ? "Resume" : "Lift the pause");
  }
}

function showStatus(status) {
  latest = status;
  const asOf = `These figures are from ${moment(status.time)}.`;
  if (status.trouble) showState("unknown", "The store is away.", `${status.trouble} ${asOf}`);
  else if (!status.closed && status.age > STALE_SECONDS) showState("unknown", "The store is slow to answer.", asOf, true);
  else if (status.degraded) showState(status.state, "The store has lost its replica.", "The crawl goes on without one.");
  else showState(status.state);
  write($("crawl"), status.crawl);
  write($("store"), status.store);
  if (status.unit !== unit) showUnit(status.unit);
  showAdvice(status);
  showFigures(status);
  showNodes(status);
  if (status.closed) showClosed();
}

// The page is written for pages. A Gnutella crawl fetches peers.
function showUnit(other) {
  const capital = (word) => word[0].toUpperCase() + word.slice(1);
  for (const label of document.querySelectorAll("dt, th, h2, .key")) {
    const text = label.firstChild;
    if (text) text.data = text.data.replace(unit, other).replace(capital(unit), capital(other));
  }
  unit = other;
}

function showAdvice({ advice, died }) {
  const draft = element("div", {}, ...advice.map((text) => sentence(text)));
  if (draft.innerHTML !== $("advice").innerHTML) $("advice").replaceChildren(...draft.children);
  $("advice").hidden = !advice.length;
  $("advice").classList.toggle("alarm", died.length > 0);
}

// These lists are in the store, which `up` and `node` take with them.
function showClosed() {
  const note = "The store has stopped with the crawl. The crawl's report has the rest.";
  for (const name of ["hosts", "failures", "pages", "pairs"]) tables[name].show([], note);
  write($("hosts").querySelector("h2 span"), "");
  $("retry").hidden = $("earlier").parentNode.hidden = true;
}

function showFigures({ fetched, queued, duplicates, nodes, seconds_left: left, held_back: held, ...status }) {
  const found = fetched + queued + held;
  const goal = Math.min(found, status.values.max_pages ?? Infinity);
  const done = goal ? Math.min(fetched / goal, 1) : 0;
  const hosts = nodes.reduce((sum, node) => sum + node.hosts, 0);
  const noEstimate = { running: `no ${unit} just now`, paused: "paused", stopped: "no node is running", finished: "finished" };
  const figures = {
    fetched: [figure(fetched), `${Math.floor(100 * done)}% of ${goal < found ? "max_pages" : "the URLs found"}`],
    queued: [figure(queued), [hosts && `on ${plural(hosts, "host")}`, held && `${count(held)} more held back`].filter(Boolean).join("; ")],
    rate: [tenths(status.pages_per_second), `by ${plural(nodes.length, "node")}`],
    left: left === null ? ["–", noEstimate[status.state]] : [duration(left), status.slowest_host ? `at the rate of ${status.slowest_host}` : "for what is queued now"],
    duplicates: [figure(duplicates), `${percent(duplicates / (fetched || 1))} of the fetched`],
    failed: [figure(status.failed), `and ${count(status.skipped)} skipped`],
  };
  for (const [id, [value, note]] of Object.entries(figures)) {
    write($(id), value);
    write($(`${id}-note`), note);
  }
  $("progress").firstChild.style.width = `${100 * done}%`;
}

function showNodes({ nodes, gone }) {
  const badge = (state) => span(state, `state ${COLOURS[state] ?? "dim"}`);
  const fastest = Math.max(1, ...nodes.map((node) => node.pages_per_second));
  const live = nodes.map(({ node, state, behind, confirmed, share, pages_per_second: rate, ...load }) => [
    node,
    [
      span(node),
      [badge(behind && state === "crawling" ? "full" : state), confirmed ? "" : span(" has orders to read", "dim roomy")],
      [tenths(rate), bar(rate / fastest)],
      ...[load.in_flight, load.fetched, load.hosts].map(count),
      [percent(share), bar(share)],
      action("Drain", node, () => askToDrain(latest, node)),
    ],
  ]);
  const left = gone.map(({ node, time, died }) => [
    node,
    [span(node, "dim"), [badge(died ? "died" : "left"), span(time ? ` by ${moment(time)}` : "", "dim roomy")], "", "", "", "", "", ""],
  ]);
  write($("nodes").querySelector("h2 span"), `${nodes.length}${gone.length ? `, and ${gone.length} gone` : ""}`);
  tables.nodes.show([...live, ...left], "No node is running.");
}

function showHistory({ all, recent }) {
  $("range").hidden = all.time[0] === recent.time[0];
  for (const chart of charts) chart.show($("range").querySelector(":checked").value === "all" ? all : recent);
}

function showHosts({ hosts, matching, total }) {
  if (offset && !hosts.length) return turnPage(-offset);
  const rows = hosts.map(({ name, queued, held_back: held, node, why, blocked, answer_seconds: answer, pages_per_second: rate }) => [
    name,
    [
      [element("span", { title: node ? `On ${node}` : "", className: blocked ? "red" : "" }, name), hint(why)],
      answer ? [answer < 1 ? `${count(Math.ceil(1000 * answer))} ms` : `${tenths(answer)} s`, below(rate ? `${count(rate)} ${unit}s/s` : "")] : "",
      [count(queued), below(held ? `${count(held)} held back` : "")],
      [
        action("Set", name, () => askForValues(latest, name)),
        action(blocked ? "Unblock" : "Block", name, (button) => sendCommand(button, blocked ? "unblock" : "block", { host: name })),
      ],
    ],
  ]);
  if (isNewList) tables.hosts.clear();
  isNewList = false;
  tables.hosts.show(rows, total ? "No host matches, by its name or by why it waits." : "No host has work.");
  const part = matching > hosts.length ? `${count(offset + 1)}–${count(offset + hosts.length)} of ` : "";
  write($("hosts").querySelector("h2 span"), part + count(matching));
  $("earlier").parentNode.hidden = !part;
  $("earlier").disabled = !offset;
  $("later").disabled = offset + hosts.length >= matching;
}

function showFailures({ reasons }) {
  const rows = reasons.map(({ reason, count: urls, examples: [example] }) => [
    reason,
    [
      [element("span", { title: reason }, reason), link(example, example, "dim")],
      count(urls),
      action("Retry", reason, (button) => sendCommand(button, "retry", { reason })),
    ],
  ]);
  tables.failures.show(rows, "Nothing has failed.");
  $("retry").hidden = !rows.length;
}

function showRecent({ pages, duplicates }) {
  const pageRows = pages.map(({ url, readable_url: shown, title, agent, status, time }) => [
    url,
    [[link(url, title || agent || "(no title)"), hint(shown)], String(status ?? ""), clock(time)],
  ]);
  const pairRows = duplicates.map(({ url, readable_url: shown, duplicate_of: original, similarity }) => [
    url,
    [[link(url, shown), link(original, `≈ ${original}`, "dim")], percent(similarity)],
  ]);
  // These lists change wholly within seconds, so they stand still while they are read.
  if (!tables.pages.isInUse) tables.pages.show(pageRows, `No ${unit} was fetched lately.`);
  if (!tables.pairs.isInUse) tables.pairs.show(pairRows, "No duplicate was found lately.");
}

function showSilence(error) {
  if (error.status === 401) showState("unknown", "This page's token is out of date.", "Open the URL that the console printed.");
  else showState("unknown", "The console does not answer.", "The crawl does not depend on it.");
}

// Asks now, and again a while after each answer. Gives a function that asks at once.
function poll(seconds, path, show, onError) {
  let timer, turns = 0;
  async function refresh() {
    clearTimeout(timer);
    const turn = ++turns;
    // A hidden tab keeps only its title up to date. The status reports errors for all.
    const answer = document.hidden && !onError ? null : await call(path()).catch((error) => onError && keepingPlace(() => onError(error)));
    if (turn !== turns) return;
    timer = setTimeout(refresh, 1000 * seconds);
    if (answer) keepingPlace(() => show(answer));
  }
  refresh();
  return refresh;
}

const hostsPath = () => `hosts?${new URLSearchParams({ search: $("search").value, order: $("order").value, offset, limit: HOSTS_A_PAGE })}`;
const refreshers = {
  status: poll(1, () => "status", showStatus, showSilence),
  history: poll(1, () => "history", showHistory),
  hosts: poll(2, hostsPath, showHosts),
  failures: poll(2, () => "failures", showFailures),
  recent: poll(2, () => "recent", showRecent),
};

function refreshAll() {
  for (const refresh of Object.values(refreshers)) refresh();
}

function turnPage(by) {
  offset = Math.max(offset + by, 0);
  tables.hosts.scroll.scrollTop = 0;
  isNewList = true;
  refreshers.hosts();
}

$("pause").onclick = () => sendCommand($("pause"), latest.paused ? "resume" : "pause");
$("retry").onclick = () => sendCommand($("retry"), "retry");
$("stop").onclick = askToStop;
$("add").onclick = askForSeeds;
$("find").onclick = askAboutUrl;
$("settings").onclick = () => askForValues(latest);
$("search").oninput = $("order").onchange = () => turnPage(-offset);
$("earlier").onclick = () => turnPage(-HOSTS_A_PAGE);
$("later").onclick = () => turnPage(HOSTS_A_PAGE);
$("range").onchange = refreshers.history;
document.onvisibilitychange = refreshAll;
document.onkeydown = (event) => {
  if (event.key === "/" && !event.target.closest("input, select, textarea, dialog")) {
    event.preventDefault();
    $("search").focus();
  }
};
