// Pages work without script. This adds local times, copying, hover values and refresh.
import { enhanceGraph } from "./graph.js";

const tip = document.getElementById("tip");
const stale = document.getElementById("stale");
const main = document.getElementById("main");
const clock = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", timeZoneName: "short", hourCycle: "h23" };
// What each card that loads after the page last showed, by its id.
const loaded = new Map();
let shownAt = new Date();

function local(timestamp) {
  const date = new Date(timestamp);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString(undefined, { ...clock, year });
}

function enhance(root) {
  for (const time of root.querySelectorAll("time")) {
    time.title = `${local(time.dateTime)} (${new Date(time.dateTime).toISOString()})`;
    if ("absolute" in time.dataset) time.textContent = local(time.dateTime);
  }
  for (const input of root.querySelectorAll("[data-timestamp]")) {
    if (!input.dataset.timestamp && !input.required) continue;
    const date = new Date(input.dataset.timestamp || Date.now());
    if (Number.isNaN(Number(date))) continue;
    input.value = input.dataset.shown = new Date(date - date.getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  }
  for (const button of root.querySelectorAll("[data-copy], [data-select-all]")) button.hidden = false;
  for (const holder of root.querySelectorAll("[data-load]")) loadInto(holder);
  enhanceGraph(root);
}

export async function fetchPage(address) {
  const response = await fetch(address, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(30000) });
  if (!response.ok) throw new Error(`The server answered ${response.status}`);
  if (new URL(response.url).pathname.endsWith("/login")) throw new Error("You are signed out");
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// The browser's own errors, such as a timeout, are of other kinds.
export const reasonFor = (error) => (error.name === "Error" ? error.message : "The collector does not answer");

async function loadInto(holder) {
  const link = [...holder.childNodes];
  // Or the page would jump at each refresh.
  holder.replaceChildren(...(loaded.get(holder.id) ?? link));
  const page = await fetchPage(holder.dataset.load).catch(() => null);
  // If it fails, the link leads to the same page, and nothing outdated stays.
  loaded.set(holder.id, page ? [...page.getElementById(holder.id).childNodes] : link);
  holder.replaceChildren(...loaded.get(holder.id));
  enhance(holder);
}

// Not its position, or the focus could land on a button that has moved there.
function identity(element) {
  const marks = ["id", "href", "name", "value", "aria-label"].map((name) => element.getAttribute(name));
  return JSON.stringify([element.tagName, marks, element.id ? "" : element.textContent]);
}

export function swapIn(page) {
  const all = (selector) => [...main.querySelectorAll(selector)];
  const focusable = "a, button, input, select, textarea, summary, [tabindex]";
  const focused = main.contains(document.activeElement) && identity(document.activeElement);
  const open = new Map(all("details[id]").map((element) => [element.id, element.open]));
  const scrolled = all("pre, .scroll").map((element) => [element.scrollLeft, element.scrollTop]);
  const [left, top, fresh] = [scrollX, scrollY, page.getElementById("main")];
  main.dataset.refresh = fresh.dataset.refresh;
  main.replaceChildren(...fresh.childNodes);
  document.title = page.title;
  for (const element of all("details[id]")) element.open = open.get(element.id) ?? element.open;
  enhance(main);
  all("pre, .scroll").forEach((element, index) => element.scrollTo(...(scrolled[index] ?? [0, 0])));
  all(focusable).find((element) => identity(element) === focused)?.focus({ preventScroll: true });
  scrollTo(left, top);
}

function warn(reason) {
  stale.textContent = `${reason}, so this page is as of ${local(shownAt)}.`;
  stale.hidden = false;
}

async function refresh() {
  if (!Number(main.dataset.refresh) || document.hidden) return;
  try {
    const page = await fetchPage(location.href);
    if ([...main.querySelectorAll("input, textarea, select")].some(isChanged) || !getSelection().isCollapsed) {
      if (Date.now() - shownAt > 120000) warn("Refreshing waits while you fill in a form or select text");
      return;
    }
    swapIn(page);
    [shownAt, stale.hidden] = [new Date(), true];
  } catch (error) {
    warn(reasonFor(error));
  }
}

function keepRefreshing() {
  const seconds = Number(main.dataset.refresh);
  if (seconds) setTimeout(() => refresh().then(keepRefreshing), seconds * 1000);
}

function isChanged(field) {
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((option) => option.defaultSelected));
  // Its value is set by this script.
  if (field.type === "datetime-local") return field === document.activeElement || Number(new Date(field.value || 0)) !== Number(new Date(field.dataset.shown || 0));
  return field.value !== field.defaultValue || field.checked !== field.defaultChecked;
}

function showTip(event) {
  const source = event.target.closest?.("[data-tip]");
  tip.hidden = !source;
  if (!source) return;
  const box = source.getBoundingClientRect();
  tip.textContent = (source.dataset.at ? `${local(source.dataset.at)}\n` : "") + source.dataset.tip;
  tip.style.left = `${Math.max(4, Math.min(box.left, innerWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${Math.max(4, box.top - tip.offsetHeight - 6)}px`;
}

addEventListener("pointerover", showTip);
addEventListener("focusin", showTip);
addEventListener("scroll", () => (tip.hidden = true));
document.addEventListener("visibilitychange", refresh);
addEventListener("click", async (event) => {
  if (!event.target.matches("[data-copy]")) return;
  const text = event.target.previousElementSibling;
  for (const button of main.querySelectorAll("[data-copy]")) button.textContent = "Copy";
  try {
    await navigator.clipboard.writeText(text.textContent);
    event.target.textContent = "Copied";
  } catch {
    // The clipboard is only offered over HTTPS and on loopback, and may be refused. It still holds the previous command.
    getSelection().selectAllChildren(text);
    event.target.textContent = "Not copied";
  }
});
addEventListener("change", ({ target }) => {
  if (!target.matches("[data-select-all]")) return;
  for (const box of target.closest("table").querySelectorAll("[name=ids]")) box.checked = target.checked;
});
addEventListener("formdata", ({ target, formData }) => {
  for (const input of target.querySelectorAll("[data-timestamp]")) {
    if (input.value) formData.set(input.name, new Date(input.value).toISOString());
  }
}, true);

enhance(main);
// The latest runs are at the right.
for (const grid of main.querySelectorAll(".scroll:has(.grid)")) grid.scrollLeft = grid.scrollWidth;
keepRefreshing();
