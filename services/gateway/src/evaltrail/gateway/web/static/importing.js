// The import page. Each change asks the server for a dry run, which is the preview.

import { call, counted, element, latest } from "./api.js";
import { clearProblem, showProblem } from "./forms.js";

const FIELDS = { input: "Input", expectedOutput: "Expected output", metadata: "Metadata", tags: "Tags", id: "Id", skip: "Skip" };

export function setUpImport(form) {
  const part = (name) => form.querySelector(`[data-${name}]`);
  const button = form.querySelector("button");
  let mapping = {};
  let isSubmitted = false;

  function send(isDryRun) {
    const body = new FormData(form);
    body.set("mapping", JSON.stringify(mapping));
    body.set("dryRun", isDryRun);
    return call("POST", form.dataset.import, body);
  }

  function showColumns(columns, chosen) {
    if (!part("mapping").hidden) {
      for (const select of part("mapping").elements) select.value = chosen[select.dataset.column] ?? select.value;
      return;
    }
    if (!columns.length) return;
    const labels = columns.map((column) => {
      const [label, select] = [element("label", column), element("select", "")];
      select.append(...Object.entries(FIELDS).map(([field, name]) => new Option(name, field)));
      select.value = chosen[column] ?? "metadata";
      select.dataset.column = column;
      select.onchange = () => (mapping[column] = select.value);
      label.append(select);
      return label;
    });
    part("mapping").querySelector("div").replaceChildren(...labels);
    part("mapping").hidden = false;
  }

  function showItems(items) {
    const rows = items.map((item) => {
      const row = element("tr", "");
      for (const value of [item.input, item.expectedOutput, item.tags?.join(", "), item.metadata]) {
        row.insertCell().append(element("div", typeof value === "string" ? value : JSON.stringify(value), "clamp"));
      }
      return row;
    });
    part("preview").querySelector("tbody").replaceChildren(...rows);
    part("preview").hidden = !rows.length;
  }

  function show(result) {
    const hasFailed = result instanceof Error;
    const { errors = [], preview = [] } = result;
    clearProblem(form);
    showItems(preview);
    part("errors").replaceChildren(...errors.map(({ line, message }) => element("li", `Line ${line}: ${message}`)));
    part("errors").hidden = !errors.length;
    button.disabled = hasFailed || !result.imported;
    part("outcome").textContent = hasFailed
      ? ""
      : `${counted(result.imported, "row")}: ${result.added} to add, ${result.changed} to change, ${result.removed} to archive.` +
        (result.failed ? ` ${counted(result.failed, "row")} will be left out.` : "");
    if (hasFailed) showProblem(form, result);
    showColumns(result.columns ?? JSON.parse(result.details?.columns ?? "[]"), result.mapping ?? {});
  }

  function finish({ datasetId, imported, failed }) {
    if (!failed) return location.assign(`/datasets/${datasetId}`);
    part("outcome").textContent = `Imported ${counted(imported, "row")}, and left out ${counted(failed, "row")}. `;
    part("outcome").append(Object.assign(element("a", "See the items"), { href: `/datasets/${datasetId}` }));
  }

  const preview = latest(() => send(true), (result) => isSubmitted || show(result));
  form.addEventListener("change", ({ target }) => {
    const { name, file } = form.elements;
    if (name && file.files.length) name.value ||= file.files[0].name.replace(/\.\w+(\.gz)?$/, "");
    if (target.name && !["mode", "name"].includes(target.name)) [mapping, part("mapping").hidden] = [{}, true];
    // The click that leaves the name's field may be on the button.
    if (target !== name) button.disabled = true;
    isSubmitted = false;
    if (file.files.length) preview();
  });
  document.addEventListener("dragover", (event) => event.preventDefault());
  document.addEventListener("drop", (event) => {
    event.preventDefault();
    form.elements.file.files = event.dataTransfer.files;
    form.elements.file.dispatchEvent(new Event("change", { bubbles: true }));
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    button.disabled = isSubmitted = true;
    send(false).then(finish, show);
  });
}
