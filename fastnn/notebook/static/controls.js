// The controls. Each has an `element`, calls `change(value)` when moved, and can `show(value)`.

function slider(name, { label, choices }, change) {
  let stops = choices;
  const number = html("output");
  const input = html("input", { type: "range", name, min: 0, "aria-label": label });
  input.addEventListener("input", () => {
    show(stops[input.value]);
    change(stops[input.value]);
  });
  function show(value) {
    if (!stops.includes(value)) stops = [...choices, value].sort((a, b) => a - b);
    input.max = stops.length - 1;
    input.value = stops.indexOf(value);
    input.setAttribute("aria-valuetext", value);
    input.style.setProperty("--filled", `${(100 * input.value) / input.max}%`);
    setText(number, String(value));
  }
  return { element: html("label", {}, html("span", {}, label), input, number), show };
}

function menu(name, { label, choices }, change) {
  const options = choices.map((choice) => html("option", {}, choice));
  const select = html("select", { name, onchange: () => change(select.value) }, ...options);
  return {
    element: html("label", {}, html("span", {}, label), select),
    show: (value) => (select.value = value),
  };
}

function toggle(name, { label }, change) {
  const input = html("input", { type: "checkbox", name, onchange: () => change(input.checked) });
  return {
    element: html("label", {}, html("span", {}, label), input),
    show: (value) => (input.checked = value),
  };
}

function gallery(thumbnails, change) {
  const buttons = Object.entries(thumbnails).map(([data, points]) => {
    const picture = html("canvas");
    drawPoints(cleared(picture, 40, 40), points, 40, 1.1, { rim: false });
    return html("button", { name: data, onclick: () => change(data) }, picture, data);
  });
  return {
    element: html("div", { class: "fnn-gallery" }, ...buttons),
    show: (value) => buttons.forEach((b) => b.setAttribute("aria-pressed", b.name === value)),
  };
}

function makeControls(descriptions, thumbnails, change) {
  const groups = {};
  const controls = {};
  const shown = {};
  for (const [name, description] of Object.entries(descriptions)) {
    const { group, hint, restarts } = description;
    const make = { number: slider, string: menu, boolean: toggle }[typeof description.default];
    const moved = (value) => {
      delete shown[name];
      change(name, value);
    };
    const control = name === "data" ? gallery(thumbnails, moved) : make(name, description, moved);
    control.element.title = `${hint}. ${restarts ? "Starts training again." : "Training goes on."}`;
    groups[group] ??= html("div", { role: "group", "aria-label": group }, heading(group));
    groups[group].append(control.element);
    controls[name] = control;
  }

  // A control that has moved since the frame was asked for is ahead of it, and stays where it is.
  function show(settings, ahead) {
    for (const [name, value] of Object.entries(settings)) {
      if (!(name in ahead) && shown[name] !== value) controls[name].show((shown[name] = value));
    }
  }
  return { element: html("div", { class: "fnn-controls" }, ...Object.values(groups)), show };
}

function heading(...children) {
  return html("div", { class: "fnn-heading" }, ...children);
}
