// Every page works without this script. It adds keyboard shortcuts, and keeps a page current.
"use strict";

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const status = one("#updates");

// With this cookie, the server sends a page without waiting for its slow parts.
document.cookie = "novapay_script=1; path=/; samesite=lax; max-age=31536000";

async function fetched(url) {
  const response = await fetch(url, { headers: { "X-Whole-Page": "1" } });
  // The session has ended, so the answer is the login page.
  if (response.redirected) return location.reload();
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// A part in which the user has typed or chosen something is never replaced.
function isInUse(part) {
  const isChanged = (input) => input.checked !== input.defaultChecked || input.value !== input.defaultValue;
  const isPicked = (option) => option.selected && !option.defaultSelected && option.index > 0;
  return all("input:not([type=hidden], [data-all])", part).some(isChanged) || all("option", part).some(isPicked);
}

function replace(part, fresh) {
  if (!fresh || part.isEqualNode(fresh) || isInUse(part)) return;
  const focusable = "a, button, input:not([type=hidden])";
  const focused = part.contains(document.activeElement) && document.activeElement;
  const isSame = (each) => ["href", "name", "value"].every((name) => each[name] === focused[name]);
  const opened = all("details[open] summary", part).map((each) => each.textContent);
  for (const each of all("summary", fresh)) each.parentNode.open ||= opened.includes(each.textContent);
  part.replaceWith(fresh);
  if (focused) all(focusable, fresh).find(isSame)?.focus();
}

async function refresh() {
  const page = await fetched(location.href);
  if (!page) return;
  const wasEmpty = one("[data-placeholder]");
  document.title = page.title;
  status.dataset.url = one("#updates", page)?.dataset.url ?? status.dataset.url;
  for (const part of all(isInUse(one("#content")) ? "[data-part]" : "#content, #footer")) {
    replace(part, page.getElementById(part.id));
  }
  if (wasEmpty && location.hash) document.getElementById(location.hash.slice(1))?.scrollIntoView();
  delete one("main").dataset.incomplete;
}

const pending = () => all("[data-status=pending]", status).length;

async function watchStatus() {
  try {
    const before = pending();
    const fresh = !document.hidden && (await fetched(status.dataset.url));
    // A screen reader announces each change, so an unchanged status is left alone.
    if (fresh && !one("main", fresh) && fresh.body.textContent.trim() !== status.textContent.trim()) {
      status.replaceChildren(...fresh.body.childNodes);
      if (pending() < before && one("#content [data-part]")) await refresh();
    }
  } finally {
    setTimeout(watchStatus, pending() ? 1500 : 5000);
  }
}

if (status) {
  setTimeout(watchStatus, pending() ? 1500 : 5000);
  if (one("[data-incomplete]")) refresh();
}

// Shortcuts. An element with data-key is activated by that key.
const shortcuts = one("#shortcuts");
function applyShortcutSetting() {
  document.body.classList.toggle("no-shortcuts", !shortcuts.checked);
  localStorage.shortcuts = shortcuts.checked ? "on" : "off";
}
if (shortcuts) {
  shortcuts.checked = localStorage.shortcuts !== "off";
  shortcuts.addEventListener("change", applyShortcutSetting);
  applyShortcutSetting();
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input:not([type=checkbox], [type=radio])");
  if (isTyping && event.key === "Escape") event.target.blur();
  if (!shortcuts?.checked || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const target = all("[data-key]").find((each) => each.dataset.key === event.key);
  const row = event.target.closest(".rows tbody tr");
  if (target) {
    target.focus();
    target.click();
    if (target.dataset.then) document.getElementById(target.dataset.then).focus();
  } else if (event.key === "j" || event.key === "k") {
    const rows = all(".rows tbody tr");
    rows[row ? rows.indexOf(row) + (event.key === "j" ? 1 : -1) : 0]?.querySelector("a.row").focus();
  } else if (event.key === "x" && row) {
    one("[type=checkbox]", row)?.click();
  } else {
    return;
  }
  event.preventDefault();
});

document.addEventListener("click", (event) => {
  if (event.target.matches("[data-back]")) history.back();
});

document.addEventListener("change", ({ target }) => {
  if (target.dataset.all) {
    for (const box of all(`[name="${target.dataset.all}"]`, target.form)) box.checked = target.checked;
  }
  if (target.dataset.mostBytes) {
    const isTooLarge = target.files[0]?.size > Number(target.dataset.mostBytes);
    target.setCustomValidity(isTooLarge ? `The limit is ${target.dataset.mostBytes / 2 ** 20} MiB.` : "");
    target.reportValidity();
  }
});

// A preview can take a few seconds, so the button shows that it was pressed.
document.addEventListener("submit", (event) => event.submitter?.setAttribute("aria-busy", "true"));
addEventListener("pageshow", () => all("[aria-busy]").forEach((each) => each.removeAttribute("aria-busy")));
