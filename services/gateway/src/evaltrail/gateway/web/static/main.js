// What every page does. Pages are whole without it, except that their forms need it to write.

import { localTime } from "./api.js";
import { submit } from "./forms.js";
import { setUpImport } from "./importing.js";
import { followPreflight, followTimes } from "./planning.js";

const LIVE_PAUSE_MS = 1000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// A select with data-switch shows the groups whose data-for lists its value. A form's second one
// has a name there, which its groups repeat in data-of.
function applySwitch(select) {
  for (const group of all("[data-for]", select.form)) {
    if ((group.dataset.of ?? "") !== select.dataset.switch) continue;
    group.hidden = group.disabled = !group.dataset.for.split(" ").includes(select.value);
  }
}

function labelCells(table) {
  const headings = all("thead th", table).map((heading) => (heading.matches(".pick") ? "" : heading.textContent));
  for (const cell of all("td", table)) cell.dataset.heading = headings[cell.cellIndex];
}

function prepare() {
  for (const { dataset } of all("[data-address]")) history.replaceState(null, "", dataset.address);
  all(".even").forEach(labelCells);
  for (const time of all("time")) time.textContent = localTime(time.dateTime);
  all("[data-switch]").forEach(applySwitch);
  all("[data-import]").forEach(setUpImport);
  all("[data-preflight]").forEach(followPreflight);
  all("[data-when]").forEach(followTimes);
  if (document.querySelector("[data-live]")) setTimeout(refresh, LIVE_PAUSE_MS);
}

const isBusy = () =>
  document.querySelector("dialog[open], .menu[open], main form :focus") ||
  !getSelection().isCollapsed ||
  all(".filters > input").some((input) => input.value !== input.defaultValue);

async function refresh() {
  const response = document.hidden || isBusy() ? null : await fetch(location.href).catch(() => null);
  const text = response?.ok && (await response.text());
  if (!text || isBusy()) return setTimeout(refresh, LIVE_PAUSE_MS);
  document.querySelector("main").replaceWith(new DOMParser().parseFromString(text, "text/html").querySelector("main"));
  prepare();
}

function repeat(form) {
  const rows = all("[data-repeated]", form);
  const added = rows[0].cloneNode(true);
  for (const field of all("[name]", added)) {
    field.name = field.name.replace(".0.", `.${rows.length}.`);
    field.value = "";
  }
  rows.at(-1).after(added);
  added.querySelector("[name]").focus();
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.dataset.api) {
    event.preventDefault();
    submit(form);
  } else if ("oldestFirst" in form.dataset) {
    event.preventDefault();
    location.assign(`${form.action}?${new URLSearchParams([...new FormData(form)].reverse())}`);
  }
});

document.addEventListener("click", ({ target }) => {
  const { opens, closes, repeats } = target.closest("button")?.dataset ?? {};
  if (opens) document.getElementById(opens).showModal();
  if (closes !== undefined) target.closest("dialog").close();
  if (repeats !== undefined) repeat(target.form);
  for (const menu of all(".menu[open]")) menu.open = menu.contains(target);
});

document.addEventListener("change", ({ target }) => {
  if ("switch" in target.dataset) applySwitch(target);
  if (target.form && "submitOnChange" in target.form.dataset) target.form.submit();
});

document.addEventListener("keydown", (event) => {
  const { target, key, ctrlKey, metaKey, altKey } = event;
  if (key === "Enter" && (ctrlKey || metaKey)) return target.form?.requestSubmit();
  if (ctrlKey || metaKey || altKey || target.closest("input, textarea, select, dialog[open]")) return;
  const control = all("[data-key]").find((each) => each.dataset.key === key);
  if (!control) return;
  event.preventDefault();
  if (control.matches("input")) control.focus();
  else control.click();
});

// Going back must not show what a form has since changed.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("[aria-busy]") && location.reload());

prepare();
