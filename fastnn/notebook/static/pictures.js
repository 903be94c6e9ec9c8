// Draws the plane: a value at each point as colour, the boundary, and the rows of data.

const ORANGE = [240, 134, 28]; // class 0, and negative numbers
const BLUE = [31, 119, 208]; // class 1, and positive numbers

const colourOf = (value, opacity = 1) => `rgba(${value > 0 ? BLUE : ORANGE},${opacity})`;

// Sizes a canvas for the screen's pixels, clears it, and lets us draw in the page's units.
function cleared(canvas, width, height) {
  const scale = window.devicePixelRatio;
  const [across, down] = [Math.round(width * scale), Math.round(height * scale)];
  if (canvas.width !== across || canvas.height !== down) {
    Object.assign(canvas, { width: across, height: down });
  }
  const pen = canvas.getContext("2d");
  pen.setTransform(scale, 0, 0, scale, 0, 0);
  pen.clearRect(0, 0, width, height);
  return pen;
}

// One pixel for each value of a square; the browser smooths them. Zero is transparent, so the
// picture suits a light page and a dark one. `strength` takes a value to the range from -1 to 1.
function paint(canvas, values, strength) {
  const side = Math.sqrt(values.length);
  if (canvas.width !== side) canvas.width = canvas.height = side;
  const image = new ImageData(side, side);
  for (let i = 0; i < values.length; i++) {
    const value = strength(values[i]);
    const colour = value > 0 ? BLUE : ORANGE;
    for (let channel = 0; channel < 3; channel++) image.data[4 * i + channel] = colour[channel];
    image.data[4 * i + 3] = 255 * Math.abs(value);
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

// Joins the places on each cell's edges where the logit passes zero.
function drawBoundary(pen, logits, size) {
  const side = Math.sqrt(logits.length);
  const cell = size / (side - 1);
  const corners = [[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]];
  pen.beginPath();
  for (let row = 0; row < side - 1; row++) {
    for (let column = 0; column < side - 1; column++) {
      let crossings = 0;
      for (let edge = 0; edge < 4; edge++) {
        const from = corners[edge], to = corners[edge + 1];
        const a = logits[(row + from[1]) * side + column + from[0]];
        const b = logits[(row + to[1]) * side + column + to[0]];
        if (a > 0 === b > 0) continue;
        const share = a / (a - b);
        const x = (column + from[0] + share * (to[0] - from[0])) * cell;
        const y = (row + from[1] + share * (to[1] - from[1])) * cell;
        if (crossings++ % 2) pen.lineTo(x, y);
        else pen.moveTo(x, y);
      }
    }
  }
  pen.stroke();
}

// `points` holds x, y and the class of each row, with x and y from -1 to 1.
function drawPoints(pen, points, size, radius, { hollow = false, rim = true } = {}) {
  for (let i = 0; i < points.length; i += 3) {
    const colour = colourOf(points[i + 2]);
    pen.beginPath();
    pen.arc(((1 + points[i]) * size) / 2, ((1 - points[i + 1]) * size) / 2, radius, 0, 2 * Math.PI);
    pen.fillStyle = hollow ? "white" : colour;
    pen.strokeStyle = hollow ? colour : "white";
    pen.fill();
    if (rim) pen.stroke();
  }
}

// The large picture. It shows the output, or the unit that the reader points at.
function makePlane() {
  const SIZE = 320;
  const colours = html("canvas", { class: "fnn-colours" });
  const boundary = html("canvas", { role: "img", "aria-label": "The decision boundary" });
  const dots = html("canvas");
  const scale = html("span", { class: "fnn-scale" });
  let dotsDrawn;

  function draw(frame, unit, withValidation) {
    const values = unit?.values ?? frame.logits;
    // tanh(z / 2) is the probability, stretched to go from -1 to 1.
    paint(colours, values, unit ? (value) => value / 200 : (z) => 0.42 * Math.tanh(z / 2));
    // The outermost values belong on the edge, and not half a pixel of theirs inside it.
    colours.style.scale = colours.width / (colours.width - 1);
    const pen = cleared(boundary, SIZE, SIZE);
    Object.assign(pen, { strokeStyle: getComputedStyle(boundary).color, lineWidth: 1.3 });
    if (!unit) drawBoundary(pen, frame.logits, SIZE);

    const { data, noise, rows, seed } = frame.settings;
    const wanted = [data, noise, rows, seed, withValidation, window.devicePixelRatio].join();
    if (wanted === dotsDrawn) return;
    dotsDrawn = wanted;
    const dotsPen = cleared(dots, SIZE, SIZE);
    if (withValidation) drawPoints(dotsPen, frame.validation, SIZE, 2.2, { hollow: true });
    drawPoints(dotsPen, frame.training, SIZE, 3.2);
    setText(scale, `±${frame.reach.toFixed(1)}`);
  }
  return { element: html("div", { class: "fnn-plane" }, colours, boundary, dots, scale), draw };
}
