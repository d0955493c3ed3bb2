// A live picture, with the calls and the gaps that lie in it.

import { docket } from "./calls.js";
import { cableAxis, drawBox, drawPicture, hatch, label, surface, ticks, verticalAxis } from "./drawing.js";
import { MARKS, hertz } from "./format.js";

/** On a cable, a call shows this many channels away from its own. */
const NEAR_CHANNELS = 25;
/** A picture that is further behind than this share of its width slides off, so that it cannot pass for live. */
const LATE = 0.12;

function drawGaps(pen, { view }, source, channel, toX, toY, height) {
  for (const gap of source.gaps.filter((each) => !each.detectors)) {
    const [left, right] = [Math.max(toX(gap.steady_s), 0), toX(gap.steady_end_s ?? Infinity)];
    const runs = gap.channels ?? [[0, source.stream.channels - 1]];
    for (const [first, last] of right > 0 ? runs : []) {
      if (view.kind === "waterfall") {
        hatch(pen, left, toY(last + 0.5), Math.max(right - left, 2), Math.max(toY(first - 0.5) - toY(last + 0.5), 2));
      } else if (first <= channel && channel <= last) {
        hatch(pen, left, 0, Math.max(right - left, 2), height);
        if (right - left > 110) label(pen, gap.cause, (left + right) / 2, height / 2, { align: "center", ink: "deaf" });
      }
    }
  }
}

function isShown(call, { view }, source, channel) {
  if (call.source !== source.name) return false;
  const inBand = call.low_hz < view.band_hz[1] && call.high_hz > view.band_hz[0];
  const near = source.stream.medium !== "fibre" || Math.abs(call.channel - channel) <= NEAR_CHANNELS;
  // A low call lies within a higher view's band too, as a line along its floor.
  return inBand && call.high_hz > view.band_hz[1] / 8 && (near || view.kind === "waterfall");
}

/** Returns where each call was drawn. */
export function drawStrip(strip, source, channel) {
  const { view, picture } = strip;
  const { pen, width, height } = surface(strip.canvas);
  if (!picture) return [];
  const shownS = picture.end_s - picture.start_s;
  const endS = Math.max(picture.end_s, source.steady_s - LATE * shownS);
  const toX = (time) => Math.min(width * (1 - (endS - time) / shownS), width);
  const waterfall = view.kind === "waterfall";
  if (waterfall || picture.channel === channel) drawPicture(pen, picture, toX(picture.start_s), width, height);
  const toY = waterfall ? cableAxis(pen, height, source.stream) : verticalAxis(pen, height, view.band_hz, hertz);
  drawGaps(pen, strip, source, channel, toX, toY, height);
  const boxes = [];
  const calls = [...docket.calls.values()].filter((call) => call.steady_end_s > endS - shownS && call.steady_s < endS);
  for (const call of calls.filter((each) => isShown(each, strip, source, channel))) {
    const [top, bottom] = waterfall ? [toY(call.channel) - 3, toY(call.channel) + 3] : [toY(call.high_hz), toY(call.low_hz)];
    const box = [toX(call.steady_s), Math.max(top, 5), toX(call.steady_end_s), Math.min(bottom, height - 5)];
    pen.lineWidth = call.id === docket.open?.id ? 2 : 1;
    drawBox(pen, box, call);
    boxes.push({ call, box });
    if (call.type === "detection") label(pen, MARKS[call.review], box[2] + 8, box[1] + 2, { ink: "mark" });
  }
  for (const ago of ticks(0, shownS, Math.max(width / 130, 4.5)).filter((value) => value && toX(endS - value) > 90)) {
    label(pen, `−${ago} s`, toX(endS - ago), height - 6, { align: "center" });
  }
  if (waterfall) label(pen, "◂", width - 7, toY(channel), { ink: "accent" });
  const caption = waterfall ? `${view.band_hz.map(Math.round).join("–")} Hz along the cable` : view.species.join(", ");
  label(pen, caption, 58, 9, { ink: "text" });
  return boxes;
}
