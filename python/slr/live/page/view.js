// Shows skeletons, signs and the frame rate.

export const element = (id) => document.getElementById(id);

const RECENT_SIGNS = 6;
const KEPT_SIGNS = 2000;
const UNSURE = 0.5;
const WORD_GAP = 1; // seconds between letters
const RATE_SECONDS = 2;

const canvas = element("skeleton");
const pen = canvas.getContext("2d");
let lastEnd = -Infinity;
let timings = [];

export function make(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

export function resize(width, height) {
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
}

export function show({ lines, signs, waiting }, spelling) {
  if (lines) draw(lines);
  element("waiting").hidden = !waiting;
  for (const sign of signs) append(sign, spelling);
}

function draw(lines) {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  Object.assign(pen, { lineWidth: 4, lineCap: "round", lineJoin: "round", strokeStyle: "#00e6a0" });
  pen.beginPath();
  for (const line of lines) {
    line.forEach(([x, y], at) => pen[at ? "lineTo" : "moveTo"](x * canvas.width, y * canvas.height));
  }
  pen.stroke();
}

function append({ label, start, end, confidence }, spelling) {
  const [transcript, recent] = [element("transcript"), element("recent")];
  const continues = spelling && start >= lastEnd - 0.1 && start - lastEnd < WORD_GAP;
  const className = confidence < UNSURE ? "unsure" : "";
  transcript.append(make("span", continues ? label : ` ${label}`, { className }));
  if (transcript.childElementCount > KEPT_SIGNS) transcript.firstElementChild.remove();
  transcript.scrollTop = transcript.scrollHeight;
  lastEnd = end;

  const item = make("li", `${label} ${Math.round(100 * confidence)}%`);
  item.append(make("meter", "", { value: confidence, ariaHidden: "true" }));
  recent.append(item);
  if (recent.childElementCount > RECENT_SIGNS) recent.firstElementChild.remove();
}

export function clear() {
  element("transcript").replaceChildren();
  element("recent").replaceChildren();
}

// Call for each frame shown, with its delay in milliseconds if it came from the camera.
export function tick(delay) {
  const now = performance.now();
  timings.push({ now, delay });
  timings = timings.filter((timing) => now - timing.now < 1000 * RATE_SECONDS);
  if (timings.length < 2) return;
  const rate = (1000 * (timings.length - 1)) / (now - timings[0].now);
  const mean = timings.reduce((sum, timing) => sum + timing.delay, 0) / timings.length;
  const late = Number.isNaN(mean) ? "" : `, ${mean.toFixed(0)} ms behind`;
  element("rate").textContent = `${rate.toFixed(0)} frames/s${late}`;
  dispatchEvent(new CustomEvent("frameshown", { detail: delay }));
}
