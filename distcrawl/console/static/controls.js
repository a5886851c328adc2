// Calls to the API, and the dialogs that ask before a change.

const token = new URLSearchParams(location.search).get("token");
const PATIENCE_MS = { GET: 15_000, POST: 120_000 };
const TOAST_MS = 6000;
const FIELDS = JSON.parse($("form-fields").value); // The settings, as the server defines them.
const dialog = document.querySelector("dialog");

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

function toast(text, colour = "") {
  const line = $("toast").appendChild(sentence(text, colour));
  setTimeout(() => line.remove(), TOAST_MS);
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

function sendCommand(button, command, fields = {}) {
  return busy(button, async () => toast((await call(command, fields)).message), (text) => toast(text, "red"));
}

// Each question has a form of its own, so a slow order touches no later one.
class Question {
  constructor({ question, explanation, fields = [], verb, act }) {
    this.form = $("form").content.firstElementChild.cloneNode(true);
    dialog.replaceChildren(this.form);
    write($("question"), question);
    write($("explanation"), explanation);
    write($("confirm"), verb);
    $("fields").replaceChildren(...fields);
    $("cancel").onclick = () => dialog.close();
    const confirm = $("confirm");
    this.form.onsubmit = (event) => {
      event.preventDefault();
      this.run(confirm, () => act(this));
    };
    dialog.showModal();
  }

  get isOpen() {
    return dialog.open && this.form.isConnected;
  }

  run(button, work) {
    return busy(button, work, (text) => this.answer(text, "red"));
  }

  answer(text, className = "") {
    if (this.isOpen) Object.assign($("answer"), { textContent: text.replaceAll("`", ""), className });
    else toast(text, className);
  }

  // With warnings it stays open, so that they can be read beside what was typed.
  async send(command, fields = {}) {
    const { message, warnings } = await call(command, fields);
    if (warnings.length) return this.answer([message, ...warnings].join("\n"), "amber");
    if (this.isOpen) dialog.close();
    toast(message);
  }
}

const labelled = (label, input, className = "") => element("label", { className }, label, input);
const TO_GO_ON = "To go on, start the nodes again: this page cannot.";

function askToStop() {
  const explanation = `Every node saves its work and exits. ${TO_GO_ON}`;
  new Question({ question: "Stop the crawl?", explanation, verb: "Stop", act: (asked) => asked.send("stop") });
}

function askToDrain(status, node) {
  const isLast = !status.nodes.some((other) => other.node !== node && other.state !== "leaving");
  new Question({
    question: isLast ? `Drain the last node, ${node}?` : `Drain ${node}?`,
    explanation: isLast
      ? `No other node is running, so this stops the crawl. ${TO_GO_ON}`
      : "It ends its requests, hands its hosts to the other nodes, and exits.",
    verb: isLast ? "Drain and stop" : "Drain",
    act: (asked) => asked.send("drain", { node }),
  });
}

function askForSeeds() {
  const lines = element("textarea", { rows: 6, required: true, spellcheck: false });
  new Question({
    question: "Add seeds",
    explanation: "The scope widens to take them in. A line that starts with # is a comment.",
    fields: [labelled("URLs, one a line", lines, "whole")],
    verb: "Add",
    act: (asked) => asked.send("add", { urls: lines.value.split("\n") }),
  });
}

function askAboutUrl() {
  const input = element("input", { required: true, spellcheck: false });
  async function act(asked) {
    const typed = input.value;
    const { url, lines, can_forget } = await call(`why?${new URLSearchParams({ url: typed })}`);
    if (!asked.isOpen || typed !== input.value) return;
    asked.answer(lines.join("\n"));
    $("forget").hidden = !can_forget;
    $("forget").onclick = ({ target }) => asked.run(target, () => asked.send("forget", { url }));
  }
  const explanation = "See what became of it. If you then forget it, it can be fetched again.";
  const asked = new Question({ question: "Find a URL", explanation, fields: [labelled("URL", input, "whole")], verb: "Find", act });
  input.oninput = () => {
    asked.answer("");
    $("forget").hidden = true;
  };
}

function askForValues(status, host) {
  const own = host ? (status.host_values[host] ?? {}) : status.values;
  const shown = FIELDS.filter((field) => field.for_host || !host);
  const inputs = shown.map(({ name, default: byDefault }) =>
    element("input", {
      name,
      defaultValue: name in own ? (own[name] ?? (host ? "none" : "")) : "",
      placeholder: (host ? status.values[name] : byDefault) ?? "none",
      spellcheck: false,
    }),
  );
  function act(asked) {
    const changed = inputs.filter((input) => input.value !== input.defaultValue);
    if (!changed.length) return asked.answer("Nothing was changed.");
    const values = Object.fromEntries(changed.map(({ name, value }) => [name, value.trim() ? value : null]));
    return asked.send("set", { values, host });
  }
  const scope = host ? "An empty field takes the crawl's value." : "They hold for every node. An empty field takes its default.";
  new Question({
    question: host ? `Settings for ${host}` : "Settings",
    explanation: `${scope} Patterns are regular expressions.`,
    fields: shown.map(({ label }, n) => labelled(label, inputs[n])),
    verb: "Apply",
    act,
  });
}
