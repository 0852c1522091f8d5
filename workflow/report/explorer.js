// The explorer: a map and two biaxial plots for each stage of correction, with one selection.
const [chooser, stageChooser, hider, tool, legend, tip] = ["colour-by", "values", "hide-imputed", "tool", "legend", "tip"].map(byId);
const DENSITY = { title: "Density", scale: "sequential", low: "few cells", high: "many cells" };
const variables = [...columns, DENSITY, ...markers];
const USUAL_PAIRS = [["CD4", "CD8"], ["CD14", "CD16"], ["CD3", "CD19"], ["CD3", "CD56"], ["CD11c", "HLA-DR"]];
const HOVER_REACH = 0.015;
// The first plots are of usual gates, unless the cells are negative for a marker of theirs.
const spanOf = (marker) => marker.range[1] - marker.range[0];
const widest = markers.toSorted((a, b) => a.imputed - b.imputed || spanOf(b) - spanOf(a));
const isTelling = (marker) => marker && !marker.imputed && spanOf(marker) > spanOf(widest[0]) / 3;
const pairs = USUAL_PAIRS.map((pair) => pair.map(markerNamed)).filter((pair) => pair.every(isTelling));
pairs.push(...[0, 2].map((at) => [widest[at % markers.length], widest[(at + 1) % markers.length]]));
pairs.length = 2;
let selected = null;

const chosen = () => variables[chooser.value];
function shownCodes(variable, stage) {
  if (!variable.measured) return codesOf(variable);
  return stage === "before" ? measuredOf(variable) : hider.checked ? withoutImputed(variable) : codesOf(variable);
}

function valueText(variable, code) {
  if (code === 0) return "none";
  if (variable.categories) return variable.categories[code - 1];
  return (code === 1 ? "≤ " : code === 255 ? "≥ " : "") + rounded(valueOf(variable, code));
}

function hover(plot, [x, y] = [], event) {
  const distance = ([, across, down]) => Math.hypot(across - x, down - y);
  const near = plot?.places().filter((place) => distance(place) <= HOVER_REACH) ?? [];
  tip.hidden = !near.length;
  if (tip.hidden) return;
  const [cell] = near.reduce((best, other) => (distance(other) < distance(best) ? other : best));
  const told = new Set([chosen(), ...["sample", "cell_type", "cluster"].map(columnNamed)].filter((one) => one?.codes));
  tip.textContent = [...told].map((variable) => {
    const code = shownCodes(variable, plot.stage)[cell];
    const mark = variable.measured && code && !measuredOf(variable)[cell] ? " (imputed)" : "";
    return `${variable.title}: ${valueText(variable, code)}${mark}`;
  }).join("\n");
  Object.assign(tip.style, { left: `${Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)}px`, top: `${event.clientY + 14}px` });
}

// `category` is the legend's entry that the cells are those of, if any.
function select(cells, category) {
  selected = cells && Object.assign(new Set(cells), { category });
  showExplorer();
}

function markerChooser(pair, axis) {
  const options = markers.map((marker, at) => new Option(marker.name, at));
  const element = make("select", { ariaLabel: `Marker on the ${"xy"[axis]} axis`, autocomplete: "off" }, ...options);
  element.onchange = () => { pair[axis] = markers[element.value]; showExplorer(); };
  return element;
}

const stages = ["before", "after"].map((stage) => {
  const map = new Scatter(`Map of the cells ${stage} correction. Arrow keys move it; plus and minus zoom.`, maps[stage]);
  const plots = [map, ...pairs.map((pair) => new Scatter("", { pair }))];
  const choosers = pairs.map((pair) => [0, 1].map((axis) => markerChooser(pair, axis)));
  for (const plot of plots) listen(Object.assign(plot, { stage }), { isSelecting: () => tool.value === "select", select, hover });
  const title = stage === "after" ? "After correction: UMAP of the latent" : "Before correction: UMAP of the markers";
  const box = make("div", { className: "stage", id: stage }, make("div", { className: "map" }, make("h3", {}, title), map.canvas),
    ...choosers.map(([x, y], at) => make("div", { className: "biaxial" }, make("div", { className: "axes" }, y, " against ", x), plots[at + 1].canvas)));
  if (!map.layout.cells.length) {
    map.canvas.replaceWith(make("p", { className: "small" }, "There is one batch and one panel, so no map of the uncorrected values was made."));
  }
  byId("stages").append(box);
  return { stage, box, plots, choosers };
});

function paint(plot, cells) {
  const variable = chosen();
  const placed = cells.filter((cell) => !Number.isNaN(plot.layout.x[cell] + plot.layout.y[cell]));
  const codes = variable === DENSITY ? null : shownCodes(variable, plot.stage);
  const isVivid = (cell) => codes?.[cell] !== 0 && (!selected || selected.has(cell));
  const [vivid, palette] = [placed.filter(isVivid), variable.colours ?? scales[variable.scale]];
  // The strongest scores go on top, since they are often those of a few cells.
  if (variable.scale === "diverging") vivid.sort((a, b) => Math.abs(codes[a] - 128) - Math.abs(codes[b] - 128));
  // On white, the middle of a diverging scale would vanish.
  plot.background = variable.scale === "diverging" ? "#E6E6E6" : "#FFFFFF";
  plot.layers = [
    [placed.filter((cell) => !isVivid(cell)), () => FAINT],
    [vivid, codes ? (cell) => palette[codes[cell] - 1] : densityColours(plot.layout, vivid)],
  ];
  plot.canvas.classList.toggle("selecting", tool.value === "select");
  plot.draw();
}

function showLegend(variable) {
  const focused = [...legend.querySelectorAll("button")].indexOf(document.activeElement);
  legend.replaceChildren(make("h3", {}, variable.measured ? `${variable.title}, transformed value` : variable.title));
  if (variable.categories) {
    legend.append(...variable.categories.map((name, index) => {
      const isSingled = selected?.category?.[0] === variable && selected.category[1] === name;
      const button = make("button", { type: "button", ariaPressed: isSingled }, swatch(variable.colours[index]), name);
      button.onclick = () => select(isSingled ? null : everyCell.filter((cell) => codesOf(variable)[cell] === index + 1), [variable, name]);
      const card = variable.name === "cluster_name" ? cardByName.get(name) : cardOf(variable.name, name);
      return make("div", {}, button, card ? Object.assign(cardLink(card, "card"), { className: "more screen", ariaLabel: `Card of ${name}` }) : "");
    }));
    legend.querySelectorAll("button")[focused]?.focus();
  } else {
    const [low, high] = ["low", "high"].map((end, at) =>
      make("div", {}, [variable.range && rounded(variable.range[at]), variable[end] || end].filter(Boolean).join(": ")));
    const stops = data.explorer.scales[variable.scale];
    legend.append(high, make("div", { className: "bar", style: `background: linear-gradient(to top, ${stops})` }), low);
  }
  const hasGaps = variable.codes && stages.some(({ stage, box }) => !box.hidden && shownCodes(variable, stage).includes(0));
  if (hasGaps) legend.append(make("p", {}, swatch(FAINT), variable.measured ? "not measured" : "no value"));
}

function showImputed() {
  const imputed = [...new Set([chosen(), ...pairs.flat()])].filter((variable) => variable.imputed);
  byId("imputed").hidden = !imputed.length || hider.checked || stageChooser.value === "before";
  byId("imputed").textContent = imputed.map((marker) => {
    const share = measuredOf(marker).filter((code) => code === 0).length / everyCell.length;
    const reliability = marker.reliability === null ? "unknown" : `r = ${marker.reliability.toFixed(2)}`;
    return `${marker.name} is imputed in ${Math.round(100 * share)}% of these cells. Reliability on held-out cells: ${reliability}.`;
  }).join(" ");
}

function showSelection(cells) {
  const [own, column] = [cells.filter((cell) => selected?.has(cell)), columnNamed(mainLevel)];
  const types = [...Map.groupBy(own, (cell) => codesOf(column)[cell])].sort((a, b) => b[1].length - a[1].length);
  const shares = types.slice(0, 3).map(([code, { length }]) => `${valueText(column, code)} ${Math.round((100 * length) / own.length)}%`);
  const text = selected ? `${own.length.toLocaleString("en")} of ${counted(cells.length, "cell")} selected. ${shares.join("; ")}` : "No cells are selected.";
  byId("selection").firstChild.replaceChildren(...linked(text));
  byId("clear").hidden = !selected;
}

// Everything is drawn from the controls, so that the two cannot disagree.
function showExplorer() {
  const isLimited = stageChooser.value !== "after" && maps.before.cells.length > 0;
  const cells = isLimited ? maps.before.cells : everyCell;
  byId("stages").className = stageChooser.value;
  for (const { stage, box, plots, choosers } of stages) {
    box.hidden = ![stage, "both"].includes(stageChooser.value);
    if (box.hidden) continue;
    pairs.forEach((pair, at) => {
      choosers[at].forEach((element, axis) => (element.value = markers.indexOf(pair[axis])));
      plots[at + 1].layout = biaxialLayout(pair, (marker) => shownCodes(marker, stage));
      plots[at + 1].canvas.ariaLabel = `${pair[1].name} against ${pair[0].name}, ${stage} correction`;
    });
    for (const plot of plots) paint(plot, cells);
  }
  byId("drawn").textContent = `${counted(cells.length, "cell")}. ` +
    (isLimited ? "The same cells are shown before and after correction." : "Samples are balanced, and rare cells are favoured.");
  showLegend(chosen());
  showImputed();
  showSelection(cells);
}

for (const [label, members] of [["Populations, covariates and scores", [...columns, DENSITY]], ["Markers", markers]]) {
  const options = members.map((one) => new Option(one.title + (one.imputed ? " (partly imputed)" : ""), variables.indexOf(one)));
  chooser.append(make("optgroup", { label }, ...options));
}
chooser.value = variables.indexOf(columnNamed(mainLevel));
byId("hiding").hidden = !markers.some((marker) => marker.imputed);
chooser.onchange = stageChooser.onchange = hider.onchange = tool.onchange = showExplorer;
const onMaps = (act) => () => stages.forEach(({ plots: [map] }) => act(map));
byId("zoom-in").onclick = onMaps((map) => map.zoom(1.5));
byId("zoom-out").onclick = onMaps((map) => map.zoom(1 / 1.5));
byId("reset").onclick = onMaps((map) => Object.assign(map, { view: { ...WHOLE } }).draw());
byId("clear").onclick = () => select(null);
