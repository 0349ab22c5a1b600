// The interactive atlas. contents.js defines CONTENTS, and each atlas's own file adds to CELLS.
// Both are scripts rather than JSON, since a page opened from a file may not fetch.
"use strict";

const CELLS = {};
const formatPercent = (value) => `${Number((100 * value).toFixed(1))}%`;
const SCORES = {
  success: { label: "Runs that converged", format: formatPercent, meaning: "the share of runs that converged" },
  ert: {
    label: "Expected running time",
    format: (value) => Math.round(value).toLocaleString("en"),
    meaning: "the evaluations for each success, if failed runs are restarted. Grey cells had no success",
    logarithmic: true,
  },
  mean_best: {
    label: "Mean final error",
    format: (value) => String(Number(value.toPrecision(3)).toExponential()),
    meaning: "the mean error at the end of a run. By default a run ends once it has converged",
    logarithmic: true,
  },
  targets: { label: "Targets reached", format: formatPercent, meaning: "the share of COCO's 51 targets, from 100 down to 1e-8, that runs reached" },
  area: {
    label: "Area under the runtime distribution",
    format: (value) => value.toFixed(3),
    meaning: "the share of COCO's 51 targets reached, averaged over log evaluations. It rewards speed too",
  },
};

const findElement = (selector) => document.querySelector(selector);
const removeDuplicates = (values) => [...new Set(values)];

function createElement(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function createTable(headings, rows) {
  const head = createElement("tr", {}, ...headings.map((text) => createElement("th", { scope: "col" }, text)));
  const createCell = (content) => (content instanceof HTMLTableCellElement ? content : createElement("td", {}, content));
  const body = rows.map((row) => createElement("tr", {}, ...row.map(createCell)));
  return createElement("table", {}, createElement("thead", {}, head), createElement("tbody", {}, ...body));
}

// The view is stored in the URL's fragment. A missing or invalid parameter gets its default.

function readView() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const readChoice = (key, choices) => (choices.includes(parameters.get(key)) ? parameters.get(key) : choices[0]);
  const suite = readChoice("suite", Object.keys(CONTENTS.suites));
  const availableAtlases = CONTENTS.atlases.filter((atlas) => atlas.suite === suite);
  const requestedAtlases = availableAtlases.filter((atlas) => parameters.getAll("method").includes(atlas.method));
  const atlases = requestedAtlases.length ? requestedAtlases : availableAtlases.slice(0, 1);
  const { functions: descriptions, examples } = CONTENTS.suites[suite];
  const functions = removeDuplicates(parameters.getAll("function")).filter((name) => Object.hasOwn(descriptions, name));
  const scores = Object.keys(SCORES).filter((key) => atlases.every((atlas) => atlas.scores.includes(key)));
  const dims = removeDuplicates(atlases.flatMap((atlas) => atlas.dims)).sort((a, b) => a - b);
  const dimChoices = ["all", ...dims.map(String)];
  return {
    suite, availableAtlases, atlases, descriptions, scores, dimChoices,
    functions: functions.length || parameters.get("function") === "" ? functions : examples,
    score: readChoice("score", scores),
    dim: readChoice("dim", dimChoices),
  };
}

function updateView(changes) {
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

function createCheckbox(id, label, checked, onchange) {
  return createElement("label", {}, createElement("input", { type: "checkbox", id, checked, onchange }), ` ${label}`);
}

const toggleValue = (values, value) =>
  values.includes(value) ? values.filter((other) => other !== value) : [...values, value];

function renderControls(view) {
  const focusedId = document.activeElement.id;
  const fillSelect = (name, values, label) =>
    findElement(`[name=${name}]`).replaceChildren(
      ...values.map((value) => new Option(label(value), value, false, value === view[name])));
  fillSelect("suite", Object.keys(CONTENTS.suites), (suite) => CONTENTS.suites[suite].title);
  fillSelect("dim", view.dimChoices, String);
  fillSelect("score", view.scores, (key) => SCORES[key].label);
  const methods = view.atlases.map((atlas) => atlas.method);
  findElement("#methods span").replaceChildren(...view.availableAtlases.map(({ id, method, optimizer }) =>
    createCheckbox(`method-${id}`, optimizer, methods.includes(method), (event) => {
      event.target.checked ||= methods.length === 1;
      updateView({ method: toggleValue(methods, method) });
    })));
  renderFunctionList(view);
  document.getElementById(focusedId)?.focus({ preventScroll: true });
}

function summarizeFunction(atlas, name) {
  const entry = atlas.functions[name];
  return entry ? `${formatPercent(entry.success)}${entry.class ? `, ${entry.class}` : ""}${entry.unreliable ? " ‡" : ""}` : "not run";
}

function renderFunctionList(view) {
  const searchTerms = findElement("#search").value.toLowerCase().replaceAll("_", " ").split(/\s+/);
  const rows = Object.entries(view.descriptions).flatMap(([name, description], index) => {
    const label = `${name} ${description.title}${description.easy_start ? " †" : ""}`;
    const columns = [description.family, ...view.atlases.map((atlas) => summarizeFunction(atlas, name))];
    const text = [label, ...columns].join(" ").toLowerCase().replaceAll("_", " ");
    const checkbox = createCheckbox(`function-${index}`, label, view.functions.includes(name), () =>
      updateView({ function: toggleValue(view.functions, name) }));
    return searchTerms.every((term) => text.includes(term)) ? [[createElement("th", { scope: "row" }, checkbox), ...columns]] : [];
  });
  const headings = ["Functions to compare", "Family", ...view.atlases.map((atlas) => `${atlas.optimizer}: converged, class`)];
  const scrollTop = findElement("#list").scrollTop;
  findElement("#list").replaceChildren(rows.length ? createTable(headings, rows) : createElement("p", {}, "No function matches."));
  findElement("#list").scrollTop = scrollTop;
}

// The maps

const scripts = new Map();

function loadScript(file) {
  if (!scripts.has(file)) {
    scripts.set(file, new Promise((onload, reject) => {
      const onerror = () => reject(new Error(`The file ${file} is missing.`));
      document.head.append(createElement("script", { src: file, onload, onerror }));
    }));
  }
  return scripts.get(file);
}

// Return a row for each cell of one function, with its dimension, settings and scores.
function listRows(atlas, name, dim) {
  const columns = Object.entries(CELLS[atlas.id][name] ?? { dim: [] });
  return columns[0][1]
    .map((_, row) => Object.fromEntries(columns.map(([key, values]) => [key, values[row]])))
    .map((row) => ({ ...row, success: row.converged / row.runs }))
    .filter((row) => dim === "all" || row.dim === Number(dim));
}

// Return one map for each dimension and each value of any axes after the first two.
function listPanels(view, name) {
  return view.atlases.flatMap((atlas) => {
    const extraAxes = atlas.axes.slice(2);
    const formatTitle = (row) => [atlas.optimizer, `D = ${row.dim}`, ...extraAxes.map((axis) => `${axis} = ${row[axis]}`)].join(", ");
    return [...Map.groupBy(listRows(atlas, name, view.dim), formatTitle)].map(([title, rows]) => ({ name, atlas, title, rows }));
  });
}

// All maps of a view share one scale, so that equal colours mean equal scores.
function createColorScale(key, panels) {
  const values = panels.flatMap((panel) => panel.rows.map((row) => row[key])).filter((value) => value > 0);
  const maximum = values.reduce((a, b) => Math.max(a, b), 0);
  if (!SCORES[key].logarithmic) {
    const isFraction = key !== "area";
    return { transform: (value) => value, zmin: 0, zmax: isFraction ? 1 : maximum || 1, ticks: { tickformat: isFraction ? ".0%" : "" } };
  }
  const zmax = Math.ceil(Math.log10(maximum || 10));
  const zmin = Math.max(zmax - 20, Math.floor(Math.log10(values.reduce((a, b) => Math.min(a, b), 10 ** (zmax - 1)))));
  const ticks = { tickprefix: "1e", tickformat: "d", tick0: 0, dtick: Math.ceil((zmax - zmin) / 6) };
  return { transform: (value) => (value === null ? null : Math.max(zmin, Math.log10(value))), zmin, zmax, ticks, reversescale: true };
}

const formatScore = (key, value) => (value === null ? (key === "ert" ? "∞" : "n/a") : SCORES[key].format(value));
// Plotly parses tags in its labels.
const escapeHtml = (text) => createElement("span", {}, String(text)).innerHTML;

function formatCell(atlas, row) {
  return {
    ...Object.fromEntries(atlas.axes.map((axis) => [axis, String(row[axis])])),
    Converged: `${row.converged} of ${row.runs}`,
    "95% interval": `${formatPercent(row.wilson_low)} to ${formatPercent(row.wilson_high)}`,
    ...Object.fromEntries(atlas.scores.filter((key) => key !== "success").map((key) => [SCORES[key].label, formatScore(key, row[key])])),
  };
}

function drawPanel(container, { name, atlas, title, rows }, key, scale) {
  const [xSetting, ySetting] = atlas.axes;
  const createAxis = (setting) => ({
    type: "category", title: { text: escapeHtml(setting ?? ""), standoff: 4 }, fixedrange: true, showgrid: false, automargin: true, nticks: 7,
  });
  const heatmap = {
    type: "heatmap",
    x: rows.map((row) => escapeHtml(row[xSetting] ?? "all runs")),
    y: rows.map((row) => escapeHtml(row[ySetting] ?? " ")),
    z: rows.map((row) => scale.transform(row[key])),
    text: rows.map((row) => Object.entries(formatCell(atlas, row)).map((pair) => escapeHtml(pair.join(": "))).join("<br>")),
    hoverinfo: "text", colorscale: "Viridis", zmin: scale.zmin, zmax: scale.zmax, reversescale: scale.reversescale,
    colorbar: { thickness: 10, outlinewidth: 0, xpad: 4, ypad: 0, ...scale.ticks },
  };
  const layout = {
    xaxis: createAxis(xSetting), yaxis: createAxis(ySetting), margin: { l: 45, r: 55, t: 8, b: 40, autoexpand: false },
    plot_bgcolor: "#d9d9d9", font: { size: 11 }, hoverlabel: { align: "left", font: { size: 11 } },
  };
  Plotly.newPlot(container, [heatmap], layout, { responsive: true, displayModeBar: false });
  const heading = { text: escapeHtml(`${name}: ${title}`), subtitle: { text: SCORES[key].label } };
  const exportFigure = { data: [heatmap], layout: { ...layout, title: heading, margin: { t: 80 }, font: { size: 14 } } };
  return (format) => Plotly.downloadImage(exportFigure, { format, width: 640, height: 520, filename: `${name} ${title} ${key}` });
}

function createFigure(panel, key, scale, drawCallbacks) {
  const container = createElement("div", { className: "plot", role: "img", ariaLabel: `${SCORES[key].label} on ${panel.name}: ${panel.title}` });
  let download;
  drawCallbacks.push(() => (download = drawPanel(container, panel, key, scale)));
  const details = createElement("details", {}, createElement("summary", {}, "Numbers and downloads"));
  details.addEventListener("toggle", () => {
    const cells = panel.rows.map((row) => formatCell(panel.atlas, row));
    const createButton = (label, onclick) => createElement("button", { type: "button", onclick }, label);
    details.append(
      createElement("p", { className: "screen" }, createButton("CSV", () => saveCsv([panel])), " ", createButton("PNG", () => download("png")), " ", createButton("SVG", () => download("svg"))),
      createElement("div", { className: "table", tabIndex: 0 }, createTable(Object.keys(cells[0]), cells.map(Object.values))));
  }, { once: true });
  return createElement("figure", {}, createElement("figcaption", {}, panel.title), container, details);
}

function createSection(view, name, figures) {
  const description = view.descriptions[name];
  const unreliableMethods = view.atlases.filter((atlas) => atlas.functions[name]?.unreliable).map((atlas) => atlas.optimizer);
  const notes = [description.meaning];
  if (description.easy_start) notes.push(`† ${CONTENTS.marks.easy_start}`);
  if (unreliableMethods.length) notes.push(`‡ ${CONTENTS.marks.unreliable} That holds for ${unreliableMethods.join(", ")}.`);
  const surface = createElement("figure", {},
    createElement("img", { src: description.surface ?? "data:,", alt: `The surface of ${name}`, width: 128, height: 128 }),
    createElement("figcaption", {}, "In 2-D; dark is low"));
  const onclick = () => updateView({ function: toggleValue(view.functions, name) });
  const removeButton = createElement("button", { type: "button", className: "screen", ariaLabel: `Remove ${name}`, onclick }, "Remove");
  return createElement("section", {},
    createElement("h2", {}, `${name} ${description.title}`, removeButton),
    ...notes.map((note) => createElement("p", { className: "note" }, note)),
    createElement("details", {}, createElement("summary", {}, "Definition"),
      createElement("div", { className: "definition" }, createElement("pre", {}, description.code || "Its code is not available."), description.surface ? surface : ""),
      createElement("p", { className: "note" }, description.source && `Source: ${description.source}.`)),
    figures.length ? createElement("div", { className: "maps" }, ...figures) : createElement("p", {}, "It was not run in this view."));
}

function saveCsv(panels) {
  const rows = panels.flatMap(({ name, atlas, rows }) => rows.map((row) => ({ method: atlas.method, function: name, ...row })));
  const columns = removeDuplicates(["method", "function", "dim", ...panels.flatMap(({ atlas }) => atlas.axes), ...rows.flatMap(Object.keys)]);
  // A spreadsheet would evaluate text that starts like a formula.
  const formatField = (value) => (typeof value === "string" ? `"${value.replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"` : value ?? "");
  const lines = [columns, ...rows.map((row) => columns.map((column) => row[column]))].map((line) => `${line.map(formatField).join(",")}\n`);
  createElement("a", { href: URL.createObjectURL(new Blob(lines, { type: "text/csv" })), download: "atlas.csv" }).click();
}

let visiblePanels = [];

async function renderView() {
  const [view, hash] = [readView(), location.hash];
  findElement("#view").ariaBusy = "true";
  renderControls(view);
  await Promise.all(["atlas/plotly.min.js", ...view.atlases.map((atlas) => atlas.file)].map(loadScript));
  if (hash !== location.hash) return;
  const panels = view.functions.flatMap((name) => listPanels(view, name));
  const [scale, drawCallbacks] = [createColorScale(view.score, panels), []];
  const marks = `† ${CONTENTS.marks.easy_start} ‡ ${CONTENTS.marks.unreliable}`;
  findElement("#terms").replaceChildren(
    createElement("p", {}, `Colour shows ${SCORES[view.score].meaning}. Yellow is best.`),
    createElement("details", {}, createElement("summary", {}, "What was run, and what the settings, classes and marks mean"),
      ...[...view.atlases.map((atlas) => atlas.terms), CONTENTS.marks.classes, marks].map((text) => createElement("p", {}, text))));
  document.querySelectorAll(".plot").forEach((container) => Plotly.purge(container));
  const createFigures = (name) => panels.filter((panel) => panel.name === name).map((panel) => createFigure(panel, view.score, scale, drawCallbacks));
  findElement("#view").replaceChildren(...view.functions.map((name) => createSection(view, name, createFigures(name))));
  if (!panels.length) findElement("#view").append(createElement("p", {}, "Tick a function to see its maps."));
  findElement("#download").disabled = !panels.length;
  visiblePanels = panels;
  for (const drawMap of drawCallbacks) {
    drawMap();
    await new Promise((resolve) => setTimeout(resolve)); // keeps the page responsive while it draws
    if (visiblePanels !== panels) return;
  }
  findElement("#view").ariaBusy = "false";
}

function reportError(error) {
  Object.assign(findElement("#problem"), { textContent: error.message, hidden: false });
}

if (CONTENTS.atlases.length) {
  findElement("#controls").hidden = false;
  findElement("[name=suite]").onchange = ({ target }) => updateView({ suite: [target.value], function: CONTENTS.suites[target.value].examples });
  for (const name of ["dim", "score"]) findElement(`[name=${name}]`).onchange = ({ target }) => updateView({ [name]: [target.value] });
  findElement("#search").oninput = () => renderFunctionList(readView());
  findElement("#clear").onclick = () => updateView({ function: [] });
  findElement("#download").onclick = () => saveCsv(visiblePanels);
  addEventListener("hashchange", () => renderView().catch(reportError));
  renderView().catch(reportError);
} else {
  reportError(new Error("There are no maps here yet. Run one of the targets taxonomy, optimizers or custom."));
}
