// What the canvases share.

import { metres } from "./format.js";

const colours = new Map();

export function colour(name) {
  const root = document.documentElement;
  const key = `${root.dataset.theme} ${name}`;
  if (!colours.get(key)) colours.set(key, getComputedStyle(root).getPropertyValue(`--${name}`).trim());
  return colours.get(key);
}

/** A cleared context in CSS pixels. */
export function surface(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  const pixels = [width, height].map((length) => Math.round(length * devicePixelRatio));
  if (canvas.width !== pixels[0] || canvas.height !== pixels[1]) [canvas.width, canvas.height] = pixels;
  const pen = canvas.getContext("2d");
  pen.reset();
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, height };
}

const palettes = new Map();

function palette() {
  const ramp = colour("ramp");
  if (!palettes.has(ramp)) {
    const pen = new OffscreenCanvas(256, 1).getContext("2d");
    pen.fillStyle = pen.createLinearGradient(0, 0, 256, 0);
    ramp.split(/\s+/).forEach((stop, index, all) => pen.fillStyle.addColorStop(index / (all.length - 1), stop));
    pen.fillRect(0, 0, 256, 1);
    palettes.set(ramp, new Uint32Array(pen.getImageData(0, 0, 256, 1).data.buffer));
  }
  return palettes.get(ramp);
}

const scratch = new OffscreenCanvas(1, 1);

export function drawPicture(pen, { shades, rows, columns }, x, width, height) {
  const image = new ImageData(columns, rows);
  const [pixels, inks] = [new Uint32Array(image.data.buffer), palette()];
  for (let index = 0; index < shades.length; index++) pixels[index] = inks[shades[index]];
  [scratch.width, scratch.height] = [columns, rows];
  scratch.getContext("2d").putImageData(image, 0, 0);
  pen.drawImage(scratch, x, 0, width, height);
}

/** Text that stays legible over a picture. */
export function label(pen, text, x, y, { align = "left", ink = "muted" } = {}) {
  pen.save();
  Object.assign(pen, { textAlign: align, strokeStyle: colour("card"), lineWidth: 3, lineJoin: "round" });
  pen.setLineDash([]);
  pen.strokeText(text, x, y);
  pen.fillStyle = colour(ink);
  pen.fillText(text, x, y);
  pen.restore();
}

export function line(pen, points, ink, dash = []) {
  pen.strokeStyle = colour(ink);
  pen.setLineDash(dash);
  pen.beginPath();
  for (const point of points) pen.lineTo(...point);
  pen.stroke();
}

/** About `most` round numbers between two values. */
export function ticks(low, high, most) {
  const rough = Math.abs(high - low) / most || 1;
  const decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough);
  const first = Math.ceil(Math.min(low, high) / step);
  return Array.from({ length: Math.floor(Math.max(low, high) / step) - first + 1 }, (_, at) => (first + at) * step);
}

/** Labels the left edge, and returns the function from a value to its height. */
export function verticalAxis(pen, height, [low, high], format) {
  const toY = (value) => height * (1 - (value - low) / (high - low));
  for (const value of ticks(low, high, Math.max(height / 22, 3.5))) {
    if (toY(value) > 5 && toY(value) < height - 5) label(pen, format(value), 6, toY(value));
  }
  return toY;
}

/** As `verticalAxis`, for a cable, and from a channel to its height. */
export function cableAxis(pen, height, { channels, ends_m }) {
  verticalAxis(pen, height, ends_m ?? [0, channels], ends_m ? metres : (channel) => `ch ${channel}`);
  return (channel) => height * (1 - (channel + 0.5) / channels);
}

/** A box that stands clear of the call, so that it hides none of it. */
export function drawBox(pen, [left, top, right, bottom], call) {
  pen.strokeStyle = colour(call.review === "rejected" || call.type === "set_aside" ? "muted" : "mark");
  pen.setLineDash(call.review === "confirmed" ? [] : [4, 3]);
  pen.beginPath();
  pen.roundRect(left - 4, top - 4, right - left + 8, bottom - top + 8, 3);
  pen.stroke();
}

export function hatch(pen, left, top, width, height) {
  pen.save();
  pen.beginPath();
  pen.rect(left, top, width, height);
  pen.clip();
  Object.assign(pen, { strokeStyle: colour("deaf"), globalAlpha: 0.5 });
  pen.setLineDash([]);
  pen.beginPath();
  for (let x = Math.max(left, 0) - height; x < left + width; x += 9) {
    pen.moveTo(x, top + height);
    pen.lineTo(x + height, top);
  }
  pen.stroke();
  pen.restore();
}
