// Mouse, keys and fingers on a plot. One finger is left to scroll the page, unless it is to select.
const ARROWS = { ArrowLeft: [0.1, 0], ArrowRight: [-0.1, 0], ArrowUp: [0, 0.1], ArrowDown: [0, -0.1] };
const ZOOM_KEYS = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 };

function placeOn(canvas, { clientX, clientY }) {
  const box = canvas.getBoundingClientRect();
  return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
}

function listen(plot, { isSelecting, select, hover }) {
  const { canvas } = plot;
  let last = null;
  canvas.onpointerdown = (event) => {
    if (event.button || (event.pointerType === "touch" && !isSelecting())) return;
    canvas.setPointerCapture(event.pointerId);
    last = placeOn(canvas, event);
    plot.outline = plot.layout.pair || isSelecting() || event.shiftKey ? [last] : [];
  };
  canvas.onpointermove = (event) => {
    const place = placeOn(canvas, event);
    if (!last) return event.pointerType === "touch" || hover(plot, place, event);
    if (plot.outline.length) plot.outline.push(place), plot.draw();
    else plot.move(place[0] - last[0], place[1] - last[1]);
    last = place;
  };
  canvas.onpointerup = canvas.onpointercancel = () => {
    const { outline } = plot;
    [last, plot.outline] = [null, []];
    if (outline.length) select(outline.length > 2 ? plot.cellsInside(outline) : null);
  };
  canvas.onpointerleave = () => hover(null);
  if (!plot.layout.pair) listenForZoom(plot);
}

function listenForZoom(plot) {
  const { canvas } = plot;
  canvas.tabIndex = 0;
  canvas.ondblclick = (event) => plot.zoom(2, placeOn(canvas, event));
  // Without Ctrl, the wheel is left to scroll the page.
  canvas.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    plot.zoom(Math.exp(-event.deltaY / 200), placeOn(canvas, event));
  };
  canvas.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) plot.move(...ARROWS[event.key]);
    else if (event.key in ZOOM_KEYS) plot.zoom(ZOOM_KEYS[event.key]);
    else return;
    event.preventDefault();
  };
  let held = null;
  function pinch(event) {
    const previous = held;
    held = null;
    if (event.touches.length !== 2) return;
    if (event.cancelable) event.preventDefault();
    const [a, b] = [...event.touches].map((touch) => placeOn(canvas, touch));
    held = { centre: [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2], gap: Math.hypot(a[0] - b[0], a[1] - b[1]) };
    if (!previous?.gap) return;
    plot.move(held.centre[0] - previous.centre[0], held.centre[1] - previous.centre[1]);
    plot.zoom(held.gap / previous.gap, held.centre);
  }
  for (const kind of ["touchstart", "touchmove", "touchend"]) canvas.addEventListener(kind, pinch, { passive: false });
}
