// Keeps the parts of a page that are marked data-live up to date. Every page works without it.

const PAUSE_MS = 2000;
/** A page whose only live part is the notice about the manager takes it from here, and is not made again. */
const NOTICE_PAGE = "/unattended";

/** What the server last sent for each part, by id. @type {Map<string, string>} */
const sent = new Map();

/**
 * At phone width a row becomes a card, and each cell shows its column's name.
 * @param {ParentNode} root
 */
function nameCells(root) {
  for (const table of root.querySelectorAll("table.list")) {
    const names = [...table.querySelectorAll("thead tr > *")].map((cell) => cell.textContent ?? "");
    for (const cell of table.querySelectorAll("tbody td:not([colspan])")) {
      if (cell instanceof HTMLTableCellElement) cell.dataset.column = names[cell.cellIndex];
    }
  }
}

/**
 * @param {Element} part
 * @param {Element} fresh
 */
function replace(part, fresh) {
  const focused = part.contains(document.activeElement) ? document.activeElement?.id : undefined;
  const open = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  const scrolled = part.querySelector(".scroll")?.scrollLeft ?? 0;
  sent.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  nameCells(part);
  for (const id of open) document.getElementById(id)?.setAttribute("open", "");
  part.querySelector(".scroll")?.scrollTo(scrolled, 0);
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

/** @returns {Promise<boolean>} Whether the console answered with the page. */
async function refresh() {
  const source = new URL(sent.size > 1 ? location.href : NOTICE_PAGE, location.href);
  // Another tab may have chosen another language since the rest of this page was drawn.
  source.searchParams.set("lang", document.documentElement.lang);
  const reply = await fetch(source, { headers: { "Refit-Refresh": "1" }, signal: AbortSignal.timeout(30_000) });
  if (!reply.ok) return false;
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const selection = getSelection();
  for (const fresh of page.querySelectorAll("[data-live]")) {
    const part = document.getElementById(fresh.id);
    if (!part || sent.get(part.id) === fresh.innerHTML) continue;
    const isInUse = part.matches(":active") || (selection?.type === "Range" && selection.containsNode(part, true));
    if (!isInUse) replace(part, fresh);
  }
  return true;
}

async function keepUpdating() {
  const started = performance.now();
  if (!document.hidden) {
    const answered = await refresh().catch(() => false);
    document.getElementById("offline")?.toggleAttribute("hidden", answered);
  }
  // A slow cluster is asked less often.
  setTimeout(keepUpdating, Math.max(PAUSE_MS, 2 * (performance.now() - started)));
}

for (const part of document.querySelectorAll("[data-live]")) sent.set(part.id, part.innerHTML);
nameCells(document);
if (sent.size > 0) setTimeout(keepUpdating, PAUSE_MS);

// This also turns the answer to a form into a plain page, so that Reload and Back do not send the form again.
history.replaceState(null, "", document.getElementById("saved") ? location.pathname : location.href);

// The second click of a double click may land on the next page, where Pause has become Resume.
document.addEventListener("click", (event) => {
  const isButton = event.target instanceof Element && event.target.closest("button, .button");
  if (isButton && event.detail > 1) event.preventDefault();
});
document.getElementById("back")?.addEventListener("click", (event) => {
  if (!document.referrer.startsWith(location.origin) || history.length < 2) return;
  event.preventDefault();
  history.back();
});
