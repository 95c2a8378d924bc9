// The page: upload once at the lowest threshold, then filter here.

import { convert, detect, listModels, useKey } from "./api.js";
import { clock, draw, trackOf } from "./timeline.js";

const $ = (id) => document.getElementById(id);
const SUFFIXES = { fcp7: "xml", ffmetadata: "ffmeta", table: "txt" };
const LABELS = { cut: ["cut", "cuts"], gradual: ["gradual", "gradual"], event: ["event", "events"] };

let models = [];
let upload; // The AbortController of the upload in progress.
let file, full, view, thresholds;
let now = 0;

function show(section) {
  for (const id of ["drop", "working", "result"]) $(id).hidden = id !== section;
  $("another").hidden = section !== "result";
}

function report(error) {
  $("key-form").hidden = error?.status !== 401;
  $("error").hidden = !error || (error.status === 401 && !$("key").value);
  $("error").textContent = error?.message ?? "";
}

async function loadModels() {
  models = await listModels();
  $("model").replaceChildren(...models.map(({ name }) => new Option(name)));
  $("model-field").hidden = models.length < 2;
  report(null);
}

async function analyse(chosen) {
  if (!chosen) return;
  upload?.abort();
  const { signal } = (upload = new AbortController());
  $("player").pause();
  $("working-name").textContent = chosen.name;
  report(null);
  show("working");
  try {
    if (!models.length) await loadModels();
    const model = models[$("model").selectedIndex];
    const options = { model: model.name, threshold: $("threshold").min, scores: true, thumbnails: true };
    const onProgress = (stage, share) => {
      $("stage").textContent = share === undefined ? stage : `${stage}: ${Math.floor(share * 100)}%`;
      $("progress").value = share || 0;
    };
    full = await detect(chosen, options, onProgress, signal);
    [file, thresholds] = [chosen, model.thresholds];
    present();
  } catch (error) {
    if (signal.aborted) return;
    show("drop");
    report(error);
  }
}

function present() {
  const { video, run, warnings } = full;
  $("name").textContent = file.name;
  $("facts").textContent =
    `${clock(video.duration)} · ${video.width}×${video.height} · ` +
    `${video.frames.toLocaleString()} frames in ${run.seconds.toFixed(2)} s`;
  $("warnings").textContent = warnings.join(" ");
  $("warnings").hidden = !warnings.length;
  $("threshold").value = thresholds.events;
  URL.revokeObjectURL($("player").src);
  $("player").src = URL.createObjectURL(file);
  setPlayable(true);
  now = 0;
  show("result");
  filter();
  $("timeline").focus({ preventScroll: true });
}

function setPlayable(playable) {
  $("player").hidden = !playable;
  $("still").hidden = playable;
}

// Segments whose boundary is filtered out merge, and keep the keyframe of their longest piece.
function filter() {
  const boundaries = full.boundaries.filter((b) => b.score >= thresholds[trackOf(b)]);
  const opening = new Map(boundaries.map((boundary) => [boundary.frame, boundary]));
  const inTransition = (time) => full.boundaries.some(({ span }) => span?.start <= time && time < span.end);
  const groups = [];
  for (const piece of full.segments) {
    if (!groups.length || opening.has(piece.start_frame)) groups.push([]);
    groups.at(-1).push(piece);
  }
  const worth = (piece) => (inTransition(piece.keyframe) ? 0 : piece.end - piece.start);
  const segments = groups.map((pieces) => {
    const { keyframe, thumbnail } = pieces.reduce((a, b) => (worth(b) > worth(a) ? b : a));
    const { end, end_frame } = pieces.at(-1);
    return { ...pieces[0], end, end_frame, keyframe, thumbnail };
  });
  view = { ...full, boundaries, segments };

  $("threshold-value").value = Number($("threshold").value).toFixed(2);
  for (const label of $("legend").children) {
    const count = boundaries.filter(({ kind }) => kind === label.className).length;
    label.textContent = `${count} ${LABELS[label.className][Number(count !== 1)]}`;
  }
  $("segments").replaceChildren(...segments.map((s) => card(s, opening.get(s.start_frame))));
  refresh();
}

function card(segment, boundary) {
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };
  const kind = boundary ? `${boundary.kind} ${boundary.score.toFixed(2)}` : "start";
  return make(
    "button",
    { onclick: () => seek(segment.start) },
    make("img", { src: segment.thumbnail, alt: "", loading: "lazy" }),
    make("div", {}, make("span", {}, clock(segment.start)), make("span", { className: boundary?.kind ?? "" }, kind)),
  );
}

const current = () => Math.max(0, view.segments.findLastIndex(({ start }) => start <= now));

function seek(time) {
  now = time + 0.001; // Safely inside the frame, however the browser rounds.
  if (!$("player").hidden) $("player").currentTime = now;
  refresh();
}

function refresh() {
  if ($("result").hidden) return;
  draw($("timeline"), view, thresholds, now);
  $("segments").querySelector("[aria-current]")?.removeAttribute("aria-current");
  $("segments").children[current()].setAttribute("aria-current", "true");
  $("still-image").src = view.segments[current()].thumbnail;
}

async function download() {
  const format = $("format").value;
  const segments = view.segments.map(({ thumbnail, ...segment }) => segment);
  const blob = await convert({ ...view, segments, scores: undefined }, format, file.name);
  const href = URL.createObjectURL(blob);
  const name = `${file.name.replace(/\.[^.]*$/, "")}.${SUFFIXES[format] ?? format}`;
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

$("file").onchange = ({ target }) => {
  analyse(target.files[0]);
  target.value = "";
};
$("another").onclick = () => $("file").click();
$("model").onchange = () => analyse(file);
$("cancel").onclick = () => {
  upload.abort();
  show("drop");
};
$("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey($("key").value);
  loadModels().catch(report);
};
$("threshold").oninput = ({ target }) => {
  thresholds = { events: target.valueAsNumber, shots: target.valueAsNumber };
  filter();
};
$("download").onclick = () => download().catch(report);
$("timeline").onclick = ({ offsetX, target }) => seek((offsetX / target.clientWidth) * view.video.duration);
$("player").ontimeupdate = ({ target }) => {
  if (!target.hidden) now = target.currentTime;
  refresh();
};
$("player").onerror = () => setPlayable(false);
// A browser that knows only the audio codec plays the sound over a blank picture.
$("player").onloadedmetadata = ({ target }) => setPlayable(target.videoWidth > 0);

addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || $("result").hidden || event.target.matches("input, select")) return;
  event.preventDefault();
  const segment = view.segments[Math.max(0, current() + step)];
  if (segment) seek(segment.start);
}, { capture: true });
for (const type of ["dragover", "dragleave", "drop"]) {
  addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") analyse(event.dataTransfer.files[0]);
  });
}
addEventListener("resize", refresh);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", refresh);
loadModels().catch(report);
