// A card for each source: its live pictures, its health, and listening to it.

import { getPicture, paced } from "./api.js";
import { openCall } from "./calls.js";
import { byId, el, setChildren, setText, toast } from "./dom.js";
import { readings, summary, verdict } from "./health.js";
import { listen } from "./sound.js";
import { drawStrip } from "./strip.js";

const cards = new Map();

/** The one view that is being listened to, and how to stop. */
let ear = null;

function query(card, index) {
  return new URLSearchParams({ source: card.source.name, view: index, channel: card.channel });
}

function setEar(card, index) {
  ear?.stop();
  ear = null;
  if (card) {
    const mine = (ear = { card, index });
    mine.stop = listen(`api/listen?${query(card, index)}`, () => {
      if (ear !== mine) return;
      toast("Listening has stopped.", true);
      setEar(null);
    });
  }
  for (const each of cards.values()) {
    each.strips.forEach(({ button }, at) => button && (button.ariaPressed = each === card && at === index));
  }
}

function setChannel(card, wanted) {
  const channel = Math.min(Math.max(Math.round(wanted) || 0, 0), card.source.stream.channels - 1);
  card.picker.value = channel;
  if (channel === card.channel) return;
  card.channel = channel;
  if (ear?.card === card) setEar(card, ear.index);
}

/** A cable's spectrogram follows the call that is open, since no other channel would show it. */
export function tune(call) {
  const card = cards.get(call.source);
  if (card?.source.stream?.medium === "fibre" && ear?.card !== card) setChannel(card, call.channel);
}

function makeStrip(card, view, index) {
  const canvas = el("canvas", { role: "img", "aria-label": `${card.source.name}: live ${view.kind}` });
  const title = view.shifted ? "Moved up to 400 Hz, to be audible" : undefined;
  const toggle = () => setEar(ear?.card === card && ear.index === index ? null : card, index);
  const button = view.kind === "spectrogram" && el("button", { title, onclick: toggle }, "Listen");
  const strip = { view, canvas, button, node: el("div", { class: `view ${view.kind}` }, canvas, button), boxes: [] };
  strip.draw = () => (strip.boxes = drawStrip(strip, card.source, card.channel));
  strip.refresh = paced(Math.min(view.shown_s * 20, 1000), async () => {
    const channel = card.channel;
    strip.picture = { ...(await getPicture(`api/strip?${query(card, index)}`)), channel };
    strip.draw();
  });
  canvas.onclick = ({ offsetX: x, offsetY: y }) => {
    const hit = strip.boxes.findLast(({ box }) => x > box[0] - 8 && x < box[2] + 8 && y > box[1] - 8 && y < box[3] + 8);
    if (hit) openCall(hit.call);
    else if (view.kind === "waterfall") setChannel(card, (1 - y / canvas.clientHeight) * card.source.stream.channels);
  };
  return strip;
}

function makeCard(source, layout) {
  const { stream } = source;
  const card = { source, layout, channel: stream?.medium === "fibre" ? stream.channels >> 1 : 0 };
  const most = (stream?.channels ?? 1) - 1;
  const onchange = () => setChannel(card, +card.picker.value);
  card.picker = el("input", { type: "number", min: 0, max: most, value: card.channel, onchange });
  card.strips = (stream?.views ?? []).map((view, index) => makeStrip(card, view, index));
  card.readings = el("ul", { class: "readings" });
  [card.summary, card.verdict] = [el("small", {}), el("small", {})];
  const picking = most && el("label", {}, "Channel", card.picker);
  const heading = el("h2", {}, source.name, card.summary, card.verdict, picking);
  card.node = el("section", { class: "card" }, heading, ...card.strips.map((strip) => strip.node), card.readings);
  card.node.style.flexGrow = card.strips.length;
  return card;
}

export function showSources(watch) {
  let changed = cards.size !== watch.sources.length;
  for (const source of watch.sources) {
    const layout = JSON.stringify(source.stream && [source.stream.channels, source.stream.views]);
    if (cards.get(source.name)?.layout !== layout) {
      cards.set(source.name, makeCard(source, layout));
      changed = true;
    }
    cards.get(source.name).source = source;
  }
  if (changed) {
    for (const name of cards.keys()) if (!watch.sources.some((source) => source.name === name)) cards.delete(name);
    byId("sources").replaceChildren(...[...cards.values()].map((card) => card.node));
  }
  for (const card of cards.values()) {
    setText(card.summary, summary(card.source));
    const [words, className] = verdict(card.source);
    setText(Object.assign(card.verdict, { className }), words);
    setChildren(card.readings, readings(card.source).map(([text, kind]) => el("li", { class: kind }, text)));
    if (!document.hidden) for (const strip of card.strips) strip.draw();
  }
}

export function refreshSources() {
  for (const card of cards.values()) for (const strip of card.strips) strip.refresh();
}
