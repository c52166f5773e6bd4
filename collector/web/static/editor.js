// The editor works without script. This keeps its place on the page, and its text when a request fails.
import { reasonFor, swapIn } from "./page.js";

const banner = document.getElementById("stale");
const editor = () => document.getElementById("editor");
const WITH_A_VERDICT = ["check", "preview", "save", "propose", "merge", "replace"];
let isLeaving = false;

async function send(form, button) {
  const body = new URLSearchParams(new FormData(form, button));
  const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { Accept: "text/html" } });
  if (new URL(response.url).pathname.endsWith("/login")) throw new Error("You are signed out. Sign in from another tab");
  if (response.redirected) {
    isLeaving = true;
    return location.assign(response.url);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("editor")) throw new Error(`The server answered ${response.status}`);
  banner.hidden = true;
  swapIn(page);
  if (!response.ok || WITH_A_VERDICT.includes(body.get("action"))) document.getElementById("review").scrollIntoView();
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form !== editor()) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  // What was typed during a slow preview would be lost when the answer replaces the form.
  const inputs = form.querySelectorAll("input, textarea");
  form.ariaBusy = "true";
  for (const input of inputs) input.readOnly = true;
  try {
    await send(form, event.submitter);
  } catch (error) {
    banner.textContent = `${reasonFor(error)}. Your text is still here, so try again.`;
    banner.hidden = false;
  }
  form.ariaBusy = null;
  for (const input of inputs) input.readOnly = false;
});
addEventListener("input", () => (editor().dataset.unsaved = "yes"));
addEventListener("change", ({ target }) => {
  if (!target.dataset.readInto || !target.files.length) return;
  // Unlike File.text(), it heeds a byte order mark.
  const reader = new FileReader();
  reader.onload = () => (editor().elements[target.dataset.readInto].value = reader.result);
  reader.readAsText(target.files[0]);
});
addEventListener("click", (event) => {
  const [target, text] = [event.target, editor().elements.text];
  if (!target.dataset.line || text.type !== "textarea") return;
  event.preventDefault();
  const before = text.value.split("\n").slice(0, target.dataset.line);
  const end = before.join("\n").length;
  text.focus();
  text.setSelectionRange(end - before.at(-1).length, end);
  text.scrollTop = (before.length - 5) * parseFloat(getComputedStyle(text).lineHeight);
});
addEventListener("beforeunload", (event) => editor().dataset.unsaved && !isLeaving && event.preventDefault());
