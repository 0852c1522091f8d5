// The list of populations, in which they are renamed and merged, and the table that this saves.
const newNames = new Map();
let isSaved = true;
const nameOf = (cluster) => newNames.get(cluster) ?? cluster.cell_type;
const nameInputs = new Map();

function rename(card, typed) {
  const tidied = typed.trim().replace(/\s+/g, " ");
  // As in the workflow, names that differ only in case are one name.
  const elsewhere = data.clusters.filter((one) => !card.clusters.includes(one)).map(nameOf);
  const name = elsewhere.find((known) => known.toLowerCase() === tidied.toLowerCase()) ?? tidied;
  for (const cluster of card.clusters) {
    if (name && name !== cluster.cell_type) newNames.set(cluster, name);
    else newNames.delete(cluster);
  }
  isSaved = !newNames.size;
  showNames();
}

// The explorer shows the new names as a column of their own, beside those that were tested.
const RENAMED = { name: "", title: "Cell type, with your new names", codes: true };
function showNames() {
  const types = Map.groupBy(data.clusters, nameOf);
  for (const [card, input] of nameInputs) {
    const names = new Set(card.clusters.map((cluster) => newNames.get(cluster)));
    input.value = names.size === 1 ? ([...names][0] ?? "") : "";
  }
  byId("type-names").replaceChildren(...[...types.keys()].map((name) => new Option(name)));
  byId("save-names").disabled = byId("undo-names").disabled = !newNames.size;
  const changed = [...new Set(newNames.values())].map((name) =>
    `${name}: ${counted(types.get(name).length, "cluster")}, ${rounded(typicalShare(types.get(name)), 2)}%.`);
  byId("names-state").value = !newNames.size ? "" :
    `${changed.join(" ")} To test them, save the table beside the config, set annotation: {names: names.tsv}, and run again.`;
  if (!newNames.size && !variables.includes(RENAMED)) return;
  if (!variables.includes(RENAMED)) chooser.firstChild.prepend(new Option(RENAMED.title, variables.push(RENAMED) - 1));
  const [categories, clusters] = [[...types.keys()], columnNamed("cluster")];
  const codes = clusters.categories.map((number) => 1 + categories.indexOf(nameOf(cardOf("cluster", number).clusters[0])));
  const colours = categories.map((name) => colourOf(cardOf("cell_type", name) ?? cardOf("cluster", types.get(name)[0].cluster)));
  Object.assign(RENAMED, { categories, colours, unpacked: codesOf(clusters).map((code) => codes[code - 1]) });
  chooser.value = variables.indexOf(RENAMED);
}

// Every cluster is listed, so that names from an earlier table are kept.
function saveNames() {
  const guarded = (text) => `"${String(text ?? "").replace(/^[=+\-@]/, "'$&").replaceAll('"', '""')}"`;
  const rows = data.clusters.map((one) => [one.cluster, nameOf(one), one.cluster_name, one.clustering].map(guarded).join("\t"));
  save("names.tsv", new Blob([["cluster\tname\tcluster_name\tclustering", ...rows, ""].join("\n")], { type: "text/tab-separated-values" }));
  isSaved = true;
}

function treeRow(card) {
  const depth = card.parent ? (card.parent.parent ? 2 : 1) : 0;
  const number = (text) => make("td", { className: "number" }, text);
  const [isCluster, isNamed] = [card.levels[0] === "cluster", card.levels.at(-1) !== "lineage"];
  const input = make("input", { placeholder: card.clusters[0].cell_type, ariaLabel: `New name for ${card.name}`, autocomplete: "off", size: 26 });
  input.setAttribute("list", "type-names");
  input.oninput = () => (byId("save-names").disabled = false);
  input.onchange = () => rename(card, input.value);
  if (isNamed) nameInputs.set(card, input);
  const found = testTables.filter((table) => table.name === "abundance").flatMap((table) =>
    testsOf(card, table).filter((row) => passes(table, cellOf(table, row, "fdr"))).map((row) =>
      `${cellOf(table, row, "effect") > 0 ? "▲" : "▼"} ${cellOf(table, row, "contrast")}`));
  return make("tr", { className: isCluster ? "cluster" : `depth-${depth}` },
    make("td", { style: `padding-left: ${10 + 20 * depth}px` }, isCluster ? "" : swatchOf(card), cardLink(card)),
    number(card.levels.includes("cluster") ? card.clusters[0].cluster : ""), number(rounded(typicalShare(card.clusters), 2)),
    ...[confidenceOf(card), stabilityOf(card)].map((value) => number(Number.isNaN(value) ? "" : value.toFixed(2))),
    make("td", {}, found.join("; ")), make("td", { className: "screen" }, isNamed ? input : ""));
}

function showTree() {
  const headings = [["Population"], ["Cluster", "number"], ["% of events", "number"], ["Confidence", "number"], ["Stability", "number"], ["Differs in abundance"], ["New cell type", "screen"]];
  byId("tree").replaceChildren(
    make("thead", {}, make("tr", {}, ...headings.map(([text, className = ""]) => make("th", { scope: "col", className }, text)))),
    make("tbody", {}, ...cards.map(treeRow)));
  showNames();
}

byId("save-names").onclick = saveNames;
byId("undo-names").onclick = () => { newNames.clear(); isSaved = true; showNames(); };
addEventListener("beforeunload", (event) => isSaved || event.preventDefault());
