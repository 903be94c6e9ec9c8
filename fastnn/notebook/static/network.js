// The network: a picture of each unit over the plane, the weights between them, and under each
// hidden layer a histogram of its activations.

function brief(value) {
  const size = Math.abs(value);
  return size < 1000 ? String(Number(value.toFixed(size < 10 ? 1 : 0))) : value.toExponential(0);
}

function drawHistogram(canvas, { counts, low, high }) {
  const [width, height] = [63, 36];
  const pen = cleared(canvas, width, height);
  const [tallest, step] = [Math.max(...counts), width / counts.length];
  counts.forEach((count, bin) => {
    const bar = count && Math.max(1, (height * count) / tallest);
    pen.fillStyle = colourOf(low + ((bin + 0.5) / counts.length) * (high - low), 0.85);
    pen.fillRect(bin * step, height - bar, step - 0.5, bar);
  });
}

// Calls `pointAt` when the reader points at another unit, or at none.
function makeNetwork(pointAt) {
  const wires = html("canvas", { class: "fnn-wires" });
  const element = html("div", { class: "fnn-network" });
  let columns = [];
  let shape;
  let pointed = null;

  function point(unit) {
    pointed = unit;
    pointAt();
  }

  function makeTile(name) {
    const canvas = html("canvas", { class: "fnn-unit", tabindex: 0, "aria-label": name });
    const unit = { name, canvas };
    canvas.onpointerenter = canvas.onfocus = () => point(unit);
    canvas.onpointerleave = canvas.onblur = () => point(null);
    return unit;
  }

  function makeColumn(title, names, more, isHidden) {
    const units = names.map(makeTile);
    const [histogram, low, high, zeros] = ["canvas", "span", "span", "div"].map((tag) => html(tag));
    const dead = html("div", { class: "fnn-dead" });
    const range = html("div", { class: "fnn-range" }, low, high);
    const footer = isHidden ? [histogram, range, zeros, dead] : [];
    const element = html(
      "div",
      { class: "fnn-column" },
      html("div", {}, title),
      html("div", { class: "fnn-units" }, ...units.map((unit) => unit.canvas)),
      html("div", { class: "fnn-more" }, more ? `+${more}` : ""),
      html("div", { class: "fnn-histogram", title: "Activations on the training rows" }, ...footer),
    );
    return { element, units, histogram, low, high, zeros, dead };
  }

  function build({ weights, settings }) {
    const hidden = weights.slice(0, -1).map((W, layer) => {
      const names = W.map((_, unit) => `Layer ${layer + 1}, unit ${unit + 1}`);
      return makeColumn(`Layer ${layer + 1}`, names, settings.width - W.length, true);
    });
    const inputs = makeColumn("Input", ["Input x₁", "Input x₂"]);
    columns = [inputs, ...hidden, makeColumn("Output", ["Output"])];
    element.replaceChildren(wires, ...columns.map((column) => column.element));
    pointed = null;
  }

  function drawWires(weights) {
    const box = element.getBoundingClientRect();
    const places = columns.map(({ units }) => units.map((u) => u.canvas.getBoundingClientRect()));
    const pen = cleared(wires, box.width, box.height);
    pen.translate(-box.left, -box.top);
    weights.forEach((W, layer) => W.forEach((row, to) => row.forEach((weight, from) => {
      const [a, b] = [places[layer][from], places[layer + 1][to]];
      const [start, end] = [a.top + a.height / 2, b.top + b.height / 2];
      const middle = (a.right + b.left) / 2;
      const ends = [columns[layer].units[from], columns[layer + 1].units[to]];
      const size = Math.tanh(Math.abs(weight) / 2);
      const emphasis = !pointed ? 0.75 : ends.includes(pointed) ? 1 : 0.12;
      pen.strokeStyle = colourOf(weight, emphasis * Math.sqrt(size));
      pen.lineWidth = 0.4 + 2.2 * size;
      pen.beginPath();
      pen.moveTo(a.right, start);
      pen.bezierCurveTo(middle, start, middle, end, b.left, end);
      pen.stroke();
    })));
  }

  // Returns the hidden or input unit that is pointed at, if any.
  function draw(frame) {
    const wanted = [frame.settings.depth, frame.settings.width].join();
    if (wanted !== shape) build(frame);
    shape = wanted;
    drawWires(frame.weights);

    const units = columns.flatMap((column) => column.units);
    const output = units.pop();
    const pixels = frame.units.length / units.length;
    units.forEach((unit, i) => {
      unit.values = frame.units.subarray(i * pixels, (i + 1) * pixels);
      paint(unit.canvas, unit.values, (value) => value / 140);
    });
    paint(output.canvas, frame.logits, (z) => 0.9 * Math.tanh(z / 2));
    frame.layers.forEach((layer, i) => {
      const { histogram, low, high, zeros, dead } = columns[i + 1];
      drawHistogram(histogram, layer);
      setText(low, brief(layer.low));
      setText(high, brief(layer.high));
      setText(zeros, layer.zeros > 0.005 ? `${Math.round(100 * layer.zeros)}% zero` : "");
      setText(dead, layer.dead ? `${layer.dead} dead` : "");
    });
    return pointed === output ? null : pointed;
  }
  return { element, draw };
}
