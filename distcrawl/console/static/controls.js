// Calls to the API, and the dialogs that ask before a change.

const token = new URLSearchParams(location.search).get("token");
const PATIENCE_MS = { GET: 15_000, POST: 120_000 };
const TOAST_MS = 6000;
const VALUES = [
  // Name, label, and whether one host can have its own.
  ["DOWNLOAD_DELAY", "Seconds between requests to a host", true],
  ["CONCURRENT_REQUESTS_PER_DOMAIN", "Requests in flight to a host", true],
  ["POLITENESS_IP_DELAY", "Seconds between requests to an address", false],
  ["max_pages", "Most pages", false],
  ["max_pages_per_host", "Most pages of a host", true],
  ["max_depth", "Greatest depth", false],
  ["allow", "Only URLs that match", true],
  ["deny", "No URLs that match", true],
];

async function call(path, fields) {
  const method = fields ? "POST" : "GET";
  const response = await fetch(`api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${token}` },
    body: fields && JSON.stringify(fields),
    signal: AbortSignal.timeout(PATIENCE_MS[method]),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const explain = (error) => (error.status ? error.message : "The console does not answer.");
let toastTimer;

function toast(text, colour = "") {
  Object.assign($("toast"), { textContent: text, className: colour });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => write($("toast"), ""), TOAST_MS);
}

// Runs `work` unless the button's last is still running, then shows the crawl as it is now.
async function busy(button, work, onError) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await work();
  } catch (error) {
    onError(explain(error));
  }
  button.ariaBusy = null;
  refreshAll();
}

async function send(command, fields = {}) {
  const { summary, confirmed, silent } = await call(command, fields);
  const yes = confirmed.length ? ` Confirmed by ${plural(confirmed.length, "node")}.` : "";
  const no = silent.length ? ` No word yet from ${silent.join(", ")}.` : "";
  $("question").closest("dialog").close();
  toast(summary.replaceAll("`", "") + yes + no);
}

function sendCommand(button, command, fields) {
  return busy(button, () => send(command, fields), (text) => toast(text, "red"));
}

function answer(text, className = "") {
  Object.assign($("answer"), { textContent: text, className });
}

function ask({ question, explanation, fields = [], verb, act }) {
  const dialog = document.querySelector("dialog");
  write($("question"), question);
  write($("explanation"), explanation);
  write($("confirm"), verb);
  $("fields").replaceChildren(...fields);
  $("forget").hidden = true;
  answer("");
  $("cancel").onclick = () => dialog.close();
  dialog.onsubmit = (event) => {
    event.preventDefault();
    busy($("confirm"), act, (text) => answer(text, "red"));
  };
  dialog.showModal();
}

const labelled = (label, input, className = "") => element("label", { className }, label, input);

function askToStop() {
  const explanation = "Every node saves its work and exits. To go on, start the nodes again: this page cannot.";
  ask({ question: "Stop the crawl?", explanation, verb: "Stop", act: () => send("stop") });
}

function askToDrain(node) {
  const explanation = "It ends its requests, hands its hosts to the other nodes, and exits.";
  ask({ question: `Drain ${node}?`, explanation, verb: "Drain", act: () => send("drain", { node }) });
}

function askForSeeds() {
  const urls = element("textarea", { rows: 6, required: true, spellcheck: false });
  ask({
    question: "Add seeds",
    explanation: "The scope widens to take them in.",
    fields: [labelled("URLs, one a line", urls, "whole")],
    verb: "Add",
    act: () => send("add", { urls: urls.value.trim().split(/\s+/) }),
  });
}

function askAboutUrl() {
  const input = element("input", { required: true, spellcheck: false });
  async function act() {
    $("forget").hidden = true;
    const { url, lines } = await call(`why?${new URLSearchParams({ url: input.value })}`);
    answer(lines.join("\n"));
    $("forget").hidden = false;
    $("forget").onclick = () => busy($("forget"), () => send("forget", { url }), (text) => answer(text, "red"));
  }
  const explanation = "See what became of it. If you then forget it, it can be fetched again.";
  ask({ question: "Find a URL", explanation, fields: [labelled("URL", input, "whole")], verb: "Find", act });
}

function askForValues(status, host) {
  const own = host ? (status.host_values[host] ?? {}) : status.values;
  const blank = host ? "inherit" : "none";
  const shown = VALUES.filter(([, , forHost]) => forHost || !host);
  const inputs = shown.map(([name]) =>
    element("input", {
      name,
      defaultValue: name in own ? (own[name] ?? (host ? "none" : "")) : "",
      placeholder: (host && String(status.values[name] ?? "none")) || (name.endsWith("IP_DELAY") ? "a quarter of a host's" : "none"),
      spellcheck: false,
    }),
  );
  function act() {
    const changed = inputs.filter((input) => input.value !== input.defaultValue);
    if (!changed.length) return answer("Nothing was changed.");
    const values = Object.fromEntries(changed.map((input) => [input.name, input.value || blank]));
    return send("set", { values, host });
  }
  ask({
    question: host ? `Settings for ${host}` : "Settings",
    explanation: host
      ? "An empty field takes the crawl's value. Patterns are regular expressions."
      : "They hold for every node, and for those that join later. Patterns are regular expressions.",
    fields: shown.map(([, label], n) => labelled(label, inputs[n])),
    verb: "Apply",
    act,
  });
}
