// The alarm, and all else that the page plays.

import { byId, setText } from "./dom.js";

export const audio = new AudioContext({ sampleRate: 48000 });

const TUNES = {
  notice: { notesHz: [660, 880], level: 0.12 },
  call: { notesHz: [880, 1175, 880], level: 0.25, againMs: 15000 },
  urgent: { notesHz: [988, 740, 988, 740, 988], level: 0.4, againMs: 2500 },
};

let silenced = new Set();
let sounding = new Map();
let playedAt = -Infinity;

export function chime(name) {
  if (audio.state !== "running") return;
  TUNES[name].notesHz.forEach((frequency, index) => {
    const at = audio.currentTime + 0.17 * index;
    const tone = new OscillatorNode(audio, { frequency, type: "triangle" });
    const envelope = new GainNode(audio, { gain: 0 });
    envelope.gain.setTargetAtTime(TUNES[name].level, at, 0.004);
    envelope.gain.setTargetAtTime(0, at + 0.1, 0.03);
    tone.connect(envelope).connect(audio.destination);
    tone.start(at);
    tone.stop(at + 0.4);
  });
}

/** `causes` maps each present cause to its tune. A cause that was silenced sounds again if it ends and returns. */
export function soundAlarm(causes) {
  silenced = new Set([...silenced].filter((cause) => causes.has(cause)));
  const active = new Map([...causes].filter(([cause]) => !silenced.has(cause)));
  const fresh = [...active.keys()].some((cause) => !sounding.has(cause));
  sounding = active;
  byId("silence").hidden = !active.size;
  const tune = [...active.values()].includes("urgent") ? "urgent" : "call";
  if (active.size && performance.now() - playedAt > (fresh ? 1000 : TUNES[tune].againMs)) {
    playedAt = performance.now();
    chime(tune);
  }
}

export function silence() {
  for (const cause of sounding.keys()) silenced.add(cause);
  byId("silence").hidden = true;
}

function showSound() {
  const running = audio.state === "running";
  setText(byId("sound"), running ? "Test alarm" : "▲ Alarm is mute: click to arm");
  byId("sound").classList.toggle("attention", !running);
}

// Browsers let a page make sound only once it has been touched.
for (const gesture of ["click", "keydown"]) addEventListener(gesture, () => audio.resume());
audio.onstatechange = showSound;
byId("sound").onclick = () => audio.resume().then(() => chime("call"));
byId("silence").onclick = silence;
showSound();

/** Plays a socket's 16-bit audio until the function that it returns is called, or the socket closes. */
export function listen(path, onEnd) {
  const socket = new WebSocket(new URL(path, location.href.replace(/^http/, "ws")));
  let at = 0;
  socket.binaryType = "arraybuffer";
  socket.onclose = onEnd;
  socket.onmessage = ({ data }) => {
    if (at > audio.currentTime + 2) return;
    const samples = Float32Array.from(new Int16Array(data), (sample) => sample / 32768);
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: audio.sampleRate });
    buffer.copyToChannel(samples, 0);
    const player = new AudioBufferSourceNode(audio, { buffer });
    player.connect(audio.destination);
    if (at < audio.currentTime) at = audio.currentTime + 0.3;
    player.start(at);
    at += buffer.duration;
  };
  return () => socket.close();
}
