// Keeps what has been typed in the editor, for as long as its tab is open.

/** The draft that has been sent to be saved, and that goes once the console says so. */
const SENT = "refit-sent";

/** @param {HTMLFormElement} form */
function fieldsOf(form) {
  const fields = new URLSearchParams();
  for (const [name, value] of new FormData(form)) fields.append(name, String(value));
  return fields;
}

/**
 * The console draws the form, since a draft may have other rows than the stored item.
 * @param {HTMLFormElement} form
 * @param {string} draft
 */
async function restore(form, draft) {
  const body = new URLSearchParams(draft);
  body.set("action", "restore");
  const reply = await fetch(location.pathname, { method: "POST", body, signal: AbortSignal.timeout(30_000) });
  const drawn = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById(form.id);
  if (drawn) form.replaceChildren(...drawn.childNodes);
}

/** @param {HTMLFormElement} form */
function keep(form) {
  const key = `refit-draft:${location.pathname}`;
  const draft = sessionStorage.getItem(key);
  const store = () => {
    // If there is no room for it, an older draft must not come back in its place.
    sessionStorage.removeItem(key);
    sessionStorage.setItem(key, fieldsOf(form).toString());
  };
  form.addEventListener("input", store);
  form.addEventListener("submit", ({ submitter }) => {
    if (submitter?.matches("[value=save], [value=delete]")) sessionStorage.setItem(SENT, key);
  });
  form.addEventListener("click", ({ target }) => {
    if (target instanceof Element && target.matches("[data-discard]")) sessionStorage.removeItem(key);
  });
  // A page from the browser's history would show an earlier state of the draft.
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

  if (form.hasAttribute("data-posted")) {
    store();
  } else if (draft) {
    form.inert = true;
    restore(form, draft).finally(() => {
      form.inert = false;
    });
  }
}

const sent = sessionStorage.getItem(SENT);
sessionStorage.removeItem(SENT);
if (sent && document.getElementById("saved")) sessionStorage.removeItem(sent);

// A draft may hold a secret value.
document.getElementById("sign-out")?.addEventListener("click", () => sessionStorage.clear());

const editor = document.getElementById("editor");
if (editor instanceof HTMLFormElement) keep(editor);

export {};
