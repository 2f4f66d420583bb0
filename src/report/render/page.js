// Draws a report's document in the browser. Its strings only ever become text nodes, never markup.
"use strict";
const report = JSON.parse(document.getElementById("document").textContent);

// ---- Text and elements ----

// Rounds ties to the even digit, so that figures agree with the text report.
const decimals = [0, 1, 2].map((digits) => new Intl.NumberFormat("en", {
  minimumFractionDigits: digits, maximumFractionDigits: digits, roundingMode: "halfEven", useGrouping: false,
}));

function threeDigits(value, unit) {
  return decimals[value < 9.995 ? 2 : value < 99.95 ? 1 : 0].format(value) + " " + unit;
}

const formats = {
  text: String,
  count: (count) => count.toLocaleString("en"),
  bytes(bytes) {
    const power = Math.floor(Math.log2(Math.max(bytes, 1)) / 10);
    return power ? threeDigits(bytes / 1024 ** power, "KMGTPE"[power - 1] + "iB") : Math.round(bytes) + " B";
  },
  nanoseconds: (n) =>
    n >= 1e9 ? threeDigits(n / 1e9, "s") : n >= 1e6 ? threeDigits(n / 1e6, "ms") : threeDigits(n / 1e3, "us"),
};
const isNumber = (cell) => typeof cell === "number";
const show = (cell, unit = "bytes") => (isNumber(cell) ? formats[unit](cell) : (cell ?? ""));
const sum = (cells) => cells.reduce((total, cell) => total + (isNumber(cell) ? cell : 0), 0);
const most = (cells) => cells.reduce((top, cell) => (isNumber(cell) && cell > top ? cell : top), 0);
const shorten = (text, length) => (text.length > length ? "\u2026" + [...text].slice(1 - length).join("") : text);
const colour = (kind) => `var(--k${kind % 8})`;

// Makes control characters visible, and keeps right-to-left words from moving the figures beside them.
function printable(text) {
  return text
    .replace(/[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, "\ufffd")
    .replace(/[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]+( +[\u0590-\u08ff]+)*/g, "\u2067$&\u2069");
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) node.append(child instanceof Node ? child : printable(`${child}`));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const div = (names, ...children) => html("div", { class: names }, ...children);
const key = (kind) => html("span", { class: "key", style: "background:" + colour(kind) });

// ---- Charts ----

const LEFT = 66, TOP = 24, BOTTOM = 26;
const line = (name, x1, y1, x2, y2) => svg("line", { class: name, x1, y1, x2, y2 });
const label = (name, x, y, anchor, text) => svg("text", { class: name, x, y, "text-anchor": anchor }, text);

// Returns an axis's ticks: round values from 0 to `top`, at most `count` steps apart.
function ticks(top, unit, count) {
  const steps = unit === "bytes" ? [1, 2] : [1, 2, 5, 10], base = steps.at(-1);
  const scale = base ** Math.floor(Math.log(top / count) / Math.log(base));
  const step = Math.max(scale * (steps.find((factor) => factor * scale * count >= top) ?? base), 1);
  return Array.from({ length: Math.floor(top / step) + 1 }, (_, i) => i * step);
}
const tickText = (value, unit) => (value ? show(value, unit).replace(/\.0+ |(\.\d)0 /, "$1 ") : "0");

// Calls `draw` at each new width, with a plot that already has its vertical axis.
function chart(title, height, top, unit, draw) {
  const holder = html("div", { class: "chart", style: `height:${height}px` });
  const y = (value) => height - BOTTOM - (value / top) * (height - TOP - BOTTOM);
  new ResizeObserver(() => {
    const right = holder.clientWidth;
    if (right <= LEFT) return;
    const plot = svg("svg", { width: right, height, role: "img", "aria-label": title });
    const add = (...shapes) => fill(plot, {}, shapes);
    for (const value of ticks(top, unit, 5))
      add(line("grid", LEFT, y(value), right, y(value)),
        label("", LEFT - 8, y(value) + 4, "end", tickText(value, unit)));
    holder.replaceChildren(plot);
    draw({ holder, add, y, right });
  }).observe(holder);
  return holder;
}

// Each column of pixels shows the fullest of the moments that touch it, so that no brief peak is lost.
function fullestByPixel(moments, length, pixels) {
  const columns = [];
  for (const moment of moments) {
    const first = Math.min(Math.round((moment.start / length) * pixels), pixels - 1);
    const end = Math.max(Math.round((moment.end / length) * pixels), first + 1);
    for (let x = first; x < end; x++) if (!(columns[x]?.total >= moment.total)) columns[x] = moment;
  }
  return columns;
}

function area(columns, below, kind, y) {
  const edge = (kinds) => columns.map((moment) => y(sum(kinds.map((k) => moment.bytes[k]))).toFixed(1));
  const upper = edge([...below, kind]).map((at, x) => `V${at}H${LEFT + x + 1}`);
  const lower = edge(below).map((at, x) => `V${at}H${LEFT + x}`);
  const d = `M${LEFT} ${y(0)}${upper.join("")}${lower.reverse().join("")}Z`;
  return svg("path", { class: "area", d, fill: colour(kind) });
}

// Labels each run of consecutive moments that belong to one span, such as a forward pass.
function spanLabels(moments, x, base) {
  const starts = moments.filter((moment, i) => moment.span !== moments[i - 1]?.span);
  return starts.map(({ span, start }, i) => {
    const from = x(start), to = x(starts[i + 1]?.start ?? moments.at(-1).end), room = to - from;
    const text = [span, span.split(" ").at(-1)].find((words) => room > 4 + 6.6 * words.length);
    const name = text && label("", from + 3, base + 16, "start", text);
    return room > 4 && [line("grid", from, base, from, base + 18), name];
  });
}

function followPointer({ holder, add, y, right }, columns, kinds, names) {
  const tip = html("div", { class: "tip", hidden: "" }), cursor = line("cursor", 0, TOP, 0, y(0));
  holder.append(tip);
  holder.onpointerleave = () => {
    tip.hidden = true;
    cursor.remove();
  };
  holder.onpointermove = (event) => {
    const x = event.clientX - holder.getBoundingClientRect().left, moment = columns[Math.floor(x - LEFT)];
    if (!moment) return holder.onpointerleave();
    const row = (bytes, ...name) => div("", div("number", show(bytes)), name);
    tip.replaceChildren(
      html("b", {}, shorten(moment.name, 120)),
      div("soft", moment.span),
      ...kinds.map((k) => row(moment.bytes[k], key(k), names[k])).reverse(),
      row(moment.total, "total"),
    );
    tip.hidden = false;
    tip.style.left = (x > right / 2 ? x - tip.offsetWidth - 10 : x + 10) + "px";
    add(fill(cursor, { x1: x, x2: x }, []));
  };
}

function timeline({ title, rows, kinds: names, peak: peakAt, budget }) {
  let length = 0;
  const moments = rows.map(([name, span, duration, ...bytes]) => (
    { name, span, bytes, total: sum(bytes), start: length, end: (length += Math.max(duration, 1)) }
  ));
  const peak = moments[peakAt], present = names.map((_, k) => k).filter((k) => moments.some(({ bytes }) => bytes[k]));
  const varies = (k) => moments.some(({ bytes }) => Math.abs(bytes[k] - peak.bytes[k]) > peak.total / 100);
  const kinds = present.sort((a, b) => varies(a) - varies(b)); // constant kinds lie at the bottom
  const inSight = budget && budget <= 3 * peak.total, top = Math.max(peak.total, inSight ? budget : 0, 1) * 1.08;
  const drawing = chart(title, 290, top, "bytes", (plot) => {
    const { add, y, right } = plot, x = (time) => LEFT + (time / length) * (right - LEFT);
    const columns = fullestByPixel(moments, length, right - LEFT);
    add(kinds.map((kind, i) => area(columns, kinds.slice(0, i), kind, y)), spanLabels(moments, x, y(0)));
    const at = x((peak.start + peak.end) / 2), late = at > (LEFT + right) / 2;
    if (budget) {
      const level = inSight ? y(budget) : 4, text = `budget ${show(budget)}${inSight ? "" : ", off the scale"}`;
      const close = Math.abs(y(peak.total) - level) < 24 && (late ? at - LEFT : right - at) < 230; // labels overlap
      add(line("budget", LEFT, level, right, level));
      const baseline = inSight ? level - (close ? 22 : 6) : 18;
      add(label("alarm", late ? LEFT + 4 : right, baseline, late ? "start" : "end", text));
    }
    add(svg("path", { class: "strong peak", d: `M${at} ${y(peak.total)}l-5 -9h10Z` }));
    add(label("strong", at + (late ? -9 : 9), y(peak.total) - 6, late ? "end" : "start", "peak " + show(peak.total)));
    followPointer(plot, columns, kinds, names);
  });
  return [div("legend", kinds.map((k) => div("", key(k), names[k]))), drawing];
}

// A plan serves every budget up to the next one's, so the line is a staircase. Budgets are on a logarithmic axis.
function curve({ title, rows }) {
  const low = Math.log2(rows[0][0]) - 0.15, high = Math.log2(rows.at(-1)[0]) + 0.5;
  return chart(title, 190, most(rows.map((row) => row[1])) * 1.05 || 1, "nanoseconds", ({ add, y, right }) => {
    const x = (bytes) => LEFT + ((Math.log2(bytes) - low) / (high - low)) * (right - LEFT);
    const factors = high - low < 1.5 ? [1, 1.25, 1.5, 1.75] : high - low < 4 ? [1, 1.5] : [1];
    for (let power = Math.floor(low), free = LEFT; power < high; power++)
      for (const bytes of factors.map((factor) => factor * 2 ** power)) {
        if (x(bytes) < free || x(bytes) > right - 24) continue;
        add(line("grid", x(bytes), y(0), x(bytes), y(0) + 5));
        add(label("", x(bytes), y(0) + 18, "middle", tickText(bytes, "bytes")));
        free = x(bytes) + 62;
      }
    const steps = rows.map(([bytes, time]) => `H${x(bytes)}V${y(time)}`).join("");
    add(svg("path", { class: "steps", d: `M${x(rows[0][0])} ${y(rows[0][1])}${steps}H${right}` }));
    rows.forEach(([bytes, time, note]) => {
      const hint = svg("title", {}, `${show(bytes)}: ${show(time, "nanoseconds")}`);
      add(svg("circle", { class: note ? "strong" : "point", cx: x(bytes), cy: y(time), r: note ? 4.5 : 3 }, hint));
      const start = Math.min(x(bytes) + 6, right - 7 * (note ?? "").length);
      if (note) add(label("strong", start, y(time) - 8, "start", note));
    });
  });
}

// ---- Lists and tables ----

function bars({ rows, show: style }) {
  const values = rows.map((row) => row[1]), split = style === "split";
  return div("list", rows.map(([name, bytes, note], k) => (split && !bytes ? [] : [
    div("", split && key(k), name),
    div("number", show(bytes)),
    div("number soft", split && Math.round((100 * bytes) / sum(values)) + "%"),
    div("", bytes > 0 && html("div", {
      class: "bar",
      style: `width:${(100 * bytes) / most(values)}%;background:${colour(split ? k : 0)}`,
    })),
    note && div("note soft", note),
  ])));
}

// Numbers come before text, and empty cells are last in both directions.
const collator = new Intl.Collator("en", { numeric: true });
function compare(a, b, direction) {
  const rank = (cell) => (isNumber(cell) ? 0 : cell ? 1 : 2);
  return rank(a) - rank(b) || direction * (isNumber(a) ? a - b : collator.compare(a ?? "", b ?? ""));
}

// Rows enter the page a few hundred at a time, as the reader scrolls, so that a very large model stays quick.
function table({ columns, units = [], rows }) {
  const used = columns.map((_, c) => c).filter((c) => rows.some((row) => row[c]));
  const largest = columns.map((_, c) => most(rows.map((row) => row[c])));
  const unit = (c) => units[c] ?? "text", align = (c) => (unit(c) === "text" ? "" : "number");
  const body = html("tbody", {}), count = div("soft");
  const filter = html("input", { type: "search", placeholder: "Filter", "aria-label": "Filter the rows" });
  let listed = rows, sorted = -1, direction = 0;

  function cell(row, c) {
    const text = row[c] === 0 && unit(c) !== "count" ? "-" : show(row[c], unit(c));
    const node = html("td", { class: align(c) }, shorten(text, 60));
    if (text.length > 30) node.title = printable(shorten(text, 1000));
    if (isNumber(row[c]) && unit(c) !== "count") node.style.setProperty("--share", (100 * row[c]) / largest[c] + "%");
    return node;
  }
  function extend() {
    const next = listed.slice(body.rows.length, body.rows.length + 200);
    fill(body, {}, next.map((row) => html("tr", {}, used.map((c) => cell(row, c)))));
  }
  function refresh() {
    const wanted = filter.value.toLowerCase();
    listed = rows.filter((row) => !wanted || row.some((text) => text?.toLowerCase?.().includes(wanted)));
    if (direction) listed.sort((a, b) => compare(a[sorted], b[sorted], direction));
    count.textContent = `${wanted ? show(listed.length, "count") + " of " : ""}${show(rows.length, "count")} in all`;
    body.replaceChildren();
    extend();
  }
  // Clicks on a heading cycle through its default direction, the reverse, and the model's order.
  const headings = used.map((c) => {
    const heading = html("th", { class: align(c), scope: "col" }, html("button", {}, columns[c]));
    heading.onclick = () => {
      const useful = align(c) ? -1 : 1;
      direction = sorted !== c || !direction ? useful : direction === useful ? -useful : 0;
      sorted = c;
      for (const other of headings) other.removeAttribute("aria-sort");
      if (direction) heading.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
      refresh();
    };
    return heading;
  });
  const scroll = div("scroll", html("table", {}, html("thead", {}, html("tr", {}, headings)), body));
  scroll.onscroll = () => scroll.scrollHeight - scroll.scrollTop < 3 * scroll.clientHeight && extend();
  filter.oninput = refresh;
  refresh();
  return [rows.length > 15 && div("tools", filter, count), scroll];
}

const painters = {
  timeline,
  curve,
  bars,
  table,
  split: bars,
  figures: ({ rows }) =>
    div("cards", rows.map(([name, value, note]) => div("", name, html("b", {}, show(value)), div("soft", note)))),
  causes: ({ rows }) =>
    rows.map(([title, bytes, detail, fix]) => div("cause", html("b", { class: "number" }, show(bytes)), div("",
      html("b", {}, title),
      div("soft", detail),
      fix && div("", html("b", {}, "Fix: "), fix),
    ))),
  notes: ({ rows }) => html("ul", {}, rows.map(([text]) => html("li", {}, text))),
};

// A table that the brief text report leaves out starts collapsed.
function paint(section) {
  const title = section.title && html("h2", {}, section.title), style = section.show ?? "table";
  const parts = [painters[style](section), section.note && html("p", { class: "soft" }, section.note)];
  if (section.limit === 0) return html("details", {}, html("summary", {}, title), html("section", {}, parts));
  return html("section", { class: ["split", "bars", "curve"].includes(style) ? "half" : "" }, title, parts);
}

// ---- The page ----

// In a notebook's iframe, the page takes the notebook's theme, and sizes the frame to fit.
const frame = window.frameElement, scheme = matchMedia("(prefers-color-scheme: dark)");
scheme.onchange = () => {
  const lightText = frame && parent.getComputedStyle(frame).color.match(/[\d.]+/g)?.[1] > 140;
  document.documentElement.classList.toggle("dark", frame ? lightText : scheme.matches);
};
scheme.onchange();

document.title = printable(report.title ?? "lowtide");
const main = html("main", {},
  html("header", {}, html("h1", {}, report.title), html("p", { class: "soft" }, report.subtitle)),
  (report.sections ?? []).filter((section) => section.rows?.length).map(paint),
);
document.body.append(main);
if (frame) new ResizeObserver(() => (frame.style.height = main.offsetHeight + 2 + "px")).observe(main);
