// Numbers and times as the operator reads them.

const two = (number) => String(number).padStart(2, "0");

export function duration(seconds) {
  const whole = Math.max(Math.ceil(seconds), 0);
  const tail = `${two(Math.floor(whole / 60) % 60)}:${two(whole % 60)}`;
  return whole >= 3600 ? `${Math.floor(whole / 3600)}:${tail}` : tail;
}

/** UTC, or the time into a recording that has no date. */
export const clock = (iso, steadyS) => (iso ? iso.slice(11, 19) : `+${duration(Math.floor(steadyS))}`);

/** With the date too, unless that is the date of `now`. */
export function moment(iso, steadyS, now) {
  const date = iso && iso.slice(0, 10) !== now?.slice(0, 10) ? `${iso.slice(0, 10)} ` : "";
  return date + clock(iso, steadyS);
}

const short = (number) => String(+number.toPrecision(3));

export const hertz = (hz) => (hz >= 1000 ? `${short(hz / 1000)} kHz` : `${short(hz)} Hz`);

export const metres = (m) => (Math.abs(m) >= 1000 ? `${+(m / 1000).toFixed(2)} km` : `${Math.round(m)} m`);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const MARKS = { unreviewed: "?", confirmed: "✓", rejected: "✕" };
