// How well a source hears, in words.

import { count, hertz } from "./format.js";

const BEHIND_S = 15;
const REFERENCES = { "1 uPa": "dB re 1 µPa", "full scale": "dBFS", "native unit": "dB re 1 unit" };

const size = (runs) => runs.reduce((sum, [first, last]) => sum + last - first + 1, 0);

/** Why the source hears nothing, if it does not. */
export function deafness({ stream, outage, ended, faulty, lag_s }) {
  if (ended) return "ended";
  if (outage) return outage;
  if (!stream) return "no samples yet";
  if (lag_s > BEHIND_S) return `the search is ${Math.round(lag_s)} s behind`;
  const causes = new Set(faulty.map((run) => run[2]));
  return size(faulty) === stream.channels ? `every channel is ${[...causes].join(" or ")}` : null;
}

export function summary({ stream }) {
  if (!stream) return "";
  return `${stream.medium === "fibre" ? "fibre, " : ""}${count(stream.channels, "channel")} at ${hertz(stream.rate_hz)}`;
}

function channels({ faulty }) {
  return [...new Set(faulty.map((run) => run[2]))].map((cause) => {
    const runs = faulty.filter((run) => run[2] === cause);
    const names = runs.slice(0, 6).map(([first, last]) => (first === last ? first : `${first}–${last}`));
    const text = `▲ ${count(size(runs), "channel")} ${cause}: ${names.join(", ")}${runs.length > 6 ? ", …" : ""}`;
    return [text, "fault"];
  });
}

function hearing({ species, detector, masked, faded, lost_channels: lost, level_db, reference }) {
  const cause = faded ? "has lost the sea's sound" : "is masked by noise";
  if (masked) return [`▲ ${detector} ${cause}: ${species} may go unheard`, "fault"];
  if (lost.length) return [`▲ ${detector} cannot hear on ${count(lost.length, "channel")}: ${lost.join(", ")}`, "fault"];
  return level_db !== null && [`${detector} hears ${Math.round(level_db)} ${REFERENCES[reference]}`];
}

function noise({ invalid, spl_db, peak_db, strikes_24h, sel_cum_at_least_db }) {
  return [
    invalid ? [`No noise level: ${invalid}`, "warn"] : [`SPL ${spl_db.toFixed(0)}, peak ${peak_db.toFixed(0)} dB re 1 µPa`],
    strikes_24h && [`${count(strikes_24h, "strike")} in 24 h`],
    sel_cum_at_least_db && [`24 h SEL at least ${sel_cum_at_least_db.toFixed(1)} dB re 1 µPa²·s`],
  ];
}

/** Its text and its class, as is each of the readings. */
export function verdict(source) {
  const deaf = deafness(source);
  if (deaf) return [`▲ Deaf: ${deaf}`, "fault"];
  return source.faulty.length ? [`▲ ${size(source.faulty)} not searched`, "fault"] : ["✓ all searched", ""];
}

export function readings(source) {
  const deaf = deafness(source);
  const fresh = source.noise && source.steady_s - source.noise.steady_s < 60;
  const skipped = source.gaps.filter((gap) => gap.detectors && gap.steady_end_s === null);
  return [
    ...(deaf ? [] : channels(source)),
    ...skipped.map((gap) => [`▲ ${gap.detectors.join(", ")} not running: ${gap.cause}`, "fault"]),
    !deaf && source.lag_s > 3 && [`${Math.round(source.lag_s)} s behind`, "warn"],
    ...(deaf ? [] : source.hearing.map(hearing)),
    ...(fresh ? noise(source.noise) : []),
  ].filter(Boolean);
}
