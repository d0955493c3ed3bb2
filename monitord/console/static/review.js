// One call: its picture, its sound and the operator's verdict.

import { getJson, getPicture, request } from "./api.js";
import { docket, encounterOf, openNext, release, step } from "./calls.js";
import { byId, setText, toast } from "./dom.js";
import { cableAxis, drawBox, drawPicture, label, line, surface, verticalAxis } from "./drawing.js";
import { MARKS, hertz, metres, moment } from "./format.js";
import { NOTE, RANGE, log, speciesField } from "./operator.js";
import { audio } from "./sound.js";
import { tune } from "./sources.js";

/** A key that was meant for the last call must not judge the next. */
const SETTLE_MS = 400;

/** What has been fetched of the open call. */
let held = {};
let player = null;
let busy = false;
let now = null;

const verdictButtons = () => byId("review").querySelectorAll("[data-verdict]");

async function load(call, view) {
  stop();
  const fetched = (held = { id: call.id, view, note: "Loading…" });
  if (view === "spectrogram") tune(call);
  const settled = new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  try {
    fetched.record = await getJson(`api/calls/${call.id}`);
    if (call.type === "operation") fetched.note = `${call.action === "heard" ? "Heard" : "Sighted"} by an operator`;
    else fetched.picture = await getPicture(`api/calls/${call.id}/${view}`);
  } catch (error) {
    fetched.note = `No picture: ${error.message}`;
  }
  draw();
  await settled;
  fetched.ready = true;
  draw();
}

function bearing({ bearing_deg: degrees, bearing_error_deg: error, bearing_ambiguous, true_bearing_deg }) {
  const spread = error ? ` ±${Math.ceil(error)}°` : "";
  if (bearing_ambiguous) return `${Math.round(Math.min(degrees, 360 - degrees))}°${spread} from ahead, either side`;
  const compass = true_bearing_deg === undefined ? "" : ` (${Math.round(true_bearing_deg)}° true)`;
  return `${Math.round(degrees)}°${spread} from ahead${compass}`;
}

function facts(call, record = {}) {
  return [
    moment(call.time, call.steady_s, now),
    call.source && `${call.source}, channel ${call.channel}`,
    record.detector && `${record.detector} scored ${record.score.toFixed(2)} (${record.assurance})`,
    record.reason && `set aside: ${record.reason}`,
    record.whistle_type && `type ${record.whistle_type}`,
    "bearing_deg" in call && bearing(call),
    "position_m" in call && `${metres(call.position_m)} along the cable`,
    "offset_m" in call && `${metres(call.offset_m)} off it`,
    call.range_m !== null && `range ${metres(call.range_m)}`,
    call.left_zone && "has left the zone",
    record.note,
  ].filter(Boolean);
}

function drawCall(call) {
  const { pen, width, height } = surface(byId("call-picture"));
  const { picture } = held;
  if (!picture) return label(pen, held.note, width / 2, height / 2, { align: "center" });
  drawPicture(pen, picture, 0, width, height);
  const [left, right] = picture.call_s.map((time) => (width * time) / picture.duration_s);
  if (held.view === "waterfall") {
    const y = cableAxis(pen, height, picture)(call.channel);
    drawBox(pen, [left, y - 4, right, y + 4], call);
  } else {
    const toY = verticalAxis(pen, height, picture.band_hz, hertz);
    drawBox(pen, [left, toY(call.high_hz), right, toY(call.low_hz)], call);
  }
  label(pen, `${picture.duration_s.toFixed(1)} s`, width - 6, height - 9, { align: "right" });
  if (player) {
    const x = (width * (audio.currentTime - player.startedAt) * picture.speed) / picture.duration_s;
    line(pen, [[x, 0], [x, height]], "text");
  }
}

function draw() {
  const call = docket.open;
  byId("review").hidden = !call;
  if (!call || call.id !== held.id) return;
  setText(byId("call-title"), call.species);
  const by = call.operator && call.review !== "unreviewed" ? ` by ${call.operator}` : "";
  setText(byId("call-verdict"), `${MARKS[call.review]} ${call.review}${by}`);
  byId("call-verdict").className = `tag ${call.review}`;
  setText(byId("call-facts"), facts(call, held.record).join(" · "));
  const speed = held.picture?.speed ?? 1;
  setText(byId("play-label"), player ? "Stop" : speed === 1 ? "Play" : `Play ×${+speed.toFixed(2)}`);
  byId("play").disabled = !held.picture;
  setText(byId("call-view"), held.view === "waterfall" ? "Spectrum" : "Cable");
  byId("whole").disabled = !encounterOf(call);
  for (const button of verdictButtons()) button.disabled = !held.ready || busy;
  drawCall(call);
}

export function showReview(watch) {
  const call = docket.open;
  now = watch.time;
  if (call && call.id !== held.id) load(call, "spectrogram");
  const stream = watch.sources.find((source) => source.name === call?.source)?.stream;
  byId("call-view").hidden = !stream?.views.some((view) => view.kind === "waterfall");
  draw();
}

function stop() {
  player?.stop();
  player = null;
}

function animate() {
  draw();
  if (player) requestAnimationFrame(animate);
}

async function play() {
  if (player || !held.picture) return stop();
  const fetched = held;
  try {
    fetched.sound ??= await audio.decodeAudioData(await (await request(`api/calls/${held.id}/audio`)).arrayBuffer());
  } catch (error) {
    return toast(`No sound: ${error.message}`, true);
  }
  if (fetched !== held || player) return;
  const started = (player = new AudioBufferSourceNode(audio, { buffer: fetched.sound }));
  started.connect(audio.destination);
  started.onended = () => player === started && stop();
  started.startedAt = audio.currentTime;
  started.start();
  animate();
}

function formOf(verdict, what) {
  if (verdict === "relabel") return { title: `Relabel ${what}`, fields: [speciesField(), NOTE] };
  if (verdict === "range") return { title: `Range of ${what}`, fields: [{ ...RANGE, required: "" }, NOTE] };
  return verdict === "left_zone" ? { title: `Has ${what} left the zone?`, fields: [NOTE] } : null;
}

async function judge(verdict, shifted) {
  const call = docket.open;
  if (!call || call.id !== held.id || !held.ready || busy) return;
  const encounter = (shifted || byId("whole").checked) && encounterOf(call);
  const form = formOf(verdict, encounter ? "this encounter" : "this call");
  busy = true;
  if (await log({ verdict, target: (encounter || call).id }, form)) {
    byId("whole").checked = false;
    release();
  }
  busy = false;
}

/** Returns whether the key is one of the review's. */
export function reviewKey(key, { shiftKey, repeat }) {
  const verdict = { c: "confirm", r: "reject", l: "relabel", g: "range", z: "left_zone" }[key];
  const action = { p: play, n: openNext, arrowright: () => step(1), arrowleft: () => step(-1) }[key];
  if (verdict && !repeat) judge(verdict, shiftKey);
  action?.();
  return Boolean(verdict || action);
}

for (const button of verdictButtons()) button.onclick = (event) => judge(button.dataset.verdict, event.shiftKey);
byId("play").onclick = play;
byId("call-view").onclick = () => load(docket.open, held.view === "waterfall" ? "spectrogram" : "waterfall");
