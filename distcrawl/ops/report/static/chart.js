// Line charts over time. A card holds an <svg class="chart">, a .key for each line, and a .when.

const count = (number) => number.toLocaleString("en", number < 1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 1 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const MINUTE = 60, HOUR = 3600, DAY = 86400;
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR];
const MARGIN = { left: 52, right: 18, top: 10, bottom: 28 };

const day = (time) => new Date(time * 1000).toLocaleDateString("en", { month: "short", day: "numeric" });

// As an axis with this step has it.
function clock(time, step = 1) {
  const hours = new Date(time * 1000).toTimeString().slice(0, step < MINUTE ? 8 : 5);
  return step >= DAY || (step >= MINUTE && hours === "00:00") ? day(time) : hours;
}

const moment = (time) => (day(time) === day(Date.now() / 1000) ? clock(time) : `${day(time)}, ${clock(time)}`);

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// The least of 1, 2 and 5 times a power of ten that is at least `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

class Chart {
  #columns = { time: [] };
  #cursor = null; // The time that the reader points at.

  constructor(card) {
    this.svg = card.querySelector(".chart");
    this.keys = [...card.querySelectorAll(".key")];
    this.when = card.querySelector(".when");
    new ResizeObserver(() => this.#draw()).observe(this.svg);
    this.svg.onpointerdown = this.svg.onpointermove = (event) => this.#point(this.#timeAt(event.clientX));
    // A finger leaves as soon as it has tapped.
    this.svg.onpointerleave = (event) => event.pointerType === "mouse" && this.#point(null);
    this.svg.onblur = () => this.#point(null);
    this.svg.onfocus = () => this.#point(this.#cursor ?? Infinity);
    this.svg.onkeydown = (event) => {
      const { time } = this.#columns;
      const index = { ArrowLeft: this.#index() - 1, ArrowRight: this.#index() + 1, Home: 0, End: -1 }[event.key];
      if (index === undefined) return;
      event.preventDefault();
      this.#point(time.at(index % time.length));
    };
  }

  show(columns) {
    this.#columns = columns;
    this.#draw();
  }

  #point(time) {
    this.#cursor = time;
    this.#draw();
  }

  #span() {
    const { time } = this.#columns;
    return Math.max(time.at(-1) - time[0], 1);
  }

  #timeAt(x) {
    const share = (x - this.svg.getBoundingClientRect().left - MARGIN.left) / (this.svg.clientWidth - MARGIN.left - MARGIN.right);
    return this.#columns.time[0] + share * this.#span();
  }

  #index() {
    const { time } = this.#columns;
    const next = this.#cursor === null ? -1 : time.findIndex((each) => each >= this.#cursor);
    if (next < 0) return time.length - 1;
    return this.#cursor - time[next - 1] < time[next] - this.#cursor ? next - 1 : next;
  }

  #draw() {
    const { time } = this.#columns;
    if (!time.length) return;
    const { left, top } = MARGIN;
    const right = this.svg.clientWidth - MARGIN.right;
    const bottom = this.svg.clientHeight - MARGIN.bottom;
    const most = Math.max(...this.keys.flatMap((key) => this.#columns[key.dataset.column])) || 1;
    const step = roundStep(most / 6);
    const steps = Math.ceil(most / step);
    const x = (at) => left + ((at - time[0]) / this.#span()) * (right - left);
    const y = (value) => bottom - (value / (steps * step)) * (bottom - top);
    const parts = [];

    for (let value = 0, n = 0; n <= steps; value = ++n * step) {
      parts.push(
        shape("path", { class: "rule", d: `M${left} ${Math.round(y(value)) + 0.5}H${right}` }),
        shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, compact.format(value)),
      );
    }
    const least = this.#span() / Math.max((right - left) / 75, 1);
    const tick = TIME_STEPS.find((each) => each >= least) ?? DAY * roundStep(Math.max(least / DAY, 1));
    const zone = new Date(time[0] * 1000).getTimezoneOffset() * MINUTE;
    for (let at = Math.ceil((time[0] - zone) / tick) * tick + zone; x(at) < right - 8; at += tick) {
      parts.push(shape("text", { x: x(at), y: bottom + 18, "text-anchor": "middle" }, clock(at, tick)));
    }

    const index = this.#index();
    const pointing = this.#cursor !== null;
    if (pointing) parts.push(shape("path", { class: "cursor", d: `M${x(time[index])} ${top}V${bottom}` }));
    this.when.textContent = pointing ? `${day(time[index])}, ${clock(time[index])}` : "";
    for (const key of this.keys) {
      const values = this.#columns[key.dataset.column];
      const line = `M${values.map((value, n) => `${x(time[n]).toFixed(1)} ${y(value).toFixed(1)}`).join("L")}`;
      const group = shape("g", { class: key.dataset.colour });
      group.append(
        shape("path", { class: "area", d: `${line}V${bottom}H${left}Z` }),
        shape("path", { class: "line", d: line }),
        shape("circle", { cx: x(time[index]), cy: y(values[index]), r: 4 }),
      );
      parts.push(group);
      key.classList.add(key.dataset.colour);
      key.querySelector("b").textContent = pointing ? count(values[index]) : "";
    }
    this.svg.replaceChildren(...parts);
  }
}

const charts = [...document.querySelectorAll(".card:has(.chart)")].map((card) => new Chart(card));
