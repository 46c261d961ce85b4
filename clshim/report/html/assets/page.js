// Brings the page to life. Without scripts, all but the flame graph can still be read.
function unfoldLinkedFinding() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

document.querySelectorAll(".table").forEach(setUpTable);
for (const section of document.querySelectorAll("#flames")) new FlameGraph(section);
addEventListener("hashchange", unfoldLinkedFinding);
unfoldLinkedFinding();
