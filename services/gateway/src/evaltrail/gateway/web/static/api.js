// Calls to the REST API, and small helpers for showing what comes back.

// JSON that is sent as it was typed, so that large integers and the order of keys survive.
export class Raw {
  constructor(text) {
    this.text = text;
  }
}

function encode(value) {
  if (value instanceof Raw) return value.text;
  if (Array.isArray(value)) return `[${value.flatMap((each) => encode(each))}]`;
  if (typeof value !== "object") return JSON.stringify(value);
  return `{${Object.entries(value).map(([key, each]) => `${JSON.stringify(key)}:${encode(each)}`)}}`;
}

const keepDigits = (_key, value, { source } = {}) =>
  source && Math.abs(value) > Number.MAX_SAFE_INTEGER && typeof value === "number" ? JSON.rawJSON(source) : value;

export async function call(verb, path, body) {
  const response = await fetch(path.startsWith("/") ? path : `/api/v1/${path}`, {
    method: verb,
    headers: { "x-evaltrail-page": document.querySelector("header.top").dataset.project },
    body: body instanceof FormData ? body : encode(body),
  }).catch(() => {
    throw new Error("the server did not answer");
  });
  const reply = JSON.parse(await response.text(), keepDigits);
  if (!response.ok) throw Object.assign(new Error(reply.error.message), reply.error);
  return reply;
}

export function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

export const localTime = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// Shows the outcome of the newest call alone, whichever answers last.
export function latest(work, show) {
  let newest = 0;
  return async () => {
    const own = ++newest;
    const outcome = await work().catch((error) => error);
    if (own === newest) show(outcome);
  };
}
