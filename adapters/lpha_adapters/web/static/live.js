// Asks the dashboard what this page should show, again and again.
"use strict";

const PAUSE = 500; // milliseconds between an answer and the next question
const PATIENCE = 5000;

const plots = document.getElementById("timeline");
const timeline = typeof Timeline === "undefined" ? null : new Timeline(plots, "Live");

// Changes only what differs, so that a click, a selection or the focus survives an update.
function patch(present, wanted) {
  const [olds, news] = [[...present.childNodes], [...wanted.childNodes]];
  for (const extra of olds.slice(news.length)) extra.remove();
  news.forEach((node, k) => {
    if (!olds[k]) present.append(node);
    else if (olds[k].cloneNode().isEqualNode(node.cloneNode())) patch(olds[k], node);
    else olds[k].replaceWith(node);
  });
}

function show(view) {
  document.title = view.title;
  for (const [id, html] of Object.entries(view.parts)) {
    const template = Object.assign(document.createElement("template"), { innerHTML: html });
    patch(document.getElementById(id), template.content);
  }
  plots.hidden = !view.timeline;
  plots.classList.toggle("stale", Boolean(view.stale));
  if (view.timeline && timeline && !timeline.isZoomed) timeline.show(view.timeline);
}

async function refresh() {
  const view = await fetch(`view${location.search}`, { signal: AbortSignal.timeout(PATIENCE) })
    .then((response) => response.json())
    .catch(() => null);
  setTimeout(refresh, PAUSE);
  document.getElementById("lost").hidden = Boolean(view);
  document.body.classList.toggle("is-lost", !view);
  if (view) show(view);
  else document.title = "⚠ No connection · lpha";
}

refresh();
