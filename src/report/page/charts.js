"use strict";
/* exported drawChart, drawMatrix, short */
const COLOURS = ["#2563eb", "#ea580c", "#059669", "#9333ea", "#dc2626", "#0891b2", "#a16207", "#db2777"];
const INK = "#1c2430", FAINT = "#6b7686", GRID = "#e9ecf0", OTHERS = "#b9c1cc";

function short(value) {
  if (typeof value !== "number") return value === null ? "" : typeof value === "string" ? value : JSON.stringify(value);
  if (Number.isInteger(value)) return String(value);
  const rounded = Number(value.toPrecision(4));
  return Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}

/** At twice the size, so that it is sharp on screen and as a PNG. */
function surface(title, width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width: 2 * width, height: 2 * height });
  canvas.style.width = width + "px";
  const pen = canvas.getContext("2d");
  pen.scale(2, 2);
  pen.fillStyle = "#fff";
  pen.fillRect(0, 0, width, height);
  const write = (text, x, y, align = "left", colour = FAINT, font = "11px") => {
    Object.assign(pen, { textAlign: align, textBaseline: "middle", fillStyle: colour, font: font + " system-ui, sans-serif" });
    pen.fillText(text, x, y);
    return pen.measureText(text).width;
  };
  write(title, 8, 12, "left", INK, "600 13px");
  return { canvas, pen, write };
}

const clipped = (text, length) => (text.length > length ? text.slice(0, length - 1) + "\u2026" : text);

/** Maps values to the pixels from `from` to `to`, and chooses the ticks. */
function axis(values, from, to, mayBeLogarithmic, count) {
  if (values.some((value) => typeof value === "string")) {
    const names = [...new Set(values.map(short))].sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    return { ticks: names, at: (value) => from + ((names.indexOf(short(value)) + 0.5) / names.length) * (to - from) };
  }
  const least = values.reduce((a, b) => Math.min(a, b)), greatest = values.reduce((a, b) => Math.max(a, b));
  const logarithmic = mayBeLogarithmic && greatest > 20 * least, scale = logarithmic ? Math.log10 : (value) => value;
  let [low, high] = [scale(least), scale(greatest)];
  const margin = high - low > 1e-9 * Math.abs(high) ? (high - low) / 25 : Math.abs(high) / 10 || 1;
  [low, high] = [low - margin, high + margin];
  const rough = (high - low) / count, unit = 10 ** Math.floor(Math.log10(rough));
  let step = unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough * 0.8);
  if (logarithmic || values.every(Number.isInteger)) step = Math.ceil(step);
  const ticks = [];
  for (let k = Math.ceil(low / step); k * step <= high; k++) ticks.push(logarithmic ? 10 ** (k * step) : k * step);
  return { ticks, at: (value) => from + ((scale(value) - low) / (high - low)) * (to - from) };
}

function drawChart(chart) {
  const width = chart.wide ? 850 : 416, height = chart.wide || chart.diagonal ? 340 : 240;
  const { canvas, pen, write } = surface(chart.title, width, height);
  const lines = chart.lines.map((line) => ({ name: line.name, points: line.points.filter((point) => point[1] !== null) }));
  const colour = (index) => COLOURS[index] || OTHERS;
  let x = 8, top = 30;
  for (const [index, line] of lines.length > 1 ? lines.slice(0, COLOURS.length).entries() : []) {
    if (line.points.length === 0) continue;
    const text = "\u25cf " + clipped(line.name, 40);
    if (x + pen.measureText(text).width > width) [x, top] = [8, top + 14];
    x += write(text, x, top, "left", colour(index)) + 12;
  }
  const points = lines.flatMap((line) => line.points);
  if (points.length === 0) return canvas;
  const [left, right, bottom] = [chart.y ? 66 : 54, width - 14, height - (chart.x ? 36 : 24)];
  const along = (index) => (chart.diagonal ? points.flat() : points.map((point) => point[index]));
  const across = axis(along(0), left, right, chart.logX, 6), up = axis(along(1), bottom, top + 12, false, 5);
  const stroke = (path, style, thickness) => {
    Object.assign(pen, { strokeStyle: style, lineWidth: thickness, lineJoin: "round" });
    pen.beginPath();
    for (const [a, b] of path) pen.lineTo(a, b);
    pen.stroke();
  };
  for (const tick of up.ticks) {
    stroke([[left, up.at(tick)], [right, up.at(tick)]], GRID, 1);
    write(short(tick), left - 6, up.at(tick), "right");
  }
  for (const tick of across.ticks) write(clipped(short(tick), Math.max(7, 60 / across.ticks.length)), across.at(tick), bottom + 11, "center");
  write(chart.x, (left + right) / 2, height - 9, "center");
  pen.save();
  pen.rotate(-Math.PI / 2);
  write(chart.y, -(top + bottom) / 2, 10, "center");
  pen.restore();
  if (chart.diagonal) stroke([[left, bottom], [right, top + 12]], OTHERS, 1);
  for (const [index, line] of [...lines.entries()].reverse()) {
    const path = line.points.map(([a, b]) => [across.at(a), up.at(b)]);
    if (!chart.dots) stroke(path, colour(index), 1.6);
    Object.assign(pen, { fillStyle: colour(index), globalAlpha: chart.dots ? 0.65 : 1 });
    for (const [a, b] of chart.dots || (path.length <= 30 && !chart.diagonal) ? path : []) {
      pen.beginPath();
      pen.arc(a, b, chart.dots && path.length < 200 ? 4 : 2.4, 0, 2 * Math.PI);
      pen.fill();
    }
    pen.globalAlpha = 1;
  }
  return canvas;
}

/** Rows are the truth, and each is shaded by its own shares. */
function drawMatrix({ title, labels, matrix }) {
  const cell = Math.max(24, Math.min(52, 260 / labels.length)), side = cell * labels.length, left = 120, top = 30;
  const { canvas, pen, write } = surface(title, Math.max(416, left + side + 14), top + side + 80);
  matrix.forEach((row, i) => {
    const total = row.reduce((a, b) => a + b, 0) || 1;
    write(clipped(labels[i], 18), left - 6, top + (i + 0.5) * cell, "right");
    row.forEach((count, j) => {
      pen.fillStyle = `rgba(37, 99, 235, ${0.04 + 0.96 * count / total})`;
      pen.fillRect(left + j * cell, top + i * cell, cell - 1, cell - 1);
      if (count > 0) write(String(count), left + (j + 0.5) * cell, top + (i + 0.5) * cell, "center", count / total > 0.5 ? "#fff" : INK);
    });
    pen.save();
    pen.translate(left + (i + 0.5) * cell, top + side + 8);
    pen.rotate(-Math.PI / 5);
    write(clipped(labels[i], 18), 0, 0, "right");
    pen.restore();
  });
  return canvas;
}
