// May we start, and must we stop? What is not known to be true now is shown as unknown.

import { docket } from "./calls.js";
import { byId, el, setChildren, setText } from "./dom.js";
import { clock, duration } from "./format.js";
import { deafness } from "./health.js";
import { chime, soundAlarm } from "./sound.js";

const RING = "M24 4a20 20 0 1 0 0 40a20 20 0 1 0 0-40";
const STATES = {
  clear: { word: "Clear", glyph: `${RING}M14 25l7 7 13-15` },
  prewatch: { word: "Pre-watch", glyph: `${RING}M24 12v13l8 5` },
  delay: { word: "Delay", glyph: "M24 5L45 42H3zM24 19v11M24 36v.1" },
  shutdown: { word: "Shutdown", glyph: "M16 4h16l12 12v16L32 44H16L4 32V16zM14 24h20" },
  deaf: { word: "Deaf", glyph: "M4 18v12h8l12 10V8L12 18zM32 18l12 12M44 18L32 30" },
  none: { word: "Listening", glyph: "M6 22v4M15 16v16M24 6v36M33 14v20M42 21v6" },
  unknown: { word: "Unknown", glyph: "M6 6h36v36H6zM18 19a6 6 0 1 1 9 5c-2 1-3 2-3 5M24 35v.1" },
};

// The browser runs this by itself. It covers a state that is 3 s old, should the page's script ever stop.
const deadMan = byId("stalled").animate({ opacity: [0, 1] }, { delay: 3000, duration: 1, fill: "both" });

/** The last that was known. */
let lastState;
/** The state was clear before its present one. */
let withdrawn = false;

function countdownLabel({ state, activity }) {
  if (state === "clear") return activity === "soft_start" ? "until full power" : "left to resume";
  if (state === "deaf") return "of the allowance left";
  return state === "prewatch" ? "of listening to go" : "to wait, if no more is heard";
}

function judge({ watch, ageS, lost, locked }) {
  const unknown = (word, reason) => ({ state: "unknown", word, reason });
  if (locked) return unknown("Locked", "The state is unknown until the token is given.");
  if (lost) {
    const since = watch ? ` since ${clock(watch.time, watch.steady_s)}` : "";
    return unknown("Connection lost", `No answer from the daemon${since}. The state is unknown: do not start.`);
  }
  if (!watch) return unknown("Connecting", "The state is unknown until the daemon answers.");
  if (!watch.profile) {
    const deaf = watch.sources.filter(deafness).map((source) => `${source.name}: ${deafness(source)}`);
    if (deaf.length) return { state: "deaf", reason: deaf.join("; ") };
    return { state: "none", reason: "No mitigation profile is configured, so there is no clearance to give." };
  }
  const { status } = watch;
  if (!status || status.valid_s <= ageS) {
    return unknown("Unknown", "The daemon has given no present state: do not start.");
  }
  // Between two statuses the countdown runs on, but it never reaches zero by itself.
  const runS = Math.min(status.age_s + ageS, 1.5) * watch.speed;
  return { ...status, leftS: status.remaining_s && Math.max(status.remaining_s - runS, 1) };
}

function caveats(watch, shown) {
  const { on_watch: names } = watch;
  return [
    ["Acoustic only"],
    names.length ? [`On watch: ${names.join(", ")}`] : ["Nobody on watch", "warn"],
    shown.not_covered?.length && [`Not covered: ${shown.not_covered.join(", ")}`],
  ].filter(Boolean);
}

function prompts(watch, shown) {
  const advisory = shown.speed_advisory_until;
  return [
    ...(shown.prompts ?? []),
    shown.override && `Override by ${shown.override}`,
    advisory && `Vessel speed advisory until ${advisory.slice(0, 16).replace("T", " ")} UTC`,
    ...Object.entries(watch.alarms).map(([name, detail]) => `Alarm (${name}): ${detail}`),
  ].filter(Boolean);
}

/** Each cause has a name of its own, so that silencing one leaves the next free to sound. */
function alarms({ watch, lost }, shown) {
  const causes = new Map();
  if (!watch) return causes;
  if (shown.state === "unknown") causes.set(lost ? "lost" : "unknown", "urgent");
  if (shown.state === "shutdown") causes.set(`shutdown ${shown.reason}`, "urgent");
  // A call that ends a clearance may belong to an encounter that was confirmed or silenced long ago.
  if (withdrawn && ["delay", "prewatch"].includes(shown.state)) causes.set("withdrawn", "call");
  if (shown.state === "deaf") causes.set("deaf", "call");
  for (const prompt of shown.prompts ?? []) if (!prompt.startsWith("Review")) causes.set(prompt, "call");
  for (const name of Object.keys(watch.alarms)) causes.set(`alarm ${name}`, "call");
  for (const { id, review, phase } of docket.encounters) {
    if (review === "unreviewed" && phase !== "closed") causes.set(id, "call");
  }
  return causes;
}

export function showBanner(link) {
  const shown = judge(link);
  const { state, reason, leftS, word = STATES[state].word } = shown;
  const present = link.lost || link.locked ? null : link.watch;
  document.body.dataset.state = state;
  byId("glyph").firstChild.setAttribute("d", STATES[state].glyph);
  setText(byId("state"), word);
  setText(byId("reason"), reason);
  byId("timer").hidden = !leftS;
  setText(byId("countdown"), leftS ? duration(leftS) : "");
  setText(byId("countdown-label"), leftS ? countdownLabel(shown) : "");
  setChildren(byId("prompts"), (present ? prompts(present, shown) : []).map((text) => el("li", {}, text)));
  const notes = present ? caveats(present, shown) : [["Acoustic only"]];
  setChildren(byId("caveats"), notes.map(([text, kind]) => el("li", { class: kind }, text)));
  setText(byId("clock"), present ? `${clock(present.time, present.steady_s)}${present.time ? " UTC" : ""}` : "");
  if (present) setText(byId("station"), present.station);
  setText(byId("rules"), present?.profile ? `Rules: ${present.profile}` : "");
  const title = `${word} · ${link.watch?.station ?? "monitord"}`;
  if (document.title !== title) document.title = title;
  if (state !== "unknown" && state !== lastState) {
    if (state === "clear" && lastState) chime("notice");
    [withdrawn, lastState] = [lastState === "clear", state];
  }
  soundAlarm(alarms(link, shown));
  deadMan.currentTime = state === "unknown" ? 0 : 1000 * link.ageS;
  deadMan.play();
}
