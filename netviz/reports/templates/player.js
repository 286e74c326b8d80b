// Keeps the film, the scrubber and the charts on one frame.
const { fps, steps, words, places, readouts } = JSON.parse(document.getElementById("data").textContent);
const [film, controls, play, scrub, counter] = ["film", "controls", "play", "scrub", "step"].map((id) =>
  document.getElementById(id),
);
const video = film.querySelector("video");
const values = film.querySelectorAll("data");
const last = steps.length - 1;
let frame = last;
let pressed = null;

function show(next) {
  frame = Math.max(0, Math.min(last, next));
  counter.textContent = words.counters[frame];
  scrub.value = frame;
  scrub.setAttribute("aria-valuetext", counter.textContent);
  film.style.setProperty("--place", places[frame]);
  values.forEach((value, n) => (value.textContent = readouts[n][frame]));
}

function seek(next) {
  video.pause();
  show(next);
  video.currentTime = (frame + 0.5) / fps; // mid-frame, so that rounding cannot pick a neighbour
}

function follow() {
  if (video.paused) return;
  show(Math.floor(video.currentTime * fps));
  requestAnimationFrame(follow);
}

function toggle() {
  if (!video.paused) return seek(Math.floor(video.currentTime * fps));
  if (steps[frame] === steps[last]) seek(0);
  video.play().catch(() => {}); // refused when a seek pauses it first
}

// Several frames may show one step, so these move to the next frame that shows another.
const back = () => seek(steps.indexOf(steps[frame]) - 1);
const forward = () => seek(steps.lastIndexOf(steps[frame]) + 1);

function scrubAlong(plot, event) {
  const box = plot.getBoundingClientRect();
  const gaps = places.map((place) => Math.abs(place - (event.clientX - box.left) / box.width));
  seek(gaps.reduce((best, gap, n) => (gap < gaps[best] ? n : best), 0));
}

function openLink(hash) {
  const wanted = hash.match(/^#step-(\d+)$/);
  const found = wanted ? steps.findIndex((step) => step >= Number(wanted[1])) : -1;
  seek(found < 0 ? last : found);
  if (wanted) film.scrollIntoView();
}

video.onplay = video.onpause = () => {
  play.classList.toggle("playing", !video.paused);
  play.setAttribute("aria-label", video.paused ? words.play : words.pause);
  follow();
};
video.onended = () => show(last);
video.onclick = play.onclick = toggle;
document.getElementById("back").onclick = back;
document.getElementById("forward").onclick = forward;
scrub.oninput = () => seek(scrub.valueAsNumber);

for (const plot of film.querySelectorAll(".plot")) {
  plot.onpointerdown = (event) => {
    plot.setPointerCapture(event.pointerId);
    pressed = event;
    if (event.pointerType === "mouse") scrubAlong(plot, event);
  };
  plot.onpointermove = (event) => {
    if (!plot.hasPointerCapture(event.pointerId)) return;
    // A finger that goes up or down is scrolling the page.
    const across = Math.abs(event.clientX - pressed.clientX) > Math.abs(event.clientY - pressed.clientY) + 8;
    if (event.pointerType === "mouse" || across) scrubAlong(plot, event);
  };
  plot.onclick = (event) => scrubAlong(plot, event);
}

window.onhashchange = () => openLink(location.hash);
for (const link of document.querySelectorAll("a[href^='#step-']")) {
  link.onclick = () => openLink(link.hash); // the address may be this one already
}

const keys = { " ": toggle, ArrowLeft: back, ArrowRight: forward, Home: () => seek(0), End: () => seek(last) };
document.onkeydown = (event) => {
  const pressesButton = event.key === " " && event.target.matches("summary");
  const outOfSight = controls.getBoundingClientRect().bottom < 0; // the keys then scroll, as usual
  if (!keys[event.key] || pressesButton || outOfSight || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  keys[event.key]();
};

controls.onkeyup = (event) => event.key === " " && event.preventDefault(); // or it presses the button too

window.onbeforeprint = () => document.querySelectorAll("details").forEach((details) => (details.open = true));

video.controls = controls.hidden = false;
counter.style.minWidth = `${words.counters[last].length}ch`;
openLink(location.hash);
