// Puts the parts together.

const ICONS = {
  play: "M8 5v14l11-7z",
  pause: "M7 5h3.5v14H7zM13.5 5H17v14h-3.5z",
  step: "M6 6v12l9-6zM16 6h2.2v12H16z",
  reset: "M12 2 7 6l5 4V7a5.5 5.5 0 1 1-5.5 5.5h-2A7.5 7.5 0 1 0 12 5z",
};
const EPOCHS_PER_FRAME = { normal: 1, fast: 10, fastest: 10000 };
const SILENCE =
  "Waiting for another cell to finish. If the kernel was restarted, run this one again.";

const icon = (name) => svg("svg", { viewBox: "0 0 24 24" }, svg("path", { d: ICONS[name] }));
const percent = (share) => `${(100 * share).toFixed(1)}%`;

function render({ model, el }) {
  let frame;
  let [playing, visible] = [false, false];
  const { wish, ask, ahead, close } = connect(model, {
    epochsWanted: () => playing && visible && !document.hidden && EPOCHS_PER_FRAME[speed.value],
    onSilence: () => setText(message, SILENCE),
    onFrame(latest, isOutdated) {
      frame = latest;
      setText(message, frame.error || frame.stopped);
      if (frame.error || (frame.stopped && !isOutdated)) setPlaying(false);
      drawSoon();
    },
  });

  function setPlaying(wanted) {
    playing = wanted;
    play.replaceChildren(icon(playing ? "pause" : "play"));
    play.title = play.ariaLabel = playing ? "Pause" : "Play";
  }

  let drawing = 0;
  function drawSoon() {
    if (frame) drawing ||= requestAnimationFrame(draw);
  }

  function draw() {
    drawing = 0;
    const unit = network.draw(frame);
    plane.draw(frame, unit, withValidation.checked);
    controls.show(frame.settings, ahead());
    setText(planeTitle, unit?.name ?? "Decision boundary");
    setText(epochs, frame.epochs.toLocaleString("en"));
    setText(accuracy, percent(frame.accuracy));
    setText(validationAccuracy, percent(frame.val_accuracy));
    showCode(code, frame.code);
    chart.innerHTML = frame.chart; // drawn by fastnn, which escapes all text
  }

  const button = (name, title, onclick) =>
    html("button", { name, title, "aria-label": title, onclick }, icon(name));
  const play = button("play", "Play", () => {
    setPlaying(!playing);
    if (playing && frame?.stopped) wish({ reset: true });
    else ask();
  });
  const step = button("step", "Train for one epoch", () => {
    setPlaying(false);
    wish({ epochs: 1 });
  });
  const reset = button("reset", "Go back to the first weights", () => {
    setPlaying(false);
    wish({ reset: true });
  });
  const copy = html("button", { name: "copy", onclick: () => copyCode(code, copy) }, "Copy");

  const speeds = Object.keys(EPOCHS_PER_FRAME).map((name) => html("option", {}, name));
  const speed = html("select", { name: "speed", "aria-label": "Speed" }, ...speeds);
  const withValidation = html("input", { type: "checkbox", name: "points", onchange: drawSoon });
  const [epochs, accuracy, validationAccuracy] = ["epochs", "training", "validation"].map((name) =>
    html("b", { class: `fnn-${name}` }, "–"),
  );
  const planeTitle = html("span", { class: "fnn-shown" });
  const message = html("div", { class: "fnn-message", role: "status" });
  const chart = html("div", { class: "fnn-chart" });
  const code = html("pre", { class: "fnn-code" });
  const plane = makePlane();
  plane.element.append(message);
  const network = makeNetwork(drawSoon);
  const controls = makeControls(model.get("_controls"), model.get("_thumbnails"), (name, value) =>
    wish({ changes: { [name]: value } }),
  );

  const part = (name, ...children) => html("div", { class: `fnn-${name}` }, ...children);
  const figure = (label, value) => part("figure", html("span", {}, label), value);
  const aside = (...children) => html("label", { class: "fnn-aside" }, ...children);
  const legend = aside("negative", part("ramp"), "positive");
  const board = part(
    "board",
    part("bar", reset, play, step, figure("Epoch", epochs), figure("Speed", speed), part("gap"),
      figure("Training accuracy", accuracy), figure("Validation accuracy", validationAccuracy)),
    controls.element,
    part("inside", heading("Activations", legend), network.element),
    part("outside", heading(planeTitle, aside(withValidation, "Validation points")),
      plane.element, chart),
    part("listing", heading("The code for this model", copy), code),
  );
  el.append(part("playground", board));
  // Jupyter would otherwise take the arrow keys and Enter for its own shortcuts.
  for (const control of board.querySelectorAll("input, select, button")) {
    control.dataset.lmSuppressShortcuts = true;
  }

  const sight = new IntersectionObserver((entries) => {
    visible = entries.at(-1).isIntersecting;
    ask();
  });
  const size = new ResizeObserver(drawSoon);
  sight.observe(board);
  size.observe(network.element);
  document.addEventListener("visibilitychange", ask);
  wish({});

  return () => {
    playing = false;
    sight.disconnect();
    size.disconnect();
    document.removeEventListener("visibilitychange", ask);
    close();
  };
}

export default { render };
