// Makes elements. Strings become text nodes, never markup. The scripts are joined into one module.

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Writing the same text again would clear the reader's selection.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const TOKENS = /(#.*)|("[^"]*")|\b(import|as|None|False)\b|\b(\d[\d.e-]*)/g;
const TOKEN_KINDS = ["comment", "string", "keyword", "number"];

function highlighted(line) {
  const parts = [];
  let done = 0;
  for (const match of line.matchAll(TOKENS)) {
    const kind = TOKEN_KINDS[match.slice(1).findIndex(Boolean)];
    parts.push(line.slice(done, match.index), html("span", { class: `fnn-${kind}` }, match[0]));
    done = match.index + match[0].length;
  }
  return html("span", {}, ...parts, line.slice(done));
}

// Only the lines that changed are replaced: during training, the one with the epochs.
function showCode(element, code) {
  const lines = code.match(/.*\n/g);
  while (element.children.length > lines.length) element.lastChild.remove();
  lines.forEach((line, number) => {
    const old = element.children[number];
    if (!old) element.append(highlighted(line));
    else if (old.textContent !== line) old.replaceWith(highlighted(line));
  });
}

// The clipboard's own API is missing on a class's server without HTTPS; copying a selection is not.
function copyCode(element, button) {
  getSelection().selectAllChildren(element);
  setText(button, document.execCommand("copy") ? "Copied" : "Press Ctrl+C");
  setTimeout(() => setText(button, "Copy"), 1500);
}
