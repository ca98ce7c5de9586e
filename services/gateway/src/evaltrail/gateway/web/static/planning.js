// What a run would cost and when a schedule would fire, shown while their forms are filled in.

import { call, counted, element, latest, localTime, sentence } from "./api.js";
import { bodyOf } from "./forms.js";

const PAUSE_MS = 300;

function follow(area, work, show) {
  const update = latest(work, show);
  let timer;
  area.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(update, PAUSE_MS);
  });
  update();
}

function describe(plan) {
  if (plan instanceof Error) return [element("p", sentence(plan.message), "muted")];
  const digits = { style: "currency", currency: "USD", maximumSignificantDigits: 2 };
  const cost = plan.estimatedCost === null ? "Cost unknown" : `About ${plan.estimatedCost.toLocaleString("en-US", digits)}`;
  return [
    element("strong", cost, "large"),
    element("p", `${counted(plan.plannedCalls, "call")} for ${counted(plan.itemCount, "item")} of version ${plan.datasetVersion}`),
    ...plan.variables.map(({ name, filledBy }) =>
      element("p", `{{${name}}} is filled by ${counted(filledBy, "item")}`, filledBy ? "muted" : "bad"),
    ),
    ...plan.problems.map((text) => element("p", sentence(text), "problem")),
    ...plan.warnings.map((text) => element("p", sentence(text), "notice")),
  ];
}

export function followPreflight(output) {
  const form = output.closest("form");
  const work = async () => call("POST", "runs:preflight", output.dataset.preflight ? bodyOf(form).run : bodyOf(form));
  follow(form, work, (plan) => output.replaceChildren(...describe(plan)));
}

export function followTimes(area) {
  area.querySelector("[data-own-zone]").value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  const work = async () => {
    const { at, every = {} } = bodyOf(area.form);
    return call("POST", "schedules:preview", { ...(at ? { at } : { every }), count: 3 });
  };
  follow(area, work, (preview) => {
    area.querySelector("[data-times]").textContent =
      preview instanceof Error ? sentence(preview.message) : `Next: ${preview.times.map(localTime).join("; ")}`;
  });
}
