// The operator's name, and the records made under it.

import { postJson } from "./api.js";
import { ask, byId, setText, toast } from "./dom.js";
import { clock } from "./format.js";

let watch;

export const NOTE = { label: "Note", name: "note", maxlength: 2000 };
export const RANGE = { label: "Range from the sound source, m", name: "range_m", type: "number", min: 0, step: "any" };
export const speciesField = () => ({ label: "Species", name: "species", required: "", maxlength: 100, options: watch.species });

const isOnWatch = () => watch.on_watch.some((name) => name.toLowerCase() === localStorage.operator?.toLowerCase());

async function post(fields) {
  try {
    const record = await postJson("api/records", { operator: localStorage.operator, ...fields });
    const what = (record.action ?? record.verdict).replace("_", " ");
    if (record.seq === null) toast(`Not stored yet: ${what}. The ledger cannot be written.`, true);
    else toast(`Logged ${what} at ${clock(record.time, record.steady_s)}`);
    dispatchEvent(new Event("recorded"));
    return record;
  } catch (error) {
    if (!error.status) error.message += " Note the time on paper: this may not be on record.";
    throw error;
  }
}

function signOn() {
  return ask({
    title: "Sign on",
    text: "Everything that you log is kept under this name.",
    fields: [{ label: "Name", name: "operator", required: "", maxlength: 100, value: localStorage.operator }],
    button: "Sign on",
    submit: async ({ operator = "" }) => {
      localStorage.operator = (await post({ action: "sign_on", operator })).operator;
    },
  });
}

/** Adds a record, after the `form` if there is one. Resolves to whether it was taken. */
export async function log(fields, form) {
  if (!localStorage.operator && !(await signOn())) return false;
  if (form) return ask({ button: "Log", ...form, submit: (values) => post({ ...fields, ...values }) });
  try {
    return Boolean(await post(fields));
  } catch (error) {
    toast(error.message, true);
    return false;
  }
}

function formOf(action, name) {
  const state = document.body.dataset.state;
  if (action === "heard" || action === "sighted") {
    return { title: `Animal ${action}`, fields: [speciesField(), RANGE, NOTE] };
  }
  if (action === "override") {
    const text = "It is kept beside the state, and does not change it.";
    return { title: "Override", text, fields: [{ ...NOTE, label: "Reason", required: "" }] };
  }
  if (["soft_start", "full_power"].includes(action) && !["clear", "none"].includes(state)) {
    const text = `The state is ${byId("state").textContent.toLowerCase()}. If it has begun even so, log it: the report will flag it.`;
    return { title: `${name} without clearance`, text, fields: [NOTE], button: "Log it anyway" };
  }
  return null;
}

byId("operations").onclick = async ({ target }) => {
  const { action } = target.dataset;
  if (!action || !watch) return;
  target.disabled = true;
  await log({ action }, formOf(action, target.textContent));
  target.disabled = false;
};

byId("operator").onclick = async () => {
  if (!watch) return;
  if (!isOnWatch()) return signOn();
  const form = { title: `Sign off ${localStorage.operator}?`, fields: [NOTE], button: "Sign off" };
  if (await log({ action: "sign_off" }, form)) localStorage.removeItem("operator");
};

export function showOperator(present) {
  watch = present;
  setText(byId("operator"), isOnWatch() ? `Sign off ${localStorage.operator}` : "Sign on");
  byId("operator").classList.toggle("attention", !watch.on_watch.length);
  for (const action of ["soft_start", "full_power"]) {
    byId("operations").querySelector(`[data-action=${action}]`).ariaPressed = watch.activity === action;
  }
}
