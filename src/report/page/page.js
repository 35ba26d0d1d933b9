// Builds report.html in the browser, from the JSON that `Page::write` in page.cpp has put into it.
/* global drawChart, drawMatrix, formatValue */

const RELOAD_MILLISECONDS = 15000;

/** Appends a new element and returns it. Text from a run only ever goes in as `textContent`, and never as HTML. */
function add(parent, tag, properties = {}) {
  const element = document.createElement(tag);
  Object.assign(element, properties);
  return parent.appendChild(element);
}

function addCanvas(parent, canvas, title) {
  const box = add(parent, "figure", { className: "" });
  box.append(canvas);
  canvas.setAttribute("aria-label", title);

  const button = add(box, "button", { textContent: "PNG", title: "Save as a picture" });
  button.onclick = () => {
    const link = document.createElement("a");
    link.href = canvas.toDataURL();
    link.download = title + ".png";
    link.click();
  };
}

/** Orders two cells of a column. `sign` is 1 for ascending and -1 for descending. Empty cells come last in both. */
function compareCells(a, b, sign) {
  if (a === null && b !== null) return 1;
  if (a !== null && b === null) return -1;
  if (typeof a === "number" && typeof b === "number") return sign * (a - b);
  return sign * formatValue(a).localeCompare(formatValue(b));
}

function fillTableBody(body, rows) {
  body.textContent = "";
  for (const row of rows) {
    const line = add(body, "tr");
    for (const value of row) add(line, "td", { textContent: formatValue(value) });
  }
}

/** Adds a table. A click on a heading sorts the rows by that column, and a second click reverses them. */
function addTable(box, [header, ...rows]) {
  const table = add(box, "table");
  const head = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");

  header.forEach((name, column) => {
    const cell = add(head, "th", { textContent: name });
    cell.onclick = () => {
      const sign = cell.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      for (const other of head.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");

      rows.sort((a, b) => compareCells(a[column], b[column], sign));
      fillTableBody(body, rows);
    };
  });
  fillTableBody(body, rows);
}

function addPictures(box, { pictures, large }) {
  const gallery = add(box, "div", { className: large ? "pictures large" : "pictures" });
  for (const { jpeg, caption } of pictures) {
    const item = add(gallery, "div");
    add(item, "img", { src: "data:image/jpeg;base64," + jpeg, alt: caption });
    item.append(caption);
  }
}

/** Adds a table, pictures or a text, in a box as wide as the page. */
function addWideFigure(parent, figure) {
  const box = add(parent, "figure", { className: "whole" });
  if (figure.title) add(box, "h3", { textContent: figure.title });

  if (figure.table) {
    addTable(box, figure.table);
  } else if (figure.pictures) {
    addPictures(box, figure);
  } else {
    add(box, "pre", { textContent: figure.text });
  }
}

function addSection(section) {
  add(document.body, "h2", { textContent: section.title });
  const figures = add(document.body, "div", { className: "figures" });

  for (const figure of section.figures) {
    if (figure.lines) {
      addCanvas(figures, drawChart(figure), figure.title);
    } else if (figure.matrix) {
      addCanvas(figures, drawMatrix(figure), figure.title);
    } else {
      addWideFigure(figures, figure);
    }
  }
}

function addFacts(facts) {
  const row = add(document.body, "div", { className: "facts" });
  for (const [name, value] of facts) {
    const tile = add(row, "div", { textContent: name });
    add(tile, "b", { textContent: value });
  }
}

const contents = JSON.parse(document.getElementById("contents").textContent);
document.title = contents.title + " \u00b7 lockstep";
add(document.body, "h1", { textContent: contents.title });
addFacts(contents.facts);
for (const section of contents.sections) addSection(section);

if (contents.live) setTimeout(() => location.reload(), RELOAD_MILLISECONDS);
