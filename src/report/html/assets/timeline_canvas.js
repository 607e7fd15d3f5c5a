// This file draws the timeline's axis and lanes. `x` is always a D3 scale from time to pixels.

const LANE_HEIGHTS = { summary: 26, events: 19, counter: 30 };

/**
 * How a lane shows its intervals.
 * @typedef {object} Style
 * @property {string[]} colours
 * @property {(value: number) => number} colourOf It returns an index into `colours`.
 * @property {(value: number) => string} [labelOf]
 * @property {number} [marked] A pixel is drawn in full if it has any of this many first colours.
 */

/** @type {Style} */
const SUMMARY_STYLE = { colours: ACTIVITIES.map(({ colour }) => colour), colourOf: (activity) => activity };

/** Events are coloured by their kind. A search greys the others, and shows even the shortest match. @returns {Style} */
function eventStyle() {
  const colours = [COLOURS.compute, COLOURS.communication, COLOURS.copy, COLOURS.range, "#e6e9ee"];
  const colourOfKind = { kernel: 0, communication: 1, copy: 2, fill: 2 };
  const matches = searchTest();
  /** @type {[string, string, string][]} */
  const names = part("names");
  const indices = names.map(([kind, name, detail]) => (matches(`${name} ${detail}`) ? (colourOfKind[kind] ?? 3) : 4));
  const labelOf = (value) => {
    const [kind, name, detail] = names[value];
    return kind === "communication" && /^[a-z]/.test(detail) && !report.timeline.gated ? detail : name;
  };
  return { colours, colourOf: (value) => indices[value], labelOf, marked: chosen("q") ? 4 : 0 };
}

/**
 * Draws each interval that is some pixels wide as a box. Narrower ones fill their pixels only as high as they are busy,
 * so a lane has as much colour as it has work.
 * @param {CanvasRenderingContext2D} pen
 * @param {Lane} lane
 * @param {any} x
 * @param {number} top
 * @param {Style} style
 */
function drawIntervals(pen, lane, x, top, { colours, colourOf, labelOf, marked = 0 }) {
  const [from, to] = x.domain();
  const width = x.range()[1];
  const height = LANE_HEIGHTS[lane.type] - 3;
  const pixelsANanosecond = width / (to - from);
  const busy = new Float32Array((width + 1) * colours.length);
  const [first, last] = intervalsBetween(lane, from, to);
  for (let i = first; i < last; ++i) {
    const left = Math.max((lane.starts[i] - from) * pixelsANanosecond, 0);
    const right = Math.min((lane.ends[i] - from) * pixelsANanosecond, width);
    const colour = colourOf(lane.values[i]);
    if (right - left < 4) {
      for (let pixel = Math.floor(left); pixel < right; ++pixel)
        busy[pixel * colours.length + colour] += Math.min(right, pixel + 1) - Math.max(left, pixel);
      continue;
    }
    pen.fillStyle = colours[colour];
    // A faint edge tells neighbours apart.
    pen.fillRect(left, top, right - left - (labelOf ? 0.5 : 0), height);
    const letters = Math.floor((right - left - 6) / 6.6);
    if (!labelOf || letters < 4) continue;
    pen.fillStyle = d3.lab(colours[colour]).l > 60 ? COLOURS.text : "#fff";
    const label = labelOf(lane.values[i]);
    pen.fillText(
      label.length > letters ? `${label.slice(0, letters - 1)}…` : label,
      left + 3,
      top + height / 2 + 0.5,
      right - left - 6,
    );
  }
  const filled = new Float32Array(width);
  colours.forEach((colour, index) => {
    pen.fillStyle = colour;
    for (let pixel = 0; pixel < width; ++pixel) {
      const own = busy[pixel * colours.length + index];
      const share = Math.min(index < marked ? Math.ceil(own) : own, 1 - filled[pixel]);
      filled[pixel] += share;
      if (share > 0) pen.fillRect(pixel, top + height * (1 - filled[pixel]), 1, height * share);
    }
  });
}

/**
 * Draws each pixel's mean. Time without samples is grey.
 * @param {CanvasRenderingContext2D} pen
 * @param {Lane} lane
 * @param {any} x
 * @param {number} top
 */
function drawCounter(pen, lane, x, top) {
  const [from, to] = x.domain();
  const [width, height] = [x.range()[1], LANE_HEIGHTS.counter - 3];
  const pixelsANanosecond = width / (to - from);
  const [sums, sampled] = [new Float64Array(width), new Float64Array(width)];
  const [first, last] = intervalsBetween(lane, from, to);
  for (let i = first; i < last; ++i) {
    const left = Math.max((lane.starts[i] - from) * pixelsANanosecond, 0);
    const right = Math.min((lane.ends[i] - from) * pixelsANanosecond, width);
    for (let pixel = Math.floor(left); pixel < right; ++pixel) {
      const overlap = Math.min(right, pixel + 1) - Math.max(left, pixel);
      sums[pixel] += overlap * lane.values[i];
      sampled[pixel] += overlap;
    }
  }
  for (let pixel = 0; pixel < width; ++pixel) {
    const share = sampled[pixel] > 0 ? Math.min(sums[pixel] / sampled[pixel] / lane.peak, 1) : 1;
    pen.fillStyle = sampled[pixel] > 0 ? COLOURS.host : "#eceff3";
    pen.fillRect(pixel, top + height * (1 - share), 1, height * share);
  }
}

/**
 * Draws the ticks, and one rank's steps below them.
 * @param {HTMLCanvasElement} canvas
 * @param {any} x
 * @param {Step[]} steps
 */
function drawAxis(canvas, x, steps) {
  const width = x.range()[1];
  const pen = penFor(canvas, width, steps.length > 0 ? 40 : 22);
  const count = Math.max(width / 170, 2);
  const step = d3.tickStep(...x.domain(), count);
  pen.fillStyle = COLOURS.faint;
  for (const time of x.ticks(count)) {
    pen.fillRect(Math.round(x(time)), 2, 1, 18);
    const label = formatTick(time, step);
    if (x(time) + 5 + pen.measureText(label).width < width) pen.fillText(label, x(time) + 5, 10);
  }
  for (const { number, start, duration } of steps) {
    const [left, right] = [Math.max(x(start), 0), Math.min(x(start + duration), width)];
    if (right <= left) continue;
    pen.fillStyle = number % 2 ? "#dfe5ee" : "#eef1f6";
    pen.fillRect(left, 22, right - left, 16);
    pen.fillStyle = COLOURS.text;
    const label = right - left > 140 ? `Step ${number}: ${formatTime(duration)}` : String(number);
    if (right - left > 8 * String(number).length + 6) pen.fillText(label, left + 4, 30.5);
  }
}
