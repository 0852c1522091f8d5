// Cells on a canvas: a map, or a biaxial plot with axes.
const WHOLE = { x: 0.5, y: 0.5, zoom: 0.94 };
const scatters = new Map();

class Scatter {
  // `layers` are painted in turn, each a list of cells and a function that gives one its colour.
  constructor(label, layout, layers = [], thresholds = []) {
    Object.assign(this, { layout, layers, thresholds, view: { ...WHOLE }, outline: [], background: "#FFFFFF" });
    this.canvas = make("canvas", { role: "img", ariaLabel: label });
    scatters.set(this.canvas, this);
    new ResizeObserver(() => this.draw()).observe(this.canvas);
  }

  // The share of the canvas that the axes take, at the left and the bottom.
  get margin() { return this.layout.pair ? 40 / this.side : 0; }
  get side() { return this.canvas.clientWidth || 320; }
  // From the layout to the canvas, from 0 to 1.
  across(x, margin = this.margin) { return margin + (1 - margin) * (0.5 + (x - this.view.x) * this.view.zoom); }
  down(y, margin = this.margin) { return (1 - margin) * (0.5 - (y - this.view.y) * this.view.zoom); }

  places() {
    const { margin, layout } = this;
    return this.layers.flatMap(([cells]) => cells.map((cell) => [cell, this.across(layout.x[cell], margin), this.down(layout.y[cell], margin)]));
  }

  draw(evenIfHidden = false) {
    if (!this.canvas.clientWidth && !evenIfHidden) return;
    const { side, margin, layout, canvas } = this;
    canvas.width = canvas.height = Math.round(side * Math.max(2, devicePixelRatio));
    const context = canvas.getContext("2d");
    context.scale(canvas.width / side, canvas.width / side);
    context.fillStyle = this.background;
    context.fillRect(0, 0, side, side);
    for (const [cells, colourOf] of this.layers) {
      const size = Math.min(2 + side / 400, Math.max(0.8, side * 0.5 * Math.sqrt(this.view.zoom / cells.length)));
      let last;
      for (const cell of cells) {
        const colour = colourOf(cell);
        if (colour !== last) context.fillStyle = last = colour;
        context.fillRect(this.across(layout.x[cell], margin) * side - size / 2, this.down(layout.y[cell], margin) * side - size / 2, size, size);
      }
    }
    context.strokeStyle = context.fillStyle = INK;
    if (layout.pair) this.drawAxes(context, side);
    context.beginPath();
    for (const [x, y] of this.outline) context.lineTo(x * side, y * side);
    context.closePath();
    context.stroke();
  }

  drawAxes(context, side) {
    const [left, bottom] = [this.margin * side, (1 - this.margin) * side];
    Object.assign(context, { font: "11px system-ui, sans-serif", textBaseline: "middle", lineWidth: 0.8 });
    context.stroke(new Path2D(`M${left} 0V${bottom}H${side}`));
    this.layout.pair.forEach(({ name, range: [low, high] }, axis) => {
      const place = (value) => side * (axis ? this.down((value - low) / (high - low)) : this.across((value - low) / (high - low)));
      context.textAlign = axis ? "right" : "center";
      for (const tick of ticks(low, high)) {
        context.stroke(new Path2D(axis ? `M${left} ${place(tick)}h-3` : `M${place(tick)} ${bottom}v3`));
        context.fillText(rounded(tick), ...(axis ? [left - 5, place(tick)] : [place(tick), bottom + 11]));
      }
      context.save();
      context.setLineDash([4, 3]);
      const threshold = this.thresholds[axis] ?? null;
      if (threshold !== null) context.stroke(new Path2D(axis ? `M${left} ${place(threshold)}H${side}` : `M${place(threshold)} 0V${bottom}`));
      Object.assign(context, { font: "600 12px system-ui, sans-serif", textAlign: "center" });
      context.translate(...(axis ? [8, bottom / 2] : [(left + side) / 2, bottom + 28]));
      context.rotate(axis ? -Math.PI / 2 : 0);
      context.fillText(name, 0, 0, bottom);
      context.restore();
    });
  }

  // About a point of the canvas, which stays where it is.
  zoom(factor, [x, y] = [0.5, 0.5]) {
    const { view } = this;
    const zoom = Math.min(200, Math.max(WHOLE.zoom, view.zoom * factor));
    const shift = 1 / view.zoom - 1 / zoom;
    this.view = { x: view.x + (x - 0.5) * shift, y: view.y - (y - 0.5) * shift, zoom };
    this.draw();
  }

  move(right, down) {
    this.view.x -= right / this.view.zoom;
    this.view.y += down / this.view.zoom;
    this.draw();
  }

  cellsInside(outline) {
    const crosses = (x, y, [ax, ay], [bx, by]) => ay > y !== by > y && x < ax + ((y - ay) / (by - ay)) * (bx - ax);
    const isInside = ([, x, y]) => outline.reduce((inside, corner, at) => inside !== crosses(x, y, corner, outline.at(at - 1)), false);
    return this.places().filter(isInside).map(([cell]) => cell);
  }
}
