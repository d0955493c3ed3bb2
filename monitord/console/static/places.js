// Where things are: the plan view, and bearings against time.

import { docket } from "./calls.js";
import { byId, setText } from "./dom.js";
import { colour, label, line, surface, ticks } from "./drawing.js";
import { metres } from "./format.js";

const METRES_A_DEGREE = 111195;
const PLAN_S = 300;
const PLAN_CALLS = 6;
const BEARINGS_S = 1800;

let zoom = 1;

const radians = (degrees) => (degrees * Math.PI) / 180;
const standing = (watch, withinS) =>
  [...docket.calls.values()]
    .filter((call) => call.review === "confirmed" || (call.review === "unreviewed" && call.type === "detection"))
    .filter((call) => call.steady_s > watch.steady_s - withinS)
    .sort((one, other) => one.steady_s - other.steady_s);

function circle(pen, [x, y], radius, ink, { filled = false, dash = [] } = {}) {
  pen.strokeStyle = pen.fillStyle = colour(ink);
  pen.setLineDash(dash);
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  if (filled) pen.fill();
  else pen.stroke();
}

/** Metres east and north of `centre`. */
function offset(centre, { latitude, longitude }) {
  const east = ((longitude - centre.longitude + 540) % 360) - 180;
  return [east * METRES_A_DEGREE * Math.cos(radians(centre.latitude)), (latitude - centre.latitude) * METRES_A_DEGREE];
}

function drawShip(pen, [x, y], heading) {
  if (heading === null) return circle(pen, [x, y], 5, "text");
  pen.save();
  pen.translate(x, y);
  pen.rotate(radians(heading));
  pen.fillStyle = colour("text");
  pen.fill(new Path2D("M0-9L4-3V7H-4V-3z"));
  pen.restore();
}

function drawCall(pen, call, at, scale) {
  const dash = call.review === "confirmed" ? [] : [4, 3];
  if ("position_m" in call) circle(pen, at, Math.max((call.offset_m ?? 0) * scale, 4), "mark", { dash });
  const mirror = call.bearing_ambiguous ? [call.heading_deg - call.bearing_deg] : [];
  for (const angle of "true_bearing_deg" in call ? [call.true_bearing_deg, ...mirror].map(radians) : []) {
    line(pen, [at, [at[0] + 2000 * Math.sin(angle), at[1] - 2000 * Math.cos(angle)]], "mark", dash);
  }
}

function drawPlan(watch, centre) {
  const { ship, track, pile, sensors, zones } = watch.plan;
  const { pen, width, height } = surface(byId("plan"));
  const radii = watch.plan.centre ? [...new Set(zones.map((zone) => zone.radius_m))].sort((a, b) => a - b) : [];
  const reach = Math.max(...radii, ...sensors.map((sensor) => Math.hypot(...offset(centre, sensor))), 500);
  const scale = (zoom * (Math.min(width, height) / 2 - 14)) / reach;
  const at = (place) => offset(centre, place).map((m, axis) => (axis ? height / 2 - m * scale : width / 2 + m * scale));
  line(pen, [...track.map(([latitude, longitude]) => at({ latitude, longitude })), ...(ship ? [at(ship)] : [])], "muted");
  for (const radius of radii) {
    const stops = zones.some((zone) => zone.radius_m === radius && zone.kind === "shutdown");
    circle(pen, at(centre), radius * scale, stops ? "shutdown" : "muted", { dash: stops ? [] : [2, 4] });
  }
  const calls = standing(watch, PLAN_S).filter((call) => "latitude" in call);
  for (const call of calls.slice(-PLAN_CALLS)) {
    pen.globalAlpha = 1 - (0.8 * (watch.steady_s - call.steady_s)) / PLAN_S;
    drawCall(pen, call, at(call), scale);
  }
  pen.globalAlpha = 1;
  for (const radius of radii) label(pen, metres(radius), width / 2, height / 2 - radius * scale - 6, { align: "center" });
  for (const sensor of sensors) {
    if (ship && sensor.layback_m) line(pen, [at(ship), at(sensor)], "accent");
    circle(pen, at(sensor), 3.5, "accent", { filled: true });
    if (sensor.layback_m !== 0 && (!ship || Math.hypot(...offset(ship, sensor)) > 1)) {
      const [x, y] = at(sensor);
      const west = x < width / 2;
      label(pen, sensor.source, west ? x - 8 : x + 8, y, { ink: "accent", align: west ? "right" : "left" });
    }
  }
  if (pile) {
    pen.fillStyle = colour("text");
    pen.fillRect(at(pile)[0] - 4, at(pile)[1] - 4, 8, 8);
    label(pen, pile.name, at(pile)[0] + 9, at(pile)[1], { ink: "text" });
  }
  if (ship) drawShip(pen, at(ship), ship.heading_deg);
  label(pen, "↑ N", 8, 10);
  const bar = ticks(0, width / 4 / scale, 2).at(-1);
  line(pen, [[8, height - 6], [8 + bar * scale, height - 6]], "muted");
  label(pen, metres(bar), 8, height - 15);
  const motion = ship && [ship.heading_deg !== null && `${Math.round(ship.heading_deg)}°`, ship.speed_kn !== null && `${ship.speed_kn.toFixed(1)} kn`];
  setText(byId("plan-note"), ship ? motion.filter(Boolean).join(", ") : track.length ? "▲ no fix" : "");
}

function drawBearings(watch, calls) {
  const { pen, width, height } = surface(byId("bearings"));
  const sided = calls.some((call) => !call.bearing_ambiguous);
  const spanS = [120, 300, 600, BEARINGS_S].find((span) => calls[0].steady_s > watch.steady_s - span);
  const [left, right, top, bottom] = [40, width - 10, 8, height - 18];
  const toY = (degrees) => top + ((bottom - top) * degrees) / (sided ? 360 : 180);
  const toX = (time) => right - ((right - left) * (watch.steady_s - time)) / spanS;
  for (const degrees of sided ? [0, 90, 180, 270, 360] : [0, 45, 90, 135, 180]) {
    line(pen, [[left, toY(degrees)], [right, toY(degrees)]], "line");
    label(pen, `${degrees}°`, left - 5, toY(degrees), { align: "right" });
  }
  label(pen, `−${spanS / 60} min`, left, height - 7);
  label(pen, "now", right, height - 7, { align: "right" });
  for (const call of calls) {
    const folded = Math.min(call.bearing_deg, 360 - call.bearing_deg);
    const ink = call.id === docket.open?.id ? "text" : "mark";
    for (const degrees of !call.bearing_ambiguous ? [call.bearing_deg] : sided ? [folded, 360 - folded] : [folded]) {
      circle(pen, [toX(call.steady_s), toY(degrees)], 2.5, ink, { filled: call.review === "confirmed" });
    }
  }
  setText(byId("bearings-note"), sided ? "clockwise from ahead" : "from ahead, either side");
}

export function showPlaces(watch) {
  const { centre, sensors, track } = watch.plan;
  const last = track.at(-1) && { latitude: track.at(-1)[0], longitude: track.at(-1)[1] };
  const middle = centre ?? sensors[0] ?? last;
  const calls = standing(watch, BEARINGS_S).filter((call) => "bearing_deg" in call);
  byId("plan-card").hidden = !middle;
  byId("bearings-card").hidden = !calls.length;
  byId("places").hidden = !middle && !calls.length;
  if (document.hidden) return;
  if (middle) drawPlan(watch, middle);
  if (calls.length) drawBearings(watch, calls);
}

byId("zoom").onclick = ({ target }) => {
  zoom = Math.min(Math.max(zoom * (target.dataset.by ?? 1), 1 / 32), 32);
  dispatchEvent(new Event("resize"));
};
