// The recent calls, listed by encounter, and the one that is open.

import { getJson, paced } from "./api.js";
import { byId, el, setChildren, setText } from "./dom.js";
import { MARKS, clock, count, moment } from "./format.js";

const CHIPS = 22;

export const docket = { version: null, encounters: [], calls: new Map(), open: null };

/** The operator chose the open call, so a new one does not take its place. */
let chosen = false;

const waits = (call) => call?.review === "unreviewed" && call.type === "detection";
const callsOf = (encounter) => encounter.calls.map((id) => docket.calls.get(id)).filter(Boolean);

export const encounterOf = (call) => docket.encounters.find((each) => each.calls.includes(call.id));

/** Encounters that nobody has judged come first, and within each the latest call. */
function nextWaiting() {
  const judged = (encounter) => encounter.review !== "unreviewed";
  return docket.encounters
    .toSorted((one, other) => judged(one) - judged(other))
    .flatMap((encounter) => callsOf(encounter).reverse())
    .find(waits);
}

export function openCall(call, byOperator = true) {
  [docket.open, chosen] = [call, byOperator];
  dispatchEvent(new Event("calls"));
}

/** Lets the next call that waits come up, once the open one has its verdict. */
export const release = () => (chosen = false);

export function openNext() {
  const call = nextWaiting();
  if (call) openCall(call, false);
}

export function step(by) {
  const order = groups().flatMap((group) => group.calls.toReversed());
  const call = order[order.findIndex((each) => each.id === docket.open?.id) + by];
  if (call) openCall(call);
}

export const refreshCalls = paced(700, async () => {
  const { version, encounters, calls } = await getJson("api/calls");
  Object.assign(docket, { version, encounters, calls: new Map(calls.map((call) => [call.id, call])) });
  const open = docket.calls.get(docket.open?.id) ?? (chosen ? docket.open : null);
  // A call that waits for its verdict is never swapped under the operator's finger.
  const next = chosen || waits(open) ? open : (nextWaiting() ?? open ?? groups()[0]?.calls.at(-1));
  openCall(next ?? null, chosen);
});

function groups(now) {
  const aside = [...docket.calls.values()].filter((call) => call.type === "set_aside");
  const found = docket.encounters.map((encounter) => {
    const { species, phase, review, more, first_call, steady_s } = encounter;
    const calls = `${count(encounter.count, "call")}${more ? " or more" : ""}`;
    const note = `${calls} ${phase === "closed" ? "from" : "since"} ${moment(first_call, steady_s, now)}`;
    return { title: species, note, review, calls: callsOf(encounter) };
  });
  if (aside.length) {
    aside.sort((one, other) => one.steady_s - other.steady_s);
    found.push({ title: "Set aside", note: "kept for review, and not alerted", calls: aside });
  }
  return found;
}

function chip(call) {
  const title = `${call.species}, ${clock(call.time, call.steady_s)}, ${call.review}`;
  const aside = call.type === "set_aside" && call.review === "unreviewed";
  const current = String(call.id === docket.open?.id);
  const attributes = { class: aside ? "rejected" : call.review, title, "aria-label": title, "aria-current": current };
  return el("button", { ...attributes, "data-id": call.id }, aside ? "·" : MARKS[call.review]);
}

function row({ title, note, review, calls }) {
  const at = calls.findIndex((call) => call.id === docket.open?.id);
  const end = at < 0 || calls.length - at <= CHIPS ? calls.length : at + CHIPS;
  return el(
    "li",
    {},
    el(
      "div",
      { class: "line" },
      el("h3", {}, title),
      review && el("span", { class: `tag ${review}` }, `${MARKS[review]} ${review}`),
    ),
    el("p", { class: "tag" }, note),
    el("div", { class: "chips" }, ...calls.slice(Math.max(end - CHIPS, 0), end).reverse().map(chip)),
  );
}

let listed;

export function showCalls({ time }) {
  const showing = `${docket.version} ${docket.open?.id} ${time?.slice(0, 10)}`;
  if (listed === showing || docket.version === null) return;
  listed = showing;
  const waiting = [...docket.calls.values()].filter(waits).length;
  setText(byId("unreviewed"), waiting ? `${waiting} to review` : "");
  const rows = groups(time).map(row);
  setChildren(byId("encounters"), rows.length ? rows : [el("li", { class: "empty" }, "Nothing has been detected.")]);
}

byId("encounters").onclick = ({ target }) => {
  const call = docket.calls.get(target.dataset.id);
  if (call) openCall(call);
};
