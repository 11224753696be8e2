// The server renders every page whole. This keeps one fresh, sends its forms, and moves its graph.
"use strict";

const $ = (selector) => document.querySelector(selector);
const on = (type, selector, handle) =>
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element, event);
  });

// Patching. Elements stay the same objects, so focus, scrolling and typed text stay with them.

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh) || old.matches("dialog[open], .refusal")) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || (name === "style" && old.id === "viewport")) continue;
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
  if (!old.matches("textarea")) patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const kind = (element) => `${element.tagName}#${element.getAttribute("id") ?? ""}`;
  const unmatched = Map.groupBy(old.children, kind);
  const twins = new Map([...fresh.children].map((it) => [it, unmatched.get(kind(it))?.shift()]));
  for (const element of [...unmatched.values()].flat()) element.remove();
  let next = old.firstChild;
  const drop = () => {
    const gone = next;
    next = next.nextSibling;
    gone.remove();
  };
  for (const node of [...fresh.childNodes]) {
    const twin = node instanceof Text && next instanceof Text ? next : twins.get(node);
    // Text gives way, because an element that is moved loses its focus.
    while (twin && twin !== next && next instanceof Text) drop();
    if (twin && twin === next) next = next.nextSibling;
    else old.insertBefore(twin ?? node, next);
    if (twin) patch(twin, node);
  }
  while (next) drop();
}

function show(html) {
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const drawn = $("#viewport");
  const top = (form) => form.getBoundingClientRect().top;
  const decisions = [...document.querySelectorAll(".decision")].map((form) => [form, top(form)]);
  patch($("main"), fresh.querySelector("main"));
  // A request that has slid under the pointer must not take the click that was meant for another.
  for (const [form] of decisions.filter(([form, was]) => Math.abs(top(form) - was) > 30)) {
    form.animate({ pointerEvents: ["none", "none"], opacity: [0.3, 1] }, 1000);
  }
  document.title = fresh.title;
  if ($("#viewport") !== drawn) frame();
  return fresh;
}

function toast(text) {
  $("#toast").textContent = text;
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("#toast").textContent = ""), 8000);
}

// Live updates. A slow page is asked for less often, so that no tab keeps the server busy.

let paused = false;
let changes = 0; // A refresh that was under way during a change would bring back the past.

async function refresh() {
  const began = performance.now();
  const before = changes;
  if ($("main[data-live]") && !paused && !document.hidden) {
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
      if (response.redirected) throw 401; // To the host's sign-in page.
      if (!response.ok) throw response.status;
      const html = await response.text();
      if (before === changes && !paused) show(html);
      report("Live");
    } catch (status) {
      report({ 401: "Signed out", 404: "Gone" }[status] ?? "Offline");
    }
  }
  setTimeout(refresh, Math.min(Math.max(2000, 10 * (performance.now() - began)), 30000));
}

function report(state) {
  const button = $("#live");
  button.hidden = !$("main[data-live]");
  button.textContent = button.dataset.state = paused ? "Paused" : state;
}

on("click", "#live", () => {
  paused = !paused;
  report("Live");
});

// Forms. One that is refused keeps what was typed, and says why.

let sending = false;

on("submit", "form[method=post]", async (form, event) => {
  const button = event.submitter;
  if (button?.formMethod === "dialog") return;
  event.preventDefault();
  if (sending) return;
  sending = true;
  document.body.ariaBusy = "true";
  const refusal = form.querySelector(".refusal");
  const refuse = refusal ? (text) => (refusal.textContent = text) : toast;
  try {
    const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
    const body = new URLSearchParams(new FormData(form, button));
    const response = await fetch(address, { method: "POST", body });
    if (!response.headers.get("content-type")?.startsWith("text/html")) {
      return refuse((await response.json()).error.message);
    }
    const html = await response.text();
    changes += 1;
    refuse("");
    $("dialog[open]")?.close();
    const { pathname, searchParams } = new URL(response.url);
    if (response.redirected && pathname !== location.pathname) {
      // A redirect that does not say what was done may be to a sign-in page.
      if (searchParams.has("did")) $("#editor")?.removeAttribute("data-unsaved");
      return location.assign(response.url);
    }
    if (form.closest("dialog")) form.reset();
    toast(show(html).querySelector("#toast").textContent);
    if ($("#source")?.value !== body.get("graph")) $("#editor")?.setAttribute("data-unsaved", "");
    if (document.activeElement === document.body) $("main").focus({ preventScroll: true });
    report("Live");
  } catch {
    refuse("The server did not answer. Look whether the change was made before you repeat it.");
  } finally {
    sending = false;
    document.body.ariaBusy = null;
  }
});

// Half of a double click on "Pause" would land on "Resume".
on("click", "button[formaction]", (_, event) => event.detail > 1 && event.preventDefault());
on("click", "[data-opens]", (button) => document.getElementById(button.dataset.opens).showModal());

// The editor.

on("input", "#editor", (form) => form.setAttribute("data-unsaved", ""));
addEventListener("beforeunload", (event) => $("[data-unsaved]") && event.preventDefault());

on("click", "[data-seek]", (link, event) => {
  const source = $("#source");
  const id = JSON.stringify(link.dataset.seek);
  const ids = source.value.matchAll(/"id"\s*:\s*("(?:[^"\\]|\\.)*")/g);
  const found = [...ids].find((match) => match[1] === id);
  if (!found) return;
  event.preventDefault();
  source.focus();
  source.setSelectionRange(found.index, found.index + found[0].length);
  const line = source.value.slice(0, found.index).split("\n").length;
  source.scrollTop = (line - 4) * parseFloat(getComputedStyle(source).lineHeight);
});

// The graph.

const zoomOf = (viewport) => Number(viewport.style.getPropertyValue("--zoom")) || 1;

function fitting(viewport) {
  const { width, height } = viewport.firstElementChild.viewBox.baseVal;
  const room = parseFloat(getComputedStyle(viewport).maxHeight);
  return Math.min(viewport.clientWidth / width, room / height, 1);
}

function frame() {
  const viewport = $("#viewport");
  if (!viewport) return;
  const fit = fitting(viewport);
  viewport.style.setProperty("--zoom", fit > 0.62 ? fit : 0.8); // Any smaller cannot be read.
  const notable = ["failed", "finding", "waiting", "current", "changed", "added", "removed"];
  const selectors = [...notable.map((state) => `.is-${state}`), ".is-visited.kind-end", ".node"];
  const node = selectors.map((selector) => viewport.querySelector(selector)).find(Boolean);
  if (!node) return;
  const [it, view] = [node.getBoundingClientRect(), viewport.getBoundingClientRect()];
  viewport.scrollBy(
    it.x + it.width / 2 - view.x - view.width / 2,
    it.y + it.height / 2 - view.y - view.height / 2,
  );
}

on("click", "[data-zoom]", (button) => {
  const viewport = $("#viewport");
  const old = zoomOf(viewport);
  const zoom = Math.min(old * button.dataset.zoom || fitting(viewport), 2);
  const [x, y] = [viewport.clientWidth / 2, viewport.clientHeight / 2];
  const [left, top] = [viewport.scrollLeft + x, viewport.scrollTop + y];
  viewport.style.setProperty("--zoom", zoom);
  viewport.scrollTo((left * zoom) / old - x, (top * zoom) / old - y);
});

on("pointermove", "#viewport", (viewport, event) => {
  if (event.pointerType === "mouse" && event.buttons === 1) {
    viewport.scrollBy(-event.movementX, -event.movementY);
  }
});

on("click", "#viewport a[href^='#']", (link) => {
  const entry = document.getElementById(link.getAttribute("href").slice(1));
  entry?.querySelector("details")?.setAttribute("open", "");
});

// Keys, the theme, and the start.

document.addEventListener("keydown", (event) => {
  const modified = event.ctrlKey || event.metaKey;
  if (event.key === "/" && !modified && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    $("#find").focus();
  } else if (event.key === "s" && modified && $("#do-save")) {
    event.preventDefault();
    $("#do-save").click();
  }
});

const root = document.documentElement;
try {
  root.style.colorScheme = localStorage.getItem("durable-theme") ?? "";
} catch {} // A browser may refuse storage, and the system's theme is then good enough.

on("click", "#theme", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.style.colorScheme || system) === "dark" ? "light" : "dark";
  root.style.colorScheme = other === system ? "" : other;
  localStorage.setItem("durable-theme", root.style.colorScheme);
});

document.addEventListener("DOMContentLoaded", () => {
  const address = new URL(location);
  if (address.searchParams.has("did")) {
    address.searchParams.delete("did");
    history.replaceState(null, "", address);
    toast($("#toast").textContent);
  }
  frame();
  report("Live");
  setTimeout(refresh, 2000);
});
