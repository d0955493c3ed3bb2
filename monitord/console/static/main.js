// Keeps asking the daemon, and hands each answer to the parts of the page.

import { getJson, paced, request } from "./api.js";
import { showBanner } from "./banner.js";
import { docket, refreshCalls, showCalls } from "./calls.js";
import { ask, byId, setText } from "./dom.js";
import { showOperator } from "./operator.js";
import { showPlaces } from "./places.js";
import { reviewKey, showReview } from "./review.js";
import { silence } from "./sound.js";
import { refreshSources, showSources } from "./sources.js";

/** An answer counts from when it was asked for, so a loss shows well within 3 s. */
const LOST_MS = 2400;
const THEMES = ["dark", "night", "day"];

let watch = null;
let askedAt = clocks();
let locked = false;
let timelineHours = 1;
let timelineHtml = "";

/** The monotonic clock may stand still while a laptop sleeps, and the other may be set back. */
function clocks() {
  return [performance.now(), Date.now()];
}

const ageMs = () => Math.max(...clocks().map((now, index) => now - askedAt[index]));

function showState() {
  const lost = ageMs() > LOST_MS;
  document.body.classList.toggle("lost", lost || locked);
  if (lost) setTimeline("");
  showBanner({ watch, ageS: ageMs() / 1000, lost, locked });
  return lost;
}

function showAll() {
  if (showState() || !watch) return;
  showOperator(watch);
  showSources(watch);
  showCalls(watch);
  showReview(watch);
  showPlaces(watch);
}

function unlock() {
  return ask({
    title: "This station needs its token",
    text: "It is the word in the file that token_file names, under [http].",
    fields: [{ label: "Token", name: "token", type: "password", required: "" }],
    button: "Open",
    submit: ({ token }) => request("api/session", { method: "POST", body: token }),
  });
}

const refreshState = paced(400, async () => {
  const asked = clocks();
  try {
    watch = await getJson("api/state", { timeoutMs: 2 * LOST_MS });
    [askedAt, locked] = [asked, false];
  } catch (error) {
    locked = error.status === 401;
    if (locked) unlock();
    throw error;
  }
  showAll();
  if (watch.version !== docket.version) refreshCalls();
});

function setTimeline(html) {
  // The daemon's template has escaped every name in it.
  if (html !== timelineHtml) byId("timeline").innerHTML = timelineHtml = html;
}

const refreshTimeline = paced(3000, async () => {
  const hours = timelineHours;
  const { html } = await getJson(`api/timeline?hours=${hours}`, { timeoutMs: 120000 });
  if (hours === timelineHours && ageMs() <= LOST_MS) setTimeline(html);
});

function tick() {
  const lost = showState();
  refreshState();
  if (lost || !watch || document.hidden) return;
  refreshSources();
  refreshTimeline();
}

/** A tablet that sleeps sounds no alarm. A browser may refuse, and lets go whenever the page is hidden. */
function stayAwake() {
  navigator.wakeLock?.request().catch(() => {});
}

function setTheme(theme) {
  document.documentElement.dataset.theme = localStorage.theme = theme;
  setText(byId("theme"), `Theme: ${theme}`);
  showAll();
}

const nextTheme = () => setTheme(THEMES[(THEMES.indexOf(localStorage.theme) + 1) % THEMES.length]);

byId("theme").onclick = nextTheme;
byId("spans").onclick = ({ target }) => {
  if (!target.dataset.hours) return;
  timelineHours = +target.dataset.hours;
  for (const button of byId("spans").children) button.ariaPressed = button === target;
  refreshTimeline(true);
};

addEventListener("keydown", (event) => {
  const typing = byId("dialog").open || event.target.matches("input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase();
  if (key === "s") silence();
  else if (key === "t") nextTheme();
  else if (!reviewKey(key, event)) return;
  event.preventDefault();
});
addEventListener("recorded", () => {
  refreshState(true);
  refreshCalls(true);
  refreshTimeline(true);
});
addEventListener("calls", showAll);
addEventListener("resize", showAll);
document.addEventListener("visibilitychange", tick);
document.addEventListener("visibilitychange", stayAwake);

setTheme(THEMES.includes(localStorage.theme) ? localStorage.theme : THEMES[0]);
new Worker(new URL("tick.js", import.meta.url)).onmessage = tick;
refreshState().then(tick);
refreshCalls();
refreshTimeline();
stayAwake();
