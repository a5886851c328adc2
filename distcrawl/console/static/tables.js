// Tables that change in place, so that focus and a selection outlive a refresh.
// All that comes from the crawl is written as text, never as markup.

const $ = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const span = (text, className = "") => element("span", { className }, text);
const hint = (text) => element("span", { className: "dim", title: text }, text);

function link(url, text = url, className = "") {
  const target = /^https?:\/\//.test(url) ? { href: url, target: "_blank", rel: "noreferrer" } : {};
  return element("a", { className, title: url, ...target }, text);
}

// Commands in the server's sentences stand in backticks.
const sentence = (text, className = "") =>
  element("p", { className }, ...text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part)));

// Scrolls so that the row under the pointer stays there, whatever `change` adds above it.
function keepingPlace(change) {
  const row = document.querySelector("tbody tr:hover");
  const top = row?.getBoundingClientRect().top;
  change();
  if (row?.offsetParent) scrollBy(0, row.getBoundingClientRect().top - top);
}

function bar(share) {
  const fill = element("i");
  fill.style.width = `${(100 * share).toFixed(1)}%`;
  return element("span", { className: "bar" }, fill);
}

function action(label, subject, act) {
  const properties = { className: "small", ariaLabel: `${label} ${subject}` };
  return element("button", { ...properties, onclick: (event) => act(event.target) }, label);
}

class Table {
  #rows = new Map();

  // `columns` maps each heading to its cells' class.
  constructor(card, columns) {
    this.classes = Object.values(columns);
    const headings = Object.entries(columns).map(([heading, className]) =>
      element("th", { className, scope: "col" }, heading),
    );
    this.body = element("tbody");
    const table = element("table", {}, element("thead", {}, element("tr", {}, ...headings)), this.body);
    this.scroll = element("div", { className: "scroll", hidden: true }, table);
    this.note = element("p", { className: "note" }, "Loading…");
    card.append(this.scroll, this.note);
  }

  get isInUse() {
    return this.body.matches(":hover, :has(:focus-visible)");
  }

  // Each row is a key and its cells. A cell is text, an element, or a list of them.
  show(rows, whenEmpty) {
    const wanted = new Map(rows);
    // Rows keep their places under a pointer or the focus, so that nobody hits the wrong button.
    const held = this.isInUse;
    const pointedAt = this.body.querySelector("tr:hover")?.sectionRowIndex ?? -1;
    const above = new Set([...this.body.rows].slice(0, pointedAt + 1));
    for (const [key, row] of this.#rows) {
      row.classList.toggle("left", !wanted.has(key));
      if (!wanted.has(key) && !above.has(row)) {
        row.remove();
        this.#rows.delete(key);
      }
    }
    const focused = document.activeElement;
    [...wanted].forEach(([key, cells], place) => {
      const isNew = !this.#rows.has(key);
      if (isNew) this.#rows.set(key, this.#newRow());
      const row = this.#rows.get(key);
      cells.forEach((cell, n) => this.#fill(row.cells[n], cell));
      if (held && isNew) this.body.append(row);
      if (!held && this.body.rows[place] !== row) this.body.insertBefore(row, this.body.rows[place] ?? null);
    });
    if (this.body.contains(focused) && focused !== document.activeElement) focused.focus({ preventScroll: true });
    this.scroll.hidden = !this.#rows.size;
    this.note.hidden = wanted.size > 0;
    write(this.note, whenEmpty);
  }

  clear() {
    this.#rows.clear();
    this.body.replaceChildren();
  }

  #newRow() {
    return element("tr", {}, ...this.classes.map((className) => element("td", { className })));
  }

  #fill(cell, content) {
    const draft = element("td", {}, ...[content].flat());
    if (draft.innerHTML === cell.innerHTML || cell.querySelector("[aria-busy]")) return;
    const focused = [...cell.children].indexOf(document.activeElement);
    cell.replaceChildren(...draft.childNodes);
    cell.children[focused]?.focus({ preventScroll: true });
  }
}
