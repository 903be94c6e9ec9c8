// Asks the kernel for frames. Requests never pile up, so a control takes effect at once.

const SHORTEST_FRAME = 25; // milliseconds
const PATIENCE = 2000;
const MOST_UNANSWERED = 2; // the kernel works on one request while the other's answer travels

function unpacked(facts, buffers) {
  const arrays = facts.arrays.map((name, i) => {
    const { buffer, byteOffset, byteLength } = buffers[i];
    const aligned = buffer.slice(byteOffset, byteOffset + byteLength);
    return [name, name === "units" ? new Int8Array(aligned) : new Float32Array(aligned)];
  });
  return { ...facts, ...Object.fromEntries(arrays) };
}

function connect(model, { epochsWanted, onFrame, onSilence }) {
  const view = String(Math.random()); // a widget may be on screen more than once
  const nothing = () => ({ changes: {}, reset: false, epochs: 0 });
  const unanswered = [];
  let wishes = null; // what the reader has done since the last request
  let askedAt = -Infinity;
  let timer, alarm;

  function ask() {
    clearTimeout(timer);
    if (unanswered.length >= MOST_UNANSWERED || !(wishes || epochsWanted())) return;
    const early = askedAt + SHORTEST_FRAME - performance.now();
    if (wishes || early <= 0) {
      // Wishes go alone, so that a new network first appears untrained.
      unanswered.push(wishes ?? { ...nothing(), epochs: epochsWanted() });
      [wishes, askedAt] = [null, performance.now()];
      watch(); // first, because sending to a kernel that is gone throws
      model.send({ view, ...unanswered.at(-1) });
    }
    timer = setTimeout(ask, askedAt + SHORTEST_FRAME - performance.now());
  }

  function watch() {
    clearTimeout(alarm);
    if (unanswered.length) alarm = setTimeout(onSilence, PATIENCE);
  }

  function wish({ changes = {}, reset = false, epochs = 0 }) {
    wishes ??= nothing();
    Object.assign(wishes.changes, changes);
    wishes.reset ||= reset;
    wishes.epochs = reset ? 0 : wishes.epochs + epochs;
    ask();
  }

  // Settings that the reader has changed, but that no frame shows yet.
  const ahead = () => Object.assign({}, ...[...unanswered, wishes].map((one) => one?.changes));

  function receive(facts, buffers) {
    if (facts.view === view) unanswered.shift();
    watch();
    const isOutdated = [...unanswered, wishes].some((one) => one?.reset) || Object.keys(ahead())[0];
    onFrame(unpacked(facts, buffers), Boolean(isOutdated));
    ask();
  }

  model.on("msg:custom", receive);
  return { wish, ask, ahead, close: () => model.off("msg:custom", receive) };
}
