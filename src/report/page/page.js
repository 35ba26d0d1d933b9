/* global drawChart, drawMatrix, short */

/** Text only ever goes in as text. */
function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

function addCanvas(box, canvas, title) {
  box.append(canvas);
  canvas.setAttribute("aria-label", title);
  add(box, "button", { textContent: "PNG", title: "Save as a picture" }).onclick = () =>
    Object.assign(document.createElement("a"), { href: canvas.toDataURL(), download: title + ".png" }).click();
}

function addTable(box, [header, ...rows]) {
  const table = add(box, "table"), head = add(add(table, "thead"), "tr"), body = add(table, "tbody");
  const fill = () => {
    body.textContent = "";
    for (const row of rows) {
      const line = add(body, "tr");
      for (const value of row) add(line, "td", { textContent: short(value) });
    }
  };
  const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : short(a).localeCompare(short(b)));
  header.forEach((name, column) => {
    const cell = add(head, "th", { textContent: name });
    cell.onclick = () => {
      const sign = cell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of head.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows.sort((a, b) => (a[column] === null) - (b[column] === null) || sign * compare(a[column], b[column]));
      fill();
    };
  });
  fill();
}

function addFigure(parent, figure) {
  const drawn = figure.lines || figure.matrix, box = add(parent, "figure", { className: drawn ? "" : "whole" });
  if (drawn) return addCanvas(box, (figure.lines ? drawChart : drawMatrix)(figure), figure.title);
  if (figure.title) add(box, "h3", { textContent: figure.title });
  if (figure.table) return addTable(box, figure.table);
  if (!figure.pictures) return add(box, "pre", { textContent: figure.text });
  const gallery = add(box, "div", { className: figure.large ? "pictures large" : "pictures" });
  for (const { jpeg, caption } of figure.pictures) {
    const item = add(gallery, "div");
    add(item, "img", { src: "data:image/jpeg;base64," + jpeg, alt: caption });
    item.append(caption);
  }
}

const contents = JSON.parse(document.getElementById("contents").textContent);
document.title = contents.title + " \u00b7 lockstep";
add(document.body, "h1", { textContent: contents.title });
const facts = add(document.body, "div", { className: "facts" });
for (const [name, value] of contents.facts) add(add(facts, "div", { textContent: name }), "b", { textContent: value });
for (const section of contents.sections) {
  add(document.body, "h2", { textContent: section.title });
  const figures = add(document.body, "div", { className: "figures" });
  for (const figure of section.figures) addFigure(figures, figure);
}
if (contents.live) setTimeout(() => location.reload(), 15000);
