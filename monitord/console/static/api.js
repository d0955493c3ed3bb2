// Asking the daemon.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function request(path, { timeoutMs = 15000, ...options } = {}) {
  let response;
  try {
    response = await fetch(path, { ...options, signal: AbortSignal.timeout(timeoutMs) });
  } catch {
    throw new Refusal(0, "The daemon did not answer.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refusal(response.status, body.error);
}

export const getJson = async (path, options) => (await request(path, options)).json();

export const postJson = (path, body) =>
  getJson(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

/** A picture is one byte a pixel; what it spans comes in a header. */
export async function getPicture(path) {
  const response = await request(path);
  const about = JSON.parse(response.headers.get("X-Picture"));
  return { ...about, shades: new Uint8Array(await response.arrayBuffer()) };
}

/** Returns a function that runs `job` if it is not running and last started `everyMs` ago. */
export function paced(everyMs, job) {
  let busy = false;
  let started = -Infinity;
  return async (atOnce = false) => {
    if (atOnce) started = -Infinity;
    if (busy || performance.now() - started < everyMs) return;
    [busy, started] = [true, performance.now()];
    try {
      await job();
    } catch (error) {
      // The banner tells of a daemon that is gone; the next turn tries again.
      if (!(error instanceof Refusal)) throw error;
    } finally {
      busy = false;
    }
  };
}
