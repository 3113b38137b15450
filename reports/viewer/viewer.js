// Comforts only: every page works without this script.
"use strict";

const FOLLOW_MILLISECONDS = 1500;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

for (const select of all("select")) select.addEventListener("change", () => select.form.requestSubmit());

// An address says only what was chosen.
document.querySelector("form")?.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const selector = { j: "[rel=next]", k: "[rel=prev]", "/": "[name=q]" }[event.key];
  const element = selector && document.querySelector(selector);
  if (!element) return;
  event.preventDefault();
  element.href ? element.click() : element.focus();
});

// In a trial, mark the words that were searched for, and unfold the texts that hold them.
function markSearch() {
  const query = new URLSearchParams(location.search).get("q")?.toLowerCase() ?? "";
  const terms = [...query.matchAll(/"([^"]+)"|(\S+)/g)].map((match) => match[1] ?? match[2]);
  const columns = document.getElementById("columns");
  if (!columns || !terms.length || !CSS.highlights) return;
  const found = new Highlight();
  const texts = document.createTreeWalker(columns, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode;
    const text = node.data.toLowerCase();
    for (const term of terms) {
      for (let at = text.indexOf(term); at >= 0; at = text.indexOf(term, at + term.length)) {
        found.add(new StaticRange({ startContainer: node, startOffset: at, endContainer: node, endOffset: at + term.length }));
        node.parentElement.closest("details")?.setAttribute("open", "");
      }
    }
  }
  CSS.highlights.set("found", found);
}

// While a run is live, fetch this page again and swap the parts that have changed.
const served = new Map(all("[data-live]").map((part) => [part.id, part.innerHTML]));

async function follow() {
  let live = true;
  try {
    const response = await fetch(location.href);
    if (!response.ok) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    live = "follow" in page.body.dataset;
    for (const fresh of all("[data-live]", page)) {
      if (served.get(fresh.id) === fresh.innerHTML) continue;
      served.set(fresh.id, fresh.innerHTML);
      const part = document.getElementById(fresh.id);
      const unfolded = all("details", part).map((fold) => fold.open);
      all("details", fresh).forEach((fold, place) => (fold.open = unfolded[place] ?? false));
      part.replaceWith(fresh);
      markSearch();
    }
  } catch {
    // The viewer may have been stopped, and may come back.
  }
  if (live) setTimeout(follow, FOLLOW_MILLISECONDS);
}

markSearch();
if ("follow" in document.body.dataset) setTimeout(follow, FOLLOW_MILLISECONDS);
