// One view at a time, chosen by the address, so that Back and Forward work.
const MOST_IN_OVERVIEW = 16;
const prepared = new Set();

function showOverview() {
  const column = columnNamed(mainLevel);
  const colour = (cell) => column.colours[codesOf(column)[cell] - 1];
  const map = new Scatter(`Map of the cells, coloured by ${LEVELS[mainLevel]}`, maps.after, [[everyCell, colour]]);
  const types = cards.filter((card) => card.levels.includes(mainLevel)).map((card) => ({ card, share: typicalShare(card.clusters) }));
  const shown = types.sort((a, b) => b.share - a.share).slice(0, MOST_IN_OVERVIEW);
  const rows = shown.flatMap(({ card, share }) => [
    make("span", {}, swatchOf(card), cardLink(card)),
    make("span", {}, make("i", { className: "share", style: `width: ${(60 * share) / shown[0].share}%; background: ${colourOf(card)}` }), `${rounded(share, 2)}%`),
  ]);
  const caption = note(`Mean share of a sample's events${shown.length < types.length ? `, for the ${shown.length} commonest` : ""}.`);
  byId("overview").append(make("div", { className: "overview" }, map.canvas, make("div", {}, make("div", { className: "shares" }, ...rows), caption)));
}

// A view's tables and plots are made when it is first seen.
function prepare(view) {
  if (view.id === "explorer") showExplorer();
  if (prepared.has(view)) return;
  prepared.add(view);
  for (const box of view.querySelectorAll("[data-table]")) showTable(box, data.tables[box.dataset.table]);
  for (const box of view.querySelectorAll("[data-hit]")) showHit(box, data.hits[box.dataset.section][box.dataset.hit]);
  if (view.id === "summary") showOverview();
  if (view.id === "populations") showTree();
}

function route() {
  const card = cards[location.hash.match(/^#population-(\d+)$/)?.[1]];
  const anchor = card ? "populations" : location.hash.slice(1);
  const menus = [...document.querySelectorAll(".views")];
  const at = Math.max(0, menus.findIndex((menu) => [...menu.children].some((link) => link.hash === `#${anchor}`)));
  const view = byId(card ? "card" : at ? anchor : "summary");
  for (const other of document.querySelectorAll(".view")) other.classList.toggle("shown", other === view);
  menus.forEach((menu, number) => {
    menu.hidden = number !== at || (menu.children.length < 2 && !card);
    byId("tabs").children[number].ariaCurrent = number === at ? "true" : null;
    for (const link of menu.children) link.ariaCurrent = link.hash === `#${view.id}` ? "page" : null;
  });
  if (card) showCard(card);
  else prepare(view);
  for (const kept of [scatters, printers]) for (const element of kept.keys()) if (!element.isConnected) kept.delete(element);
  // Back returns to where the reader was, and a link to the top.
  scrollTo(0, history.state?.top ?? 0);
}

function preparePrint() {
  document.querySelectorAll(".view:not(#card)").forEach(prepare);
  for (const print of printers.values()) print();
  for (const plot of scatters.values()) plot.draw(true);
}

for (const element of document.querySelectorAll(".prose")) element.replaceChildren(...linked(element.textContent));
for (const link of document.querySelectorAll("[data-file]")) {
  link.onclick = async (event) => {
    event.preventDefault();
    const stream = new Blob([unpack(link.dataset.file)]).stream().pipeThrough(new DecompressionStream("gzip"));
    save(link.download, new Blob([await new Response(stream).blob()], { type: "application/octet-stream" }));
  };
}
// Paper then follows the tabs, with the results first.
for (const link of document.querySelectorAll(".views a")) document.querySelector("main").append(byId(link.hash.slice(1)));
history.scrollRestoration = "manual";
addEventListener("click", ({ target }) => target.closest("a") && history.replaceState({ top: scrollY }, ""), true);
addEventListener("hashchange", route);
addEventListener("beforeprint", preparePrint);
route();
