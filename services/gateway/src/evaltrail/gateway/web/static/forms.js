// A form with data-api="VERB path" is sent as JSON. A field's name is its place in the body, with
// dots, and ends in [] if it is one of a list. {name} in a path or a name takes that field's value.
//
// On a field:  data-as       text, number, json, list, numbers, or value (text, unless it is JSON)
//              data-empty    the JSON to send if it is empty; otherwise it is left out
// On the form: data-then     where to go afterwards; default: this page again
//              data-done     a message to show in place of going anywhere
//              data-confirm, data-changes-only, data-reveals (a field of the reply, shown once)
//
// Its method is "dialog", so that without this script it sends nothing, and no secret gets into a URL.
// A field must not share its name with a property of forms, such as "dataset", which it would hide.

import { Raw, call, element, sentence } from "./api.js";

function isJson(text) {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

const split = (text) => text.split(",").map((part) => part.trim()).filter(Boolean);

const READERS = {
  text: (text) => text,
  number: Number,
  list: split,
  numbers: (text) => split(text).map(Number),
  value: (text) => (/^\s*[[{]/.test(text) && isJson(text) ? new Raw(text) : text),
  json(text, field) {
    if (!isJson(text)) throw new Error(`${field.labels[0].firstChild.data} is not valid JSON`);
    return new Raw(text);
  },
};

function isChanged(field) {
  if (field.type === "hidden") return true;
  if (field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.options ? !field.selectedOptions[0]?.defaultSelected : field.value !== field.defaultValue;
}

function put(body, keys, value) {
  const last = keys.at(-1);
  const owner = keys.slice(0, -1).reduce(
    (parent, key, index) => (parent[key] ??= keys.length - 2 > index && /^\d+$/.test(keys[index + 1]) ? [] : {}),
    body,
  );
  if (last.endsWith("[]")) (owner[last.slice(0, -2)] ??= []).push(value);
  else owner[last] = value;
}

export function bodyOf(form) {
  const fields = [...form.querySelectorAll("[name]:enabled")].filter((field) => field.name);
  const patterns = [form.dataset.api, ...fields.map((field) => field.name)].join(" ");
  const body = {};
  for (const field of fields) {
    if (patterns.includes(`{${field.name}}`)) continue;
    if ("changesOnly" in form.dataset && !isChanged(field)) continue;
    const text = field.type === "checkbox" && !field.checked ? "" : field.value;
    const { as = "text", empty } = field.dataset;
    if (text === "" && empty === undefined) continue;
    const keys = field.name.split(".").map((key) => filled(key, form));
    put(body, keys, text === "" ? new Raw(empty) : READERS[as](text, field));
  }
  return body;
}

function filled(pattern, form, reply = {}, escape = String) {
  return pattern.replace(/\{(\w+)\}/g, (_, name) => escape(reply[name] ?? form.elements.namedItem(name).value));
}

function toast(text) {
  const note = element("p", text, "toast");
  note.role = "status";
  document.querySelector("main").append(note);
  setTimeout(() => note.remove(), 4000);
}

function reveal(secret) {
  const dialog = element("dialog", "", "reveal");
  const done = element("button", "I have copied it", "primary");
  dialog.ariaLabel = "Shown only once";
  dialog.append(element("h2", "Copy this now. It is shown only once."), element("pre", secret), done);
  document.body.append(dialog);
  dialog.showModal();
  done.onclick = () => dialog.close();
  return new Promise((resolve) => dialog.addEventListener("close", resolve));
}

export function showProblem(form, error) {
  const problem = element("p", sentence(error.message), "problem");
  problem.role = "alert";
  problem.dataset.ofSubmit = "";
  const button = form.querySelector("button:not([type])");
  (button.closest("form > .actions") ?? button).before(problem);
}

export const clearProblem = (form) => form.querySelector("[data-of-submit]")?.remove();

export async function submit(form) {
  const { api, then, confirm: question, done, reveals } = form.dataset;
  // One at a time, or a quick second key would score the row that the first is leaving.
  if (document.querySelector("[aria-busy]") || (question && !confirm(question))) return;
  clearProblem(form);
  form.ariaBusy = "true";
  try {
    const [verb, path] = api.split(" ");
    const reply = await call(verb, filled(path, form, {}, encodeURIComponent), bodyOf(form));
    if (reply.ok === false) throw new Error(reply.error);
    if (reply[reveals]) await reveal(reply[reveals]);
    if (!done) return then ? location.assign(filled(then, form, reply, encodeURIComponent)) : location.reload();
    form.closest("dialog").close();
    toast(done);
  } catch (error) {
    showProblem(form, error);
  }
  form.ariaBusy = null;
}
