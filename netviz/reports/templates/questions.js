// Answers a click on the film, and keeps that answer and the examples that are still wrong on the film's step.
const [answer, chooser] = ["answer", "chooser"].map(byId);
const outlines = film.querySelectorAll(".outline"); // one over the film, and one over each of its pieces
const REACH = { mouse: 5, touch: 14 }; // how many pixels a click may miss by
let known = null;
let chosen = null; // the number of a history

const latest = (own, step) => own.findLastIndex((other) => other <= step);

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function setPicture(image, key) {
  image.hidden = !pictures[key];
  if (pictures[key]) image.src = `data:image/png;base64,${pictures[key]}`;
}

// A spot's rectangle on this frame, or null where it is not drawn.
function rectOf({ rect, track }) {
  if (!track) return rect;
  const own = known.steps[track.steps];
  const n = Math.max(0, latest(own, steps[frame]));
  const [from, to] = [track.points[n], track.points[n + 1]];
  if (from[0] < 0) return null;
  const share = to?.[0] >= 0 ? clamp((times[frame] - own[n]) / Math.max(1, own[n + 1] - own[n]), 0, 1) : 0;
  return rect.map((edge, side) => edge + from[side % 2] + (share && share * (to[side % 2] - from[side % 2])));
}

// How far a point is from a spot's edge, and from its middle.
function distances(shape, [left, top, right, bottom], { x, y }) {
  const [across, down] = [right - left, bottom - top];
  const middle = Math.hypot(x - left - across / 2, y - top - down / 2);
  if (shape === "dot") return [Math.max(0, middle - across / 2), middle];
  if (shape === "box") return [Math.hypot(x - clamp(x, left, right), y - clamp(y, top, bottom)), middle];
  const along = clamp(((x - left) * across + (y - top) * down) / (across ** 2 + down ** 2), 0, 1);
  return [Math.hypot(x - left - along * across, y - top - along * down), middle];
}

function spotAt(event) {
  if (!known) return null;
  const toFilm = event.currentTarget.getScreenCTM().inverse();
  const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(toFilm);
  const reach = (REACH[event.pointerType] ?? REACH.mouse) * toFilm.a;
  const near = known.spots.flatMap((spot) => {
    const rect = rectOf(spot);
    const [edge, middle] = rect ? distances(spot.shape, rect, point) : [Infinity];
    return edge <= reach ? [{ spot, edge, middle }] : [];
  });
  return near.sort((a, b) => a.edge - b.edge || a.middle - b.middle)[0]?.spot;
}

function outlinePath(shape, [left, top, right, bottom]) {
  if (shape === "line") return `M${left},${top}L${right},${bottom}`;
  if (shape === "box") return `M${left - 3},${top - 3}H${right + 3}V${bottom + 3}H${left - 3}Z`;
  const arc = `A${(right - left) / 2 + 3},${(bottom - top) / 2 + 3} 0 0 0`;
  const y = (top + bottom) / 2;
  return `M${left - 3},${y}${arc} ${right + 3},${y}${arc} ${left - 3},${y}`;
}

const written = (value) => value.replace("nan", "NaN").replace("inf", "∞").replaceAll("-", "−");
const chosenSpots = () => known.spots.filter((spot) => spot.history === chosen);

// Each value holds until the next one, and what is no number leaves a gap.
function drawHistory(history) {
  const texts = history.values.split(" ");
  const values = texts.map(Number);
  const finite = values.filter(Number.isFinite);
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const y = (value) => (high > low ? (high - value) / (high - low) : 0.5) * 1000;
  const xs = known.steps[history.steps].map((step) => ((step - span[0]) / (span[1] - span[0])) * 1000);
  const pieces = values.map((value, n) => {
    if (!Number.isFinite(value)) return "";
    return `${Number.isFinite(values[n - 1]) ? "L" : "M"}${xs[n]},${y(value)}H${xs[n + 1] ?? xs[n]}`;
  });
  answer.querySelector(".plot path").setAttribute("d", pieces.join(""));
  byId("high").textContent = written(texts[values.indexOf(high)] ?? "");
  byId("low").textContent = written(texts[values.indexOf(low)] ?? "");
}

function choose(number) {
  chosen = number;
  chooser.value = number ?? "";
  answer.hidden = number === null;
  if (number !== null) {
    const history = known.histories[number];
    for (const part of ["name", "note", "quantity"]) byId(part).textContent = history[part];
    setPicture(answer.querySelector("img"), history.picture);
    drawHistory(history);
    // It goes to the corner that is furthest from the spot.
    const [left, top, right, bottom] = rectOf(chosenSpots()[0]) ?? [0, 0, 0, 0];
    const { width, height } = outlines[0].viewBox.baseVal;
    answer.classList.toggle("left", left + right > width);
    answer.classList.toggle("low", top + bottom < height);
  }
  showAnswer();
}

function showAnswer() {
  const paths = chosenSpots().map((spot) => (rectOf(spot) ? outlinePath(spot.shape, rectOf(spot)) : ""));
  for (const path of film.querySelectorAll(".outline path")) path.setAttribute("d", paths.join(""));
  if (chosen === null) return;
  const history = known.histories[chosen];
  const own = known.steps[history.steps];
  const n = latest(own, steps[frame]);
  byId("value").textContent = written(history.values.split(" ")[n] ?? "–");
  byId("text").textContent = history.texts[n] ?? "";
  byId("when").textContent = n < 0 ? "" : words.at.replace("{step}", own[n].toLocaleString("en"));
}

function showMistakes(block) {
  const { steps: number, moments } = known.mistakes[block.dataset.run];
  const n = Math.max(0, latest(known.steps[number], steps[frame]));
  if (n === Number(block.dataset.shown ?? moments.length - 1)) return;
  block.dataset.shown = n;
  // The last cards came with the page, and have all their pictures.
  block.lastCards ??= [...block.querySelector(".cards").children];
  block.querySelector(".sentences").textContent = moments[n].text;
  block.querySelector(".cards").replaceChildren(...(moments[n + 1] ? moments[n].cards.map(card) : block.lastCards));
}

function card([name, expected, given, split, picture]) {
  const item = byId("card").content.firstElementChild.cloneNode(true);
  for (const [part, text] of Object.entries({ name, expected, given, split })) {
    item.querySelector(`.${part}`).textContent = text;
  }
  setPicture(item.querySelector("img"), picture);
  return item;
}

function answerClick(event) {
  const spot = spotAt(event);
  if (!spot) return toggle();
  choose(spot.history);
  // On a small screen the controls may lie over the answer.
  if (answer.getBoundingClientRect().bottom > controls.getBoundingClientRect().top) film.scrollIntoView();
  answer.scrollIntoView({ block: "nearest" });
}

for (const outline of outlines) {
  outline.style.pointerEvents = "all";
  outline.onclick = answerClick;
  outline.onpointermove = (event) => (outline.style.cursor = spotAt(event) ? "help" : "");
}

unpacked(byId("questions").textContent).then((data) => {
  known = data;
  const blocks = [...document.querySelectorAll("[data-run]")].filter((block) => known.mistakes[block.dataset.run]);
  film.addEventListener("frame", () => {
    showAnswer();
    blocks.forEach(showMistakes);
  });
  chooser.append(...known.histories.map((history, number) => new Option(history.name, number)));
  chooser.hidden = !known.histories.length;
  chooser.onchange = () => choose(chooser.value ? Number(chooser.value) : null);
  byId("close").onclick = keys.Escape = () => choose(null);
  show(frame);
});
