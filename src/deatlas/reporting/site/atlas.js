// The interactive atlas. contents.js defines CONTENTS, and each atlas's own file adds to CELLS.
// Both are scripts rather than JSON, since a page opened from a file may not fetch.
"use strict";

const CELLS = {};
const percent = (value) => `${Number((100 * value).toFixed(1))}%`;
const SCORES = {
  success: { label: "Runs that converged", print: percent, meaning: "the share of runs that converged" },
  ert: {
    label: "Expected running time",
    print: (value) => Math.round(value).toLocaleString("en"),
    meaning: "the evaluations for each success, if failed runs are restarted. Grey cells had no success",
    logarithmic: true,
  },
  mean_best: {
    label: "Mean final error",
    print: (value) => String(Number(value.toPrecision(3)).toExponential()),
    meaning: "the mean error at the end of a run. By default a run ends once it has converged",
    logarithmic: true,
  },
  targets: { label: "Targets reached", print: percent, meaning: "the share of COCO's 51 targets, from 100 down to 1e-8, that runs reached" },
  area: {
    label: "Area under the runtime distribution",
    print: (value) => value.toFixed(3),
    meaning: "the share of COCO's 51 targets reached, averaged over log evaluations. It rewards speed too",
  },
};

const find = (selector) => document.querySelector(selector);
const unique = (values) => [...new Set(values)];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const cell = (content) => (content instanceof HTMLTableCellElement ? content : element("td", {}, content));
  const body = rows.map((row) => element("tr", {}, ...row.map(cell)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}

// The view, as the address gives it. Whatever it lacks or gets wrong has a default.

function readView() {
  const given = new URLSearchParams(location.hash.slice(1));
  const oneOf = (key, known) => (known.includes(given.get(key)) ? given.get(key) : known[0]);
  const suite = oneOf("suite", Object.keys(CONTENTS.suites));
  const offered = CONTENTS.atlases.filter((atlas) => atlas.suite === suite);
  const named = offered.filter((atlas) => given.getAll("method").includes(atlas.method));
  const atlases = named.length ? named : offered.slice(0, 1);
  const { functions: formulas, examples } = CONTENTS.suites[suite];
  const functions = unique(given.getAll("function")).filter((name) => Object.hasOwn(formulas, name));
  const scores = Object.keys(SCORES).filter((key) => atlases.every((atlas) => atlas.scores.includes(key)));
  const dims = unique(atlases.flatMap((atlas) => atlas.dims)).sort((a, b) => a - b);
  const dimChoices = ["all", ...dims.map(String)];
  return {
    suite, offered, atlases, formulas, scores, dimChoices,
    functions: functions.length || given.get("function") === "" ? functions : examples,
    score: oneOf("score", scores),
    dim: oneOf("dim", dimChoices),
  };
}

function change(changes) {
  const view = readView();
  const state = {
    suite: [view.suite],
    method: view.atlases.map((atlas) => atlas.method),
    dim: [view.dim],
    score: [view.score],
    function: view.functions,
    ...changes,
  };
  const pairs = Object.entries(state).flatMap(([key, values]) =>
    (values.length ? values : [""]).map((value) => [key, value]));
  location.hash = new URLSearchParams(pairs);
}

// The controls

function tick(id, label, checked, onchange) {
  return element("label", {}, element("input", { type: "checkbox", id, checked, onchange }), ` ${label}`);
}

const toggled = (values, value) =>
  values.includes(value) ? values.filter((each) => each !== value) : [...values, value];

function showControls(view) {
  const focused = document.activeElement.id;
  const fill = (name, values, label) =>
    find(`[name=${name}]`).replaceChildren(
      ...values.map((value) => new Option(label(value), value, false, value === view[name])));
  fill("suite", Object.keys(CONTENTS.suites), (suite) => CONTENTS.suites[suite].title);
  fill("dim", view.dimChoices, String);
  fill("score", view.scores, (key) => SCORES[key].label);
  const methods = view.atlases.map((atlas) => atlas.method);
  find("#methods span").replaceChildren(...view.offered.map(({ id, method, optimizer }) =>
    tick(`method-${id}`, optimizer, methods.includes(method), (event) => {
      event.target.checked ||= methods.length === 1;
      change({ method: toggled(methods, method) });
    })));
  showList(view);
  document.getElementById(focused)?.focus({ preventScroll: true });
}

function summary(atlas, name) {
  const own = atlas.functions[name];
  return own ? `${percent(own.success)}${own.class ? `, ${own.class}` : ""}${own.unreliable ? " ‡" : ""}` : "not run";
}

function showList(view) {
  const words = find("#search").value.toLowerCase().replaceAll("_", " ").split(/\s+/);
  const rows = Object.entries(view.formulas).flatMap(([name, formula], place) => {
    const label = `${name} ${formula.title}${formula.easy_start ? " †" : ""}`;
    const facts = [formula.family, ...view.atlases.map((atlas) => summary(atlas, name))];
    const text = [label, ...facts].join(" ").toLowerCase().replaceAll("_", " ");
    const box = tick(`function-${place}`, label, view.functions.includes(name), () =>
      change({ function: toggled(view.functions, name) }));
    return words.every((word) => text.includes(word)) ? [[element("th", { scope: "row" }, box), ...facts]] : [];
  });
  const headings = ["Functions to compare", "Family", ...view.atlases.map((atlas) => `${atlas.optimizer}: converged, class`)];
  const scrolled = find("#list").scrollTop;
  find("#list").replaceChildren(rows.length ? table(headings, rows) : element("p", {}, "No function matches."));
  find("#list").scrollTop = scrolled;
}

// The maps

const scripts = new Map();

function load(file) {
  if (!scripts.has(file)) {
    scripts.set(file, new Promise((onload, reject) => {
      const onerror = () => reject(new Error(`The file ${file} is missing.`));
      document.head.append(element("script", { src: file, onload, onerror }));
    }));
  }
  return scripts.get(file);
}

// A row for each cell of one function, with its dimension, settings and scores.
function rowsOf(atlas, name, dim) {
  const columns = Object.entries(CELLS[atlas.id][name] ?? { dim: [] });
  return columns[0][1]
    .map((_, row) => Object.fromEntries(columns.map(([key, values]) => [key, values[row]])))
    .map((row) => ({ ...row, success: row.converged / row.runs }))
    .filter((row) => dim === "all" || row.dim === Number(dim));
}

// One map for each dimension and each value of any axes after the first two.
function panelsOf(view, name) {
  return view.atlases.flatMap((atlas) => {
    const further = atlas.axes.slice(2);
    const titleOf = (row) => [atlas.optimizer, `D = ${row.dim}`, ...further.map((axis) => `${axis} = ${row[axis]}`)].join(", ");
    return [...Map.groupBy(rowsOf(atlas, name, view.dim), titleOf)].map(([title, rows]) => ({ name, atlas, title, rows }));
  });
}

// All maps of a view share one scale, so that equal colours mean equal scores.
function colourScale(key, panels) {
  const values = panels.flatMap((panel) => panel.rows.map((row) => row[key])).filter((value) => value > 0);
  const most = values.reduce((a, b) => Math.max(a, b), 0);
  if (!SCORES[key].logarithmic) {
    const isShare = key !== "area";
    return { place: (value) => value, zmin: 0, zmax: isShare ? 1 : most || 1, ticks: { tickformat: isShare ? ".0%" : "" } };
  }
  const zmax = Math.ceil(Math.log10(most || 10));
  const zmin = Math.max(zmax - 20, Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b), 10 ** (zmax - 1)))));
  const ticks = { tickprefix: "1e", tickformat: "d", tick0: 0, dtick: Math.ceil((zmax - zmin) / 6) };
  return { place: (value) => (value === null ? null : Math.max(zmin, Math.log10(value))), zmin, zmax, ticks, reversescale: true };
}

const printed = (key, value) => (value === null ? (key === "ert" ? "∞" : "n/a") : SCORES[key].print(value));
// Plotly reads tags in its labels.
const literal = (text) => element("span", {}, String(text)).innerHTML;

function numbers(atlas, row) {
  return {
    ...Object.fromEntries(atlas.axes.map((axis) => [axis, String(row[axis])])),
    Converged: `${row.converged} of ${row.runs}`,
    "95% interval": `${percent(row.wilson_low)} to ${percent(row.wilson_high)}`,
    ...Object.fromEntries(atlas.scores.filter((key) => key !== "success").map((key) => [SCORES[key].label, printed(key, row[key])])),
  };
}

function draw(place, { name, atlas, title, rows }, key, scale) {
  const [across, up] = atlas.axes;
  const axis = (setting) => ({
    type: "category", title: { text: literal(setting ?? ""), standoff: 4 }, fixedrange: true, showgrid: false, automargin: true, nticks: 7,
  });
  const heatmap = {
    type: "heatmap",
    x: rows.map((row) => literal(row[across] ?? "all runs")),
    y: rows.map((row) => literal(row[up] ?? " ")),
    z: rows.map((row) => scale.place(row[key])),
    text: rows.map((row) => Object.entries(numbers(atlas, row)).map((pair) => literal(pair.join(": "))).join("<br>")),
    hoverinfo: "text", colorscale: "Viridis", zmin: scale.zmin, zmax: scale.zmax, reversescale: scale.reversescale,
    colorbar: { thickness: 10, outlinewidth: 0, xpad: 4, ypad: 0, ...scale.ticks },
  };
  const layout = {
    xaxis: axis(across), yaxis: axis(up), margin: { l: 45, r: 55, t: 8, b: 40, autoexpand: false },
    plot_bgcolor: "#d9d9d9", font: { size: 11 }, hoverlabel: { align: "left", font: { size: 11 } },
  };
  Plotly.newPlot(place, [heatmap], layout, { responsive: true, displayModeBar: false });
  const heading = { text: literal(`${name}: ${title}`), subtitle: { text: SCORES[key].label } };
  const picture = { data: [heatmap], layout: { ...layout, title: heading, margin: { t: 80 }, font: { size: 14 } } };
  return (format) => Plotly.downloadImage(picture, { format, width: 640, height: 520, filename: `${name} ${title} ${key}` });
}

function figureOf(panel, key, scale, drawings) {
  const place = element("div", { className: "plot", role: "img", ariaLabel: `${SCORES[key].label} on ${panel.name}: ${panel.title}` });
  let download;
  drawings.push(() => (download = draw(place, panel, key, scale)));
  const details = element("details", {}, element("summary", {}, "Numbers and downloads"));
  details.addEventListener("toggle", () => {
    const cells = panel.rows.map((row) => numbers(panel.atlas, row));
    const button = (label, onclick) => element("button", { type: "button", onclick }, label);
    details.append(
      element("p", { className: "screen" }, button("CSV", () => saveCsv([panel])), " ", button("PNG", () => download("png")), " ", button("SVG", () => download("svg"))),
      element("div", { className: "table", tabIndex: 0 }, table(Object.keys(cells[0]), cells.map(Object.values))));
  }, { once: true });
  return element("figure", {}, element("figcaption", {}, panel.title), place, details);
}

function sectionOf(view, name, figures) {
  const formula = view.formulas[name];
  const hard = view.atlases.filter((atlas) => atlas.functions[name]?.unreliable).map((atlas) => atlas.optimizer);
  const notes = [formula.meaning];
  if (formula.easy_start) notes.push(`† ${CONTENTS.marks.easy_start}`);
  if (hard.length) notes.push(`‡ ${CONTENTS.marks.unreliable} That holds for ${hard.join(", ")}.`);
  const surface = element("figure", {},
    element("img", { src: formula.surface ?? "data:,", alt: `The surface of ${name}`, width: 128, height: 128 }),
    element("figcaption", {}, "In 2-D; dark is low"));
  const onclick = () => change({ function: toggled(view.functions, name) });
  const remove = element("button", { type: "button", className: "screen", ariaLabel: `Remove ${name}`, onclick }, "Remove");
  return element("section", {},
    element("h2", {}, `${name} ${formula.title}`, remove),
    ...notes.map((note) => element("p", { className: "note" }, note)),
    element("details", {}, element("summary", {}, "Definition"),
      element("div", { className: "definition" }, element("pre", {}, formula.code || "Its code is not available."), formula.surface ? surface : ""),
      element("p", { className: "note" }, formula.source && `Source: ${formula.source}.`)),
    figures.length ? element("div", { className: "maps" }, ...figures) : element("p", {}, "It was not run in this view."));
}

function saveCsv(panels) {
  const rows = panels.flatMap(({ name, atlas, rows }) => rows.map((row) => ({ method: atlas.method, function: name, ...row })));
  const columns = unique(["method", "function", "dim", ...panels.flatMap(({ atlas }) => atlas.axes), ...rows.flatMap(Object.keys)]);
  // A spreadsheet would run text that starts like a formula.
  const field = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))].map((line) => `${line.map(field).join(",")}\n`);
  element("a", { href: URL.createObjectURL(new Blob(lines, { type: "text/csv" })), download: "atlas.csv" }).click();
}

let shown = [];

async function show() {
  const [view, address] = [readView(), location.hash];
  find("#view").ariaBusy = "true";
  showControls(view);
  await Promise.all(["atlas/plotly.min.js", ...view.atlases.map((atlas) => atlas.file)].map(load));
  if (address !== location.hash) return;
  const panels = view.functions.flatMap((name) => panelsOf(view, name));
  const [scale, drawings] = [colourScale(view.score, panels), []];
  const marks = `† ${CONTENTS.marks.easy_start} ‡ ${CONTENTS.marks.unreliable}`;
  find("#terms").replaceChildren(
    element("p", {}, `Colour shows ${SCORES[view.score].meaning}. Yellow is best.`),
    element("details", {}, element("summary", {}, "What was run, and what the settings, classes and marks mean"),
      ...[...view.atlases.map((atlas) => atlas.terms), CONTENTS.marks.classes, marks].map((text) => element("p", {}, text))));
  document.querySelectorAll(".plot").forEach((place) => Plotly.purge(place));
  const figuresOf = (name) => panels.filter((panel) => panel.name === name).map((panel) => figureOf(panel, view.score, scale, drawings));
  find("#view").replaceChildren(...view.functions.map((name) => sectionOf(view, name, figuresOf(name))));
  if (!panels.length) find("#view").append(element("p", {}, "Tick a function to see its maps."));
  find("#download").disabled = !panels.length;
  shown = panels;
  for (const drawing of drawings) {
    drawing();
    await new Promise((resume) => setTimeout(resume)); // so that the page answers while it draws
    if (shown !== panels) return;
  }
  find("#view").ariaBusy = "false";
}

function report(error) {
  Object.assign(find("#problem"), { textContent: error.message, hidden: false });
}

if (CONTENTS.atlases.length) {
  find("#controls").hidden = false;
  find("[name=suite]").onchange = ({ target }) => change({ suite: [target.value], function: CONTENTS.suites[target.value].examples });
  for (const name of ["dim", "score"]) find(`[name=${name}]`).onchange = ({ target }) => change({ [name]: [target.value] });
  find("#search").oninput = () => showList(readView());
  find("#clear").onclick = () => change({ function: [] });
  find("#download").onclick = () => saveCsv(shown);
  addEventListener("hashchange", () => show().catch(report));
  show().catch(report);
} else {
  report(new Error("There are no maps here yet. Run one of the targets taxonomy, optimizers or custom."));
}
