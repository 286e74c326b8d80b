// Keeps the film, the scrubber and the charts on one frame.
const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const { fps, steps, times, span, words, places, readouts, pictures } = JSON.parse(byId("data").textContent);
const [film, controls, play, scrub, counter] = ["film", "controls", "play", "scrub", "step"].map(byId);
const video = film.querySelector("video");
const values = film.querySelectorAll("data");
const last = steps.length - 1;
let frame = last;
let pressed = null;
let sought = null; // the frame that the video was last sent to
let remembering = null;

function show(next) {
  frame = clamp(next, 0, last);
  counter.textContent = words.counters[frame];
  scrub.value = frame;
  scrub.setAttribute("aria-valuetext", counter.textContent);
  film.style.setProperty("--place", places[frame]);
  values.forEach((value, n) => (value.textContent = readouts[n][frame]));
  film.dispatchEvent(new Event("frame"));
}

function seek(next) {
  video.pause();
  show(next);
  catchUp();
  clearTimeout(remembering);
  remembering = setTimeout(remember, 400); // browsers refuse a drag's worth of changes to the history
}

// A new seek cancels the one under way, so a drag would show nothing until it stopped.
function catchUp() {
  if (video.seeking || !video.paused || sought === frame) return;
  jump();
}

function jump() {
  sought = frame;
  video.currentTime = (frame + 0.5) / fps; // mid-frame, so that rounding cannot pick a neighbour
}

function follow() {
  if (video.paused) return;
  sought = null;
  show(Math.floor(video.currentTime * fps));
  requestAnimationFrame(follow);
}

function toggle() {
  if (!video.paused) return seek(Math.floor(video.currentTime * fps));
  if (steps[frame] === steps[last]) show(0);
  jump();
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

const remember = () => history.replaceState({ frame }, "");

// A place that the reader comes back to has its frame, and the browser scrolls to it.
function openPlace() {
  if (history.state) return seek(history.state.frame);
  const wanted = location.hash.match(/^#step-(\d+)$/);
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
video.onseeked = () => requestAnimationFrame(catchUp);
play.onclick = toggle;
byId("back").onclick = back;
byId("forward").onclick = forward;
byId("watch")?.addEventListener("click", () => {
  film.scrollIntoView();
  play.focus({ preventScroll: true });
  if (video.paused) toggle();
});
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

window.onpopstate = openPlace;
for (const link of document.querySelectorAll("a[href^='#step-']")) {
  link.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    // The history notes how far the page is scrolled, so it comes first.
    remember();
    history.pushState(null, "", link.hash);
    openPlace();
  };
}

function isInSight(element) {
  const { top, bottom, height } = element.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0) > Math.min(height, innerHeight) / 4;
}

// A control that has the focus takes keys of its own accord, wherever it is.
window.onscroll = () => {
  const focused = film.querySelector(":focus");
  if (focused && !isInSight(focused) && !isInSight(video)) focused.blur();
};

const keys = { " ": toggle, ArrowLeft: back, ArrowRight: forward, Home: () => seek(0), End: () => seek(last) };
document.onkeydown = (event) => {
  const pressesButton = event.key === " " && event.target.matches("summary, select, #close");
  if (!keys[event.key] || pressesButton || event.ctrlKey || event.metaKey || event.altKey) return;
  if (!isInSight(video)) return; // the keys then scroll, as usual
  event.preventDefault();
  keys[event.key]();
};

controls.onkeyup = (event) => event.key === " " && event.preventDefault(); // or it presses the button too

video.controls = controls.hidden = false;
counter.style.minWidth = `${words.counters[last].length}ch`;
openPlace();
