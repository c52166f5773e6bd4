// The search box works without script. This shows its results while typing, and moves through them by key.
import { fetchPage } from "./page.js";

const form = document.getElementById("finder");
const box = document.getElementById("suggestions");
const STEPS = { ArrowDown: 1, ArrowUp: -1 };
let waiting;

async function suggest() {
  const words = form.q.value;
  const address = `${form.action}?${new URLSearchParams({ q: words, limit: 5 })}`;
  // If it fails, Enter still leads to the same page.
  const page = words.trim() && (await fetchPage(address).catch(() => null));
  if (words !== form.q.value) return;
  box.hidden = !page || !form.contains(document.activeElement);
  if (!page) return;
  for (const link of page.querySelectorAll("#results a")) link.href = new URL(link.getAttribute("href"), address);
  box.replaceChildren(...page.getElementById("results").childNodes);
}

form?.addEventListener("input", () => {
  clearTimeout(waiting);
  waiting = setTimeout(suggest, 200);
});
form?.addEventListener("keydown", (event) => {
  const stops = [form.q, ...box.querySelectorAll("a")];
  if (event.key === "Escape") {
    form.q.focus();
    box.hidden = true;
  } else if (event.key in STEPS && stops.length > 1) {
    event.preventDefault();
    box.hidden = false;
    stops.at((stops.indexOf(document.activeElement) + STEPS[event.key]) % stops.length).focus();
  }
});
for (const kind of ["focusin", "pointerdown"]) {
  addEventListener(kind, ({ target }) => form && !form.contains(target) && (box.hidden = true));
}
addEventListener("keydown", (event) => {
  if (!form || event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  form.q.select();
  form.q.focus();
});
