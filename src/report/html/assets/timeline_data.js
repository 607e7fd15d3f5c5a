// This file turns a GPU's part of the page into the lanes of the timeline. It draws nothing.

/**
 * A line of the timeline. Its intervals are sorted and do not overlap.
 * @typedef {object} Lane
 * @property {"summary"|"events"|"counter"} type
 * @property {string} title
 * @property {number[]} starts
 * @property {number[]} ends
 * @property {number[]} values They index ACTIVITIES in a summary and the part "names" for events, or are samples.
 * @property {string} [unit] A counter has this and `peak`.
 * @property {number} [peak]
 */

/** What a GPU does at one time. The index has one bit for compute and one for communication. */
const ACTIVITIES = [
  { title: "Idle", colour: "#fff" },
  { title: "Compute", colour: COLOURS.compute },
  { title: "Communication", colour: COLOURS.communication },
  { title: "Both: overlap", colour: COLOURS.overlap },
];

/** @param {Lane["type"]} type @param {string} title @returns {Lane} */
function emptyLane(type, title) {
  return { type, title, starts: [], ends: [], values: [] };
}

/** @param {Lane} lane @param {number} start @param {number} end @param {number} value */
function addInterval(lane, start, end, value) {
  lane.starts.push(start);
  lane.ends.push(end);
  lane.values.push(value);
}

/** Puts each event into the first lane that is free, so nested ranges stack. @param {GpuPart["tracks"][0]} track */
function lanesOfTrack({ title, events }) {
  const mostLanes = 64;
  /** @type {Lane[]} */
  const lanes = [];
  for (let i = 0, start = 0; i < events.length; i += 3) {
    start += events[i];
    let depth = 0;
    while (depth < Math.min(lanes.length, mostLanes - 1) && lanes[depth].ends.at(-1) > start) ++depth;
    lanes[depth] ??= emptyLane("events", depth === 0 ? title : "");
    addInterval(lanes[depth], start, start + events[i + 1], events[i + 2]);
  }
  return lanes;
}

/**
 * Works out when the GPU computes, communicates, or does both.
 * @param {Lane[]} lanes
 * @returns {Lane}
 */
function summaryOf(lanes) {
  const bitOfKind = { kernel: 1, copy: 1, fill: 1, communication: 2 };
  const bits = part("names").map(([kind]) => bitOfKind[kind] ?? 0);
  // An edge is its time from the first, times 4, plus 2 for communication and 1 for a start.
  // So one numeric sort orders them all.
  const origin = d3.min(lanes, ({ starts }) => starts[0]);
  const edges = new Float64Array(2 * d3.sum(lanes, ({ starts }) => starts.length));
  let count = 0;
  for (const { starts, ends, values } of lanes) {
    for (let i = 0; i < starts.length; ++i) {
      const bit = bits[values[i]];
      if (bit === 0) continue;
      edges[count++] = 4 * (starts[i] - origin) + (bit & 2) + 1;
      edges[count++] = 4 * (ends[i] - origin) + (bit & 2);
    }
  }
  const summary = emptyLane("summary", "");
  const running = [0, 0];
  let since = 0;
  for (const edge of edges.subarray(0, count).sort()) {
    const [time, flags] = [origin + Math.floor(edge / 4), edge % 4];
    const activity = (running[0] > 0 ? 1 : 0) + (running[1] > 0 ? 2 : 0);
    if (activity > 0 && time > since) {
      if (summary.ends.at(-1) === since && summary.values.at(-1) === activity)
        summary.ends[summary.ends.length - 1] = time;
      else addInterval(summary, since, time, activity);
    }
    running[flags >> 1] += flags & 1 ? 1 : -1;
    since = time;
  }
  return summary;
}

/**
 * A count becomes a rate, as samples differ in length.
 * @param {GpuPart} gpu
 * @returns {Lane[]}
 */
function counterLanes({ metrics, samples }) {
  return metrics.map(([metric, isCount], index) => {
    const lane = emptyLane("counter", titleOfMetric(metric));
    for (let i = 0, start = 0; i < samples.length; i += 2 + metrics.length) {
      start += samples[i];
      const [duration, value] = [samples[i + 1], samples[i + 2 + index]];
      if (value !== null) addInterval(lane, start, start + duration, isCount ? (1e9 * value) / duration : value);
    }
    const unit = metric.includes(".pct") ? "%" : isCount ? "/s" : "";
    return { ...lane, unit, peak: unit === "%" ? 100 : d3.max(lane.values) || 1 };
  });
}

/** @type {Map<number, {summary: Lane, details: Lane[]}>} */
const lanesByGpu = new Map();

/** @param {number} index This indexes report.timeline.gpus. */
function lanesOf(index) {
  if (!lanesByGpu.has(index)) {
    /** @type {GpuPart} */
    const gpu = JSON.parse(document.getElementById(`gpu${index}`).textContent);
    const events = gpu.tracks.flatMap(lanesOfTrack);
    lanesByGpu.set(index, { summary: summaryOf(events), details: [...events, ...counterLanes(gpu)] });
  }
  return lanesByGpu.get(index);
}

/**
 * Returns the first and one past the last interval that meets the span.
 * @param {Lane} lane
 * @param {number} from
 * @param {number} to
 */
function intervalsBetween({ starts, ends }, from, to) {
  return [d3.bisectLeft(ends, from), d3.bisectRight(starts, to)];
}
