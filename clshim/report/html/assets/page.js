// Brings the page to life. Without scripts, all but the flame graph can still be read.
function unfoldLinkedFinding() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

// After Back, a browser puts the controls as they were, but late and without an event.
function onceRestored(act) {
  addEventListener("pageshow", () => setTimeout(act));
}

document.querySelectorAll(".table").forEach(setUpTable);
for (const section of document.querySelectorAll("#flames")) new FlameGraph(section);
addEventListener("hashchange", unfoldLinkedFinding);
unfoldLinkedFinding();
