// Draws the report's line charts, scatter plots and confusion matrices on canvases. Sizes are in CSS pixels.
"use strict";
/* exported drawChart, drawMatrix, formatValue */

const COLOURS = ["#2563eb", "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#a16207", "#db2777"];
const INK = "#1c2430";
const FAINT = "#6b7686";
const GRID = "#e9ecf0";
const OTHERS = "#b9c1cc";

/** Formats a value for a tick or a table cell. A fraction gets four significant digits. */
function formatValue(value) {
  if (value === null) return "";
  if (typeof value === "string") return value;
  if (typeof value !== "number") return JSON.stringify(value);
  if (Number.isInteger(value)) return String(value);

  const rounded = Number(value.toPrecision(4));
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

/** Cuts a text to at most `length` characters, the last of which is then an ellipsis. */
function clipped(text, length) {
  return text.length > length ? text.slice(0, length - 1) + "\u2026" : text;
}

/** Returns the colour of the line at this index. Lines beyond the palette are grey. */
function lineColour(index) {
  return COLOURS[index] || OTHERS;
}

/** Writes a text that is centred vertically on `y`, and returns its width. */
function write(pen, text, x, y, { align = "left", colour = FAINT, font = "11px" } = {}) {
  pen.textAlign = align;
  pen.textBaseline = "middle";
  pen.fillStyle = colour;
  pen.font = font + " system-ui, sans-serif";
  pen.fillText(text, x, y);
  return pen.measureText(text).width;
}

/** Draws a line through a list of [x, y] positions. */
function stroke(pen, path, colour, thickness) {
  pen.strokeStyle = colour;
  pen.lineWidth = thickness;
  pen.lineJoin = "round";
  pen.beginPath();
  for (const [x, y] of path) pen.lineTo(x, y);
  pen.stroke();
}

/** Makes a white canvas with a title. It has twice the resolution, so that it is sharp on screen and as a PNG. */
function makeCanvas(title, width, height) {
  const canvas = document.createElement("canvas");
  canvas.width = 2 * width;
  canvas.height = 2 * height;
  canvas.style.width = width + "px";

  const pen = canvas.getContext("2d");
  pen.scale(2, 2);
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, width, height);
  write(pen, title, 8, 12, { colour: INK, font: "600 13px" });
  return { canvas, pen };
}

// An axis has its `ticks`, and a function `at` that maps a value to a pixel between `from` and `to`.

function categoricalAxis(values, from, to) {
  const names = [...new Set(values.map(formatValue))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const at = (value) => from + ((names.indexOf(formatValue(value)) + 0.5) / names.length) * (to - from);
  return { ticks: names, at };
}

/** Returns 1, 2, 5 or 10 times a power of ten, such that about `count` steps cover the range. */
function tickStep(range, count) {
  const rough = range / count;
  const unit = 10 ** Math.floor(Math.log10(rough));
  return unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.8);
}

function numericAxis(values, from, to, { mayBeLogarithmic, tickCount }) {
  const least = values.reduce((a, b) => Math.min(a, b));
  const greatest = values.reduce((a, b) => Math.max(a, b));
  const logarithmic = mayBeLogarithmic && greatest > 20 * least;
  const scale = logarithmic ? Math.log10 : (value) => value;

  // The axis has a margin at each end. If all values are equal, that is all the range it has.
  const range = scale(greatest) - scale(least);
  const magnitude = Math.abs(scale(greatest));
  const margin = range > 1e-9 * magnitude ? range / 25 : magnitude / 10 || 1;
  const low = scale(least) - margin;
  const high = scale(greatest) + margin;

  let step = tickStep(high - low, tickCount);
  if (logarithmic || values.every(Number.isInteger)) step = Math.ceil(step);
  const ticks = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) ticks.push(logarithmic ? 10 ** (k * step) : k * step);

  const at = (value) => from + ((scale(value) - low) / (high - low)) * (to - from);
  return { ticks, at };
}

function makeAxis(values, from, to, options) {
  const hasText = values.some((value) => typeof value === "string");
  return hasText ? categoricalAxis(values, from, to) : numericAxis(values, from, to, options);
}

/** Names the lines that have a colour of their own, if there are several. Returns the y of the legend's last row. */
function drawLegend(pen, lines, width) {
  let x = 8;
  let y = 30;
  if (lines.length < 2) return y;

  for (const [index, line] of lines.slice(0, COLOURS.length).entries()) {
    if (line.points.length === 0) continue;

    const text = "\u25cf " + clipped(line.name, 40);
    if (x + pen.measureText(text).width > width) {
      x = 8;
      y += 14;
    }
    x += write(pen, text, x, y, { colour: lineColour(index) }) + 12;
  }
  return y;
}

/** Draws the horizontal grid lines, and the labels of both axes' ticks. */
function drawTicks(pen, xAxis, yAxis, { left, right, bottom }) {
  for (const tick of yAxis.ticks) {
    const y = yAxis.at(tick);
    stroke(pen, [[left, y], [right, y]], GRID, 1);
    write(pen, formatValue(tick), left - 6, y, { align: "right" });
  }

  const longest = Math.max(7, 60 / xAxis.ticks.length);
  for (const tick of xAxis.ticks) {
    write(pen, clipped(formatValue(tick), longest), xAxis.at(tick), bottom + 11, { align: "center" });
  }
}

function drawAxisLabels(pen, chart, { left, right, top, bottom }, height) {
  write(pen, chart.x, (left + right) / 2, height - 9, { align: "center" });

  pen.save();
  pen.rotate(-Math.PI / 2);
  write(pen, chart.y, -(top + bottom) / 2, 10, { align: "center" });
  pen.restore();
}

/** Draws one series, given in pixels. A short line gets a dot at each point too. */
function drawSeries(pen, chart, path, colour) {
  if (!chart.dots) stroke(pen, path, colour, 1.6);

  pen.fillStyle = colour;
  pen.globalAlpha = chart.dots ? 0.65 : 1;
  if (chart.dots || (path.length <= 30 && !chart.diagonal)) {
    const radius = chart.dots && path.length < 200 ? 4 : 2.4;
    for (const [x, y] of path) {
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
  pen.globalAlpha = 1;
}

/** Returns a canvas with a chart, as `Chart::to_json` in page.cpp describes it. */
function drawChart(chart) {
  const width = chart.wide ? 850 : 416;
  const height = chart.wide || chart.diagonal ? 340 : 240;
  const { canvas, pen } = makeCanvas(chart.title, width, height);

  // A null stands for NaN, which is not drawn.
  const lines = chart.lines.map((line) => ({ name: line.name, points: line.points.filter(([, y]) => y !== null) }));
  const top = drawLegend(pen, lines, width);
  const points = lines.flatMap((line) => line.points);
  if (points.length === 0) return canvas;

  const area = { left: chart.y ? 66 : 54, right: width - 14, top, bottom: height - (chart.x ? 36 : 24) };
  const xs = chart.diagonal ? points.flat() : points.map(([x]) => x);
  const ys = chart.diagonal ? points.flat() : points.map(([, y]) => y);
  const xAxis = makeAxis(xs, area.left, area.right, { mayBeLogarithmic: chart.logX, tickCount: 6 });
  const yAxis = makeAxis(ys, area.bottom, top + 12, { mayBeLogarithmic: false, tickCount: 5 });

  drawTicks(pen, xAxis, yAxis, area);
  drawAxisLabels(pen, chart, area, height);
  if (chart.diagonal) stroke(pen, [[area.left, area.bottom], [area.right, top + 12]], OTHERS, 1);

  // The first line is drawn last, so that it lies on top.
  for (let index = lines.length - 1; index >= 0; index--) {
    const path = lines[index].points.map(([x, y]) => [xAxis.at(x), yAxis.at(y)]);
    drawSeries(pen, chart, path, lineColour(index));
  }
  return canvas;
}

/** Returns a canvas with a confusion matrix. Rows are the true classes, and each cell is shaded by its share of its row. */
function drawMatrix({ title, labels, matrix }) {
  const left = 120;
  const top = 30;
  const cell = Math.max(24, Math.min(52, 260 / labels.length));
  const side = cell * labels.length;
  const { canvas, pen } = makeCanvas(title, Math.max(416, left + side + 14), top + side + 80);

  matrix.forEach((row, i) => {
    const label = clipped(labels[i], 18);
    const middle = top + (i + 0.5) * cell;
    write(pen, label, left - 6, middle, { align: "right" });

    const total = row.reduce((a, b) => a + b, 0) || 1;
    row.forEach((count, j) => {
      pen.fillStyle = `rgba(37, 99, 235, ${0.04 + 0.96 * count / total})`;
      pen.fillRect(left + j * cell, top + i * cell, cell - 1, cell - 1);

      const colour = count / total > 0.5 ? "#fff" : INK;
      if (count > 0) write(pen, String(count), left + (j + 0.5) * cell, middle, { align: "center", colour });
    });

    // The same label stands at a slant below column i.
    pen.save();
    pen.translate(left + (i + 0.5) * cell, top + side + 8);
    pen.rotate(-Math.PI / 5);
    write(pen, label, 0, 0, { align: "right" });
    pen.restore();
  });
  return canvas;
}
