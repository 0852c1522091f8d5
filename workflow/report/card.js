// A population's card.
const [FEWEST_MEASURED, MARKERS_AT_FIRST, STATES_SHOWN] = [10, 16, 5];
const numbersOf = (card) => card.clusters.map((one) => one.cluster);
const part = (title, ...content) => make("div", { className: "part" }, make("h3", {}, title), ...content);
const note = (...text) => make("p", { className: "small" }, ...text);

function weighted(card, measure) {
  const known = card.clusters.filter((one) => one[measure] !== null);
  return sum(known.map((one) => one[measure] * one.percent)) / sum(known.map((one) => one.percent));
}
const isUnassigned = (card) => card.clusters[0].cell_type === "unassigned";
const confidenceOf = (card) => (isUnassigned(card) ? NaN : weighted(card, "confidence"));
const stabilityOf = (card) => (card.levels.includes("cluster") ? (card.clusters[0].stability ?? NaN) : NaN);

function others(cells, among = everyCell) {
  const own = new Set(cells);
  return among.filter((cell) => !own.has(cell));
}

// Each marker's codes in two sets of cells, those that set them furthest apart first.
function contrasts(inside, outside) {
  return markers.map((marker) => {
    const isImputed = inside.filter((cell) => measuredOf(marker)[cell]).length < Math.min(FEWEST_MEASURED, inside.length);
    const codes = isImputed ? codesOf(marker) : withoutImputed(marker);
    const [own, rest] = [inside, outside].map((cells) => cells.map((cell) => codes[cell]).filter(Boolean));
    return { marker, isImputed, own, rest, gap: valueOf(marker, mean(own)) - valueOf(marker, mean(rest)) || 0 };
  }).sort((a, b) => Math.abs(b.gap) - Math.abs(a.gap));
}

function histogram({ marker, isImputed, own, rest, gap }) {
  const curve = (codes, look) => {
    const counts = new Array(34).fill(0);
    for (const code of codes) [1, 2, 1].forEach((weight, at) => (counts[(code >> 3) + at] += weight));
    const most = Math.max(...counts, 1);
    return drawn("path", { d: `M0 34${counts.map((count, at) => `L${(at * 100) / 33} ${34 - (32 * count) / most}`).join("")}V34`, ...look });
  };
  const label = `${marker.name} is ${gap > 0 ? "higher" : "lower"} than in the other cells by ${rounded(Math.abs(gap), 2)}`;
  return make("div", { title: label },
    make("b", {}, marker.name), ` ${gap < 0 ? "−" : "+"}${Math.abs(gap).toFixed(1)}${isImputed ? " (imputed)" : ""}`,
    drawn("svg", { viewBox: "0 0 100 35", role: "img", "aria-label": label },
      curve(rest, { fill: FAINT }), curve(own, { fill: ACCENT, "fill-opacity": 0.35, stroke: ACCENT })));
}

function markersPart(inside) {
  const all = contrasts(inside, others(inside)).map(histogram);
  const grid = (some) => make("div", { className: "histograms" }, ...some);
  const rest = all.slice(MARKERS_AT_FIRST);
  return part("Its markers against the rest", grid(all.slice(0, MARKERS_AT_FIRST)),
    rest.length ? make("details", {}, make("summary", {}, counted(rest.length, "more marker")), grid(rest)) : "",
    note("Blue is this population, and grey all other cells. The number is the difference in mean corrected value."));
}

function gatePlot(pair, [outside, gated, inside], thresholds, ...caption) {
  const layers = [[outside, () => FAINT], [gated, () => "#9CCBEA"], [inside, () => ACCENT]];
  const plot = new Scatter(`${pair[1].name} against ${pair[0].name}`, biaxialLayout(pair, codesOf), layers, thresholds);
  const imputed = pair.filter((marker) => marker.imputed).map((marker) => ` ${marker.name} is partly imputed.`);
  return make("div", {}, plot.canvas, note(...caption, ...imputed));
}

function gatesPart(card, inside) {
  const own = numbersOf(card);
  const gates = data.gates.filter((gate) => own.every((cluster) => gate.clusters.includes(cluster)) && gate.markers.length === 2);
  const plots = gates.map((gate) => {
    const parent = data.gates.find((other) => other.name === gate.parent);
    const gated = cellsOf(gate.clusters);
    const layers = [others(gated, parent && cellsOf(parent.clusters)), others(inside, gated), inside];
    return gatePlot(gate.markers.map(markerNamed), layers, gate.thresholds,
      make("b", {}, ...linked(gate.name)), " in ", ...linked(gate.parent), `: ${gate.definition.replace(/ ([<>]) /g, "\u00a0$1\u00a0")}.`);
  });
  if (gates.at(-1)?.clusters.length !== own.length && markers.length > 1) {
    const outside = others(inside, card.parent && cellsOf(numbersOf(card.parent)));
    const pair = contrasts(inside, outside).slice(0, 2).map(({ marker }) => marker);
    plots.push(gatePlot(pair, [outside, [], inside], [], "No gate of its own. These markers tell it best from the rest of ", card.parent ? cardLink(card.parent) : "the cells", "."));
  }
  return part("What defines it", make("div", { className: "gates" }, ...plots), note("Dark blue is this population, light blue the rest of the gate, and grey the rest of its parent. A cell takes the type that it fits best, so some lie just past a dashed threshold."));
}

function sharesPart(card) {
  const choice = (label, names) => make("label", { hidden: names.length < 2 }, `${label} `, make("select", { autocomplete: "off" }, ...names.map((name, at) => new Option(name, at))));
  const wholes = ["all events", ...(card.parent ? [card.parent.name] : [])];
  const [by, of, box] = [choice("By", data.groupings.map(({ name }) => name)), choice("Of", wholes), make("div", { className: "plot" })];
  function update() {
    const grouping = data.groupings[by.lastChild.value] ?? { groups: ["all samples"], colours: [ACCENT], group: data.samples.map(() => 0) };
    const shares = sharesOf(card.clusters, of.lastChild.value > 0 ? eventsOf(card.parent.clusters) : sampleEvents);
    const kept = [...shares.keys()].filter((at) => Number.isFinite(shares[at]) && grouping.group[at] >= 0);
    const [y, group, names] = [shares, grouping.group, data.samples].map((values) => kept.map((at) => values[at]));
    const plot = { ...grouping, y, group, names, x: [], pair: [], y_title: `% of ${wholes[of.lastChild.value]}` };
    const svg = donorPlot(plot, `Share of ${card.name} in each sample`, Math.max(330, 60 + 60 * grouping.groups.length), 240);
    box.replaceChildren(...(kept.length ? [svg, svgLink(svg, card.name)] : []));
  }
  by.onchange = of.onchange = update;
  update();
  return part("Its share in every sample", make("div", { className: "controls" }, by, of), box, note("A point is a sample, and a bar a mean. Point at one for its name."));
}

const testTables = data.tables.filter((table) => table.fdr !== null && ["abundance", "state"].includes(table.name));
const testsOf = (card, table) => table.rows.filter((row) => cardOfRow(table, row) === card);

function testsPart(card) {
  const tables = testTables.flatMap((table) => {
    const rows = testsOf(card, table).filter((row, at) => table.name !== "state" || at < STATES_SHOWN || passes(table, cellOf(table, row, "fdr")));
    const title = make("h4", {}, `${table.section}, ${table.name === "state" ? "markers with the smallest p" : "abundance"}`);
    const absent = table.rows.length < table.total ? "None is among the smallest p that the page holds." : "Too few cells or donors for a test.";
    return [title, rows.length ? showTable(make("div", { className: "table brief" }), { ...table, rows, total: rows.length, plain: null }) : note(absent)];
  });
  return part("Its tests", ...(tables.length ? tables : [note("No comparison was tested.")]));
}

function showCard(card) {
  const [inside, [first]] = [cellsOf(numbersOf(card)), card.clusters];
  const fact = (name, value) => (value ? make("div", {}, make("dt", {}, name), make("dd", {}, value)) : "");
  const levels = card.levels.map((level) => (level === "cluster" ? `cluster ${first.cluster}` : LEVELS[level])).join(" and ");
  const children = cards.filter((other) => other.parent === card).map((child) => {
    const stability = rounded(stabilityOf(child), 2);
    return make("li", {}, cardLink(child), ` ${rounded(typicalShare(child.clusters), 2)}%${stability && `, stability ${stability}`}`);
  });
  const map = new Scatter(`Where ${card.name} lie on the map`, maps.after, [[others(inside), () => FAINT], [inside, () => ACCENT]]);
  const explore = make("a", { href: "#explorer", className: "screen", onclick: () => select(inside) }, "Select them in the explorer");
  const hits = data.hits.flat().filter((hit) => cardOf(hit.level, hit.population) === card);
  const cautions = [...document.querySelectorAll("#verdict .prose")].filter((one) => one.querySelector(`a[href="#population-${card.number}"]`));
  byId("card").replaceChildren(
    make("h2", {}, swatchOf(card), card.name),
    make("p", { className: "small" }, levels[0].toUpperCase() + levels.slice(1), ...(card.parent ? [", part of ", cardLink(card.parent)] : []), "."),
    make("dl", {},
      fact("Mean share", `${rounded(typicalShare(card.clusters), 2)}%`), fact("Events", rounded(sum(eventsOf(card.clusters)))),
      fact("Confidence, 0 to 1", rounded(confidenceOf(card), 2)), fact("Stability, 0 to 1", rounded(stabilityOf(card), 2)),
      fact("Cell Ontology", card.levels.some((level) => level !== "lineage") && first.ontology)),
    ...cautions.map((one) => make("p", { className: "cautions" }, one.textContent)),
    ...hits.map((hit) => make("p", { className: "found" }, hit.text)),
    make("div", { className: "parts" }, part("Where it lies", map.canvas, note(explore)), sharesPart(card), markersPart(inside)),
    gatesPart(card, inside), testsPart(card),
    children.length ? part("What it is made of", make("ul", {}, ...children)) : "");
}
