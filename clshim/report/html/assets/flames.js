// The flame graph. Its boxes are buttons, and only the one in focus is a tab stop.
class FlameGraph {
  static NARROWEST = 0.001;

  constructor(section) {
    this.section = section;
    this.canvas = section.querySelector(".flame");
    this.search = section.querySelector("[type=search]");
    this.roots = JSON.parse(section.querySelector("script").textContent).map(FlameGraph.treeOf);
    this.boxes = new Map(); // by button

    for (const choice of section.querySelectorAll(".choice"))
      choice.addEventListener("change", () => this.reset());
    this.search.addEventListener("input", () => this.highlight());
    this.canvas.addEventListener("keydown", (event) => this.steer(event));
    this.onBox("click", (box) => this.zoom(box));
    this.onBox("mouseover", (box) => this.describe(box));
    this.onBox("focusin", (box) => this.describe(box));
    this.reset();
  }

  // Each row comes after its caller's.
  static treeOf(rows) {
    const path = [];
    for (const [depth, name, bytes, count, colour, ink] of rows) {
      const caller = path[depth - 1];
      path[depth] = { depth, name, bytes, count, colour, ink, caller, callees: [] };
      caller?.callees.push(path[depth]);
    }
    return path[0];
  }

  static size(bytes) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    const power = bytes < 1024 ? 0 : Math.floor(Math.log2(bytes) / 10);
    const value = bytes / 1024 ** power;
    return `${value >= 100 ? Math.round(value) : Number(value.toPrecision(3))} ${units[power]}`;
  }

  static objects(count) {
    return `${count.toLocaleString("en")} object${count === 1 ? "" : "s"}`;
  }

  onBox(type, act) {
    this.canvas.addEventListener(type, ({ target }) => {
      if (this.boxes.has(target)) act(this.boxes.get(target));
    });
  }

  reset() {
    const [byBytes, byCount] = this.section.querySelectorAll("[name=measure]");
    this.root = this.roots[this.section.querySelector("[name=graph]:checked").value];
    byBytes.disabled = !this.root.bytes;
    byCount.checked ||= byBytes.disabled;
    this.measure = byCount.checked ? "count" : "bytes";
    this.draw(this.root);
  }

  zoom(box) {
    this.draw(box);
    box.button.focus();
  }

  draw(top) {
    this.boxes.clear();
    for (let box = top.caller; box; box = box.caller) this.place(box, 0, 1).className = "caller";
    this.placeWithCallees(top, 0, 1);
    top.button.tabIndex = 0;
    const depths = [...this.boxes.values()].map((box) => box.depth);
    this.canvas.style.setProperty("--rows", Math.max(...depths) + 1);
    this.canvas.replaceChildren(...this.boxes.keys());
    this.describe(top);
    this.highlight();
  }

  placeWithCallees(box, left, width) {
    this.place(box, left, width);
    box.callees.sort((a, b) => b[this.measure] - a[this.measure]);
    for (const callee of box.callees) {
      const share = (width * callee[this.measure]) / box[this.measure];
      if (share >= FlameGraph.NARROWEST) this.placeWithCallees(callee, left, share);
      left += share;
    }
  }

  place(box, left, width) {
    const button = (box.button = document.createElement("button"));
    const amount = this.measure === "bytes" ? FlameGraph.size(box.bytes) : FlameGraph.objects(box.count);
    button.textContent = button.title = `${box.name} · ${amount}`;
    button.tabIndex = -1;
    button.style.setProperty("--depth", box.depth);
    Object.assign(button.style, {
      left: `${left * 100}%`,
      width: `${width * 100}%`,
      background: box.colour,
      color: box.ink,
    });
    this.boxes.set(button, box);
    return button;
  }

  describe(box) {
    const share = Number(((100 * box[this.measure]) / this.root[this.measure]).toPrecision(3));
    this.section.querySelector(".readout").textContent =
      `${box.name}: ${FlameGraph.objects(box.count)}, ${FlameGraph.size(box.bytes)} (${share}%)`;
  }

  highlight() {
    const wanted = this.search.value.trim().toLowerCase();
    for (const [button, box] of this.boxes)
      button.classList.toggle("unmatched", !box.name.toLowerCase().includes(wanted));
  }

  steer(event) {
    const box = this.boxes.get(event.target);
    if (event.key === "Escape") return this.zoom(this.root);
    const row = [...this.boxes.values()].filter((other) => other.depth === box.depth);
    const neighbours = {
      ArrowUp: box.caller,
      ArrowDown: box.callees.find((callee) => this.boxes.has(callee.button)),
      ArrowLeft: row[row.indexOf(box) - 1],
      ArrowRight: row[row.indexOf(box) + 1],
    };
    if (!(event.key in neighbours)) return;
    event.preventDefault();
    const next = neighbours[event.key] ?? box;
    box.button.tabIndex = -1;
    next.button.tabIndex = 0;
    next.button.focus();
  }
}
