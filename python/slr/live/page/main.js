// Connects the controls to the server.

import { Camera } from "./camera.js";
import { clear, element, make, resize, show, tick } from "./view.js";

const COUNTDOWN = 3;

const socket = new WebSocket(`ws://${location.host}/socket`);
const camera = new Camera(element("camera"), socket);
const tell = (command) => socket.send(JSON.stringify(command));
const say = (id, text) => (element(id).textContent = text);
let spelling = false;
let task = null; // "recording" or "training"
let reading = new AbortController();

function setTask(name, banner = "") {
  task = name;
  say("banner", banner);
  element("stage").classList.remove("recording");
  // Not `disabled`, which would take the keyboard's focus away.
  for (const id of ["record", "train"]) element(id).ariaDisabled = String(Boolean(name));
}

async function startCamera() {
  reading.abort();
  say("problem", "");
  try {
    await camera.start();
  } catch (error) {
    return say("problem", `The camera did not start (${error.message}). You can still read a file.`);
  }
  element("picture").hidden = true;
  element("stage").classList.add("mirrored");
  say("toggle", "Stop camera");
}

function stopCamera() {
  if (camera.isOn) tell({ do: "stop" });
  camera.stop();
  if (task === "recording") setTask(null);
  say("toggle", "Start camera");
  say("rate", "");
}

async function* linesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines;
  }
}

async function readFile(file) {
  if (!file) return;
  stopCamera();
  reading.abort();
  const { signal } = (reading = new AbortController());
  const picture = element("picture");
  picture.hidden = true;
  resize(640, 480);
  element("stage").classList.remove("mirrored");
  say("problem", "");
  say("news", "");
  try {
    const url = `/file?${new URLSearchParams({ name: file.name })}`;
    const response = await fetch(url, { method: "POST", body: file, signal });
    if (!response.ok) throw new Error(await response.text());
    for await (const line of linesOf(response)) {
      const update = JSON.parse(line);
      if (update.error) throw new Error(update.error);
      if (update.picture) {
        Object.assign(picture, { src: update.picture, hidden: false });
        await picture.decode();
        resize(picture.naturalWidth, picture.naturalHeight);
      }
      show(update, spelling);
      tick();
    }
    say("news", `Finished ${file.name}.`);
  } catch (error) {
    if (!signal.aborted) say("problem", `${file.name}: ${error.message}`);
  }
}

async function record(event) {
  event.preventDefault();
  if (task) return;
  if (!camera.isOn) await startCamera();
  if (!camera.isOn) return;
  const [label, seconds] = [element("label").value, element("seconds").valueAsNumber];
  say("problem", "");
  for (let left = COUNTDOWN; left > 0; left--) {
    setTask("recording", `Get ready: ${left}`);
    await new Promise((resolve) => setTimeout(resolve, 700));
    if (task !== "recording") return;
  }
  say("banner", `Sign ${label} now`);
  element("stage").classList.add("recording");
  tell({ do: "record", label, seconds });
}

function train() {
  if (task) return;
  stopCamera(); // training needs every core
  say("problem", "");
  say("news", "");
  setTask("training", "Training…");
  tell({ do: "train" });
}

function showState({ model, models, level, folder, examples }) {
  spelling = level === "letters";
  say("folder", folder);
  const option = (name) => make("option", name, { value: name, selected: name === model });
  element("model").replaceChildren(...models.map(option));
  element("examples").replaceChildren(...examples.map(([label, n]) => make("li", `${label} × ${n}`)));
}

socket.onmessage = ({ data }) => {
  const { frame, last, state, saved, trained, progress, error, stops } = JSON.parse(data);
  if (frame) {
    const delay = camera.answered();
    resize(...camera.size);
    show(task ? { ...frame, signs: [], waiting: false } : frame, spelling);
    if (camera.isOn) tick(delay);
  }
  if (last) show(last, spelling);
  if (state) showState(state);
  if (progress) say("progress", progress);
  if (saved || trained || error) setTask(null);
  if (saved) say("news", `Saved an example of ${saved}.`);
  if (trained) {
    say("progress", "");
    clear();
    startCamera();
    say("news", `Trained ${trained}. Sign, then lower your hands.`);
  }
  if (stops) {
    camera.answered();
    stopCamera();
  }
  if (error) say("problem", error);
};
socket.onopen = startCamera;
socket.onclose = () => {
  camera.stop();
  setTask(null);
  say("problem", "The server has stopped. Run slr live again, then reload this page.");
};

element("toggle").onclick = () => (camera.isOn ? stopCamera() : startCamera());
element("open").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  readFile(target.files[0]);
  target.value = "";
};
element("clear").onclick = clear;
element("model").onchange = ({ target }) => tell({ do: "use", model: target.value });
element("teach").onsubmit = record;
element("train").onclick = train;
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  readFile(event.dataTransfer.files[0]);
});
