// This file has the timeline's view: which lanes it shows, and how the reader moves along it, with D3's zoom.

/**
 * Returns the choices that show a step and a little around it.
 * @param {Step} step
 * @param {?string} [rank]
 * @returns {Choices}
 */
function timelineAt({ start, duration }, rank = null) {
  const [from, to] = [start - 0.15 * duration, start + 1.15 * duration].map(Math.round);
  return { view: "timeline", from, to, rank };
}

class Timeline {
  /** @param {HTMLElement} card */
  constructor(card) {
    const { gpus, from, to } = report.timeline;
    this.steps = report.steps?.step ? stepsOf(report.steps.lead) : [];
    this.style = eventStyle();
    const notable = gpus.filter((gpu) => gpu.notable || gpus.length <= 2).map(({ label }) => label);
    const open = chosen("rank") ? [chosen("rank")] : notable.length > 0 ? notable : [gpus[0].label];
    /** The labels of the ranks that show their streams. */
    this.open = new Set(chosen("open") ? chosenList("open") : open);
    /** The order of `gpus` on the screen. Of many ranks, those that matter here come first. */
    this.order = d3.range(gpus.length);
    const matters = (gpu) => Number(gpus[gpu].notable) + 2 * Number(gpus[gpu].label === chosen("rank"));
    if (gpus.length > 8) this.order.sort((a, b) => matters(b) - matters(a));
    /** @type {{gpu: number, lane: ?Lane, top: number, height: number}[]} A rank's first row has no lane yet. */
    this.rows = [];

    this.span = element("span", { className: "hint", id: "span" });
    this.axis = element("canvas", { role: "img", ariaLabel: "Time axis" });
    this.canvas = element("canvas", { role: "img", ariaLabel: "Timeline" });
    this.labels = element("div", { className: "labels" });
    this.scroller = element("div", { className: "lanes", tabIndex: 0 }, this.labels, this.canvas);
    this.picked = element("div", { id: "picked" });
    const lead = this.steps.length > 0 ? `Steps of rank ${report.steps.ranks[report.steps.lead].label}` : "";
    const head = element("div", { className: "axis" }, element("span", { className: "hint" }, lead), this.axis);
    card.append(this.controls(), head, this.scroller, this.picked);

    this.width = Math.max(this.scroller.clientWidth - this.labels.offsetWidth, 100);
    this.whole = d3.scaleLinear([from, to], [0, this.width]);
    this.x = this.whole;
    const corners = [
      [0, 0],
      [this.width, 0],
    ];
    const narrowestNs = 100;
    this.zoom = d3.zoom().extent(corners).translateExtent(corners);
    this.zoom.scaleExtent([1, Math.max((to - from) / narrowestNs, 1)]);
    this.layOut();
    this.listen();
    this.show(...this.firstSpan());
    let noted = this.x;
    this.zoom.on("end", () => {
      const [from, to] = this.x.domain().map(Math.round);
      if (noted !== this.x) noteStep({ from, to });
      noted = this.x;
    });
  }

  /** Returns the span in the address, or else a typical step. @returns {[number, number]} */
  firstSpan() {
    const [from, to] = ["from", "to"].map((name) => Number.parseFloat(chosen(name)));
    if (from < to) {
      const isCut = to < report.timeline.from || from > report.timeline.to;
      if (!isCut) return [from, to];
      this.scroller.before(element("p", { className: "alert" }, "The page lacks that part of the trace."));
    }
    const typical = this.steps.find(({ number }) => number === report.steps.typical);
    return typical ? [Number(timelineAt(typical).from), Number(timelineAt(typical).to)] : this.whole.domain();
  }

  controls() {
    const pan = (share) => () =>
      d3.select(this.canvas).call(this.zoom.translateBy, (-share * this.width) / this.scale(), 0);
    const magnify = (factor) => () => d3.select(this.canvas).call(this.zoom.scaleBy, factor);
    const toStep = (offset) => () => {
      const middle = d3.mean(this.x.domain());
      const present = d3.bisector(({ start }) => start).right(this.steps, middle) - 1;
      const { from, to } = timelineAt(this.steps[Math.max(0, Math.min(present + offset, this.steps.length - 1))]);
      this.show(Number(from), Number(to));
    };
    const search = searchBox("Highlight kernels and ranges", () => {
      this.style = eventStyle();
      this.draw();
    });
    const hasSteps = this.steps.length > 0;
    return controlRow(
      button("+", magnify(2), "Zoom in"),
      button("−", magnify(0.5), "Zoom out"),
      button("←", pan(-0.5), "Earlier"),
      button("→", pan(0.5), "Later"),
      hasSteps && button("Previous step", toStep(-1)),
      hasSteps && button("Next step", toStep(1)),
      button("Show all", () => this.show(report.timeline.from, report.timeline.to)),
      this.span,
      search,
    );
  }

  /** @returns {number} */
  scale() {
    return d3.zoomTransform(this.canvas).k;
  }

  /** Lists the rows, and gives each its label. Only the ranks that are open have to be parsed for that. */
  layOut() {
    this.rows = [];
    const labels = [];
    let top = 0;
    const add = (gpu, lane, label) => {
      const height = LANE_HEIGHTS[lane?.type ?? "summary"];
      label.style.height = `${height}px`;
      labels.push(label);
      this.rows.push({ gpu, lane, top, height });
      top += height;
    };
    this.order.forEach((gpu) => {
      const { label } = report.timeline.gpus[gpu];
      const onclick = () => {
        if (!this.open.delete(label)) this.open.add(label);
        note({ open: [...this.open].join("|") || "none" });
        this.layOut();
        this.draw();
      };
      const host = element("small", {}, ` ${hostOf(label)}`);
      add(gpu, null, element("button", { onclick, ariaExpanded: String(this.open.has(label)) }, `Rank ${label}`, host));
      if (!this.open.has(label)) return;
      for (const lane of lanesOf(gpu).details) {
        const peak = lane.type === "counter" ? ` (0 to ${formatSample(lane, lane.peak)})` : "";
        add(gpu, lane, element("div", { title: lane.title }, lane.title.replace(/, context .*/, "") + peak));
      }
    });
    this.labels.replaceChildren(...labels);
  }

  listen() {
    this.zoom.on("zoom", () => {
      this.x = d3.zoomTransform(this.canvas).rescaleX(this.whole);
      this.draw();
    });
    d3.select(this.canvas).call(this.zoom);
    this.scroller.onscroll = () => this.draw();
    this.canvas.onpointermove = (event) => showTooltip(event, event.buttons ? [] : (this.hit(event)?.lines ?? []));
    this.canvas.onpointerleave = (event) => showTooltip(event, []);
    this.canvas.onclick = (event) => this.pick(this.hit(event));
    this.axis.onpointerdown = (down) => {
      this.axis.setPointerCapture(down.pointerId);
      const pixels = (event) => d3.extent([down.offsetX, event.offsetX]);
      this.axis.onpointermove = (event) => {
        const [left, right] = pixels(event);
        drawAxis(this.axis, this.x, this.steps);
        Object.assign(this.axis.getContext("2d"), { fillStyle: "#3274c455" }).fillRect(left, 0, right - left, 40);
      };
      this.axis.onpointerup = (event) => {
        this.axis.onpointermove = null;
        const [left, right] = pixels(event);
        right - left > 4 ? this.show(this.x.invert(left), this.x.invert(right)) : this.draw();
      };
    };
  }

  /** @param {number} from @param {number} to */
  show(from, to) {
    const [first, last] = this.whole.domain();
    const scale = Math.max(1, Math.min((last - first) / (to - from), this.zoom.scaleExtent()[1]));
    const left = Math.max(0, Math.min(this.whole(from), this.width * (1 - 1 / scale)));
    d3.select(this.canvas).call(this.zoom.transform, d3.zoomIdentity.scale(scale).translate(-left, 0));
  }

  draw() {
    const [from, to] = this.x.domain();
    const length = report.timeline.to - report.timeline.from;
    this.span.textContent = `${formatTime(to - from)} shown, of ${formatTime(length)}`;
    drawAxis(this.axis, this.x, this.steps);
    const { scrollTop, clientHeight } = this.scroller;
    const pen = penFor(this.canvas, this.width, Math.min(clientHeight, this.labels.offsetHeight));
    for (const { gpu, lane, top, height } of this.rows) {
      const y = top - scrollTop + 2;
      if (y + height < 0 || y > clientHeight) continue;
      pen.fillStyle = lane === null ? "#aeb7c4" : "#eef1f5";
      pen.fillRect(0, y - 2, this.width, 1);
      if (lane === null) drawIntervals(pen, lanesOf(gpu).summary, this.x, y, SUMMARY_STYLE);
      else if (lane.type === "counter") drawCounter(pen, lane, this.x, y);
      else drawIntervals(pen, lane, this.x, y, this.style);
    }
  }

  /** Finds what is under the pointer, or within two pixels of it. @param {MouseEvent} event */
  hit({ offsetX, offsetY }) {
    const row = this.rows.find(({ top, height }) => offsetY + this.scroller.scrollTop < top + height);
    if (!row) return null;
    const lane = row.lane ?? lanesOf(row.gpu).summary;
    const near = (pixels) => intervalsBetween(lane, this.x.invert(offsetX - pixels), this.x.invert(offsetX + pixels));
    const [index] = [near(0), near(2)].find(([first, last]) => first < last) ?? [];
    if (index === undefined) return null;
    const [start, duration, value] = [lane.starts[index], lane.ends[index] - lane.starts[index], lane.values[index]];
    const rank = report.timeline.gpus[row.gpu].label;
    const when = `${formatTime(duration)} from ${formatTick(start, 1000)}, on rank ${rank}`;
    if (lane.type === "summary") return { lines: [ACTIVITIES[value].title, when] };
    if (lane.type === "counter") return { lines: [`${lane.title}: ${formatSample(lane, value)}`, when] };
    const [, name, detail] = part("names")[value];
    return { lines: [name, detail, when], name, detail, rank };
  }

  /** Keeps an event's description on the screen, with links to its work. @param {ReturnType<Timeline["hit"]>} hit */
  pick(hit) {
    if (!hit?.name) return this.picked.replaceChildren();
    /** @type {(work: Work) => boolean} */
    const isIts = ({ name, shape, collective }) =>
      name === hit.name &&
      (collective?.bytes ? hit.detail.includes(` of ${collective.bytes[0]} bytes`) : [hit.detail, ""].includes(shape));
    const links = allWork.filter(isIts).map((work) => {
      const text = `${work.id.startsWith("m") ? "Counters" : "Traced"}, ${formatShare(work.share)}`;
      return link({ view: "work", id: work.id, rank: hit.rank }, text);
    });
    this.picked.replaceChildren(
      element("b", {}, hit.name),
      hint(hit.lines.slice(1).filter(Boolean).join(": ")),
      ...(links.length > 0 ? [controlRow("Work of this name and size:", ...links.slice(0, 8))] : []),
    );
  }
}

/** @param {Lane} lane @param {number} value @returns {string} */
function formatSample({ unit }, value) {
  return unit === "%" ? formatPercent(value) : threeDigits(value, unit).trim();
}

function showTimeline() {
  const { gated, gpus } = report.timeline;
  const lacksRank = chosen("rank") && !gpus.some(({ label }) => label === chosen("rank"));
  const entries = [
    ...ACTIVITIES.slice(1, gated ? 3 : 4),
    ...(gated ? [] : [{ title: "Copy or fill", colour: COLOURS.copy }]),
    { title: gated ? "Held by prof" : "NVTX range", colour: COLOURS.range },
  ];
  const card = addCard(
    "timeline",
    null,
    element("div", { className: "heading" }, element("h2", {}, gated ? "Gated launches" : "Timeline"), legend(entries)),
    ...cutsOf("timeline"),
    lacksRank && element("p", { className: "alert" }, `The timeline lacks rank ${chosen("rank")}.`),
  );
  new Timeline(card);
  card.append(
    hint(
      gated
        ? "The report has no trace, so this shows only the launches that prof held. Record one with --trace. "
        : "A rank's own row sums up its GPU, and white is idle. Click a rank for its streams. ",
      "Scroll to zoom, drag to pan, or drag along the axis to choose a span. Back undoes a move. ",
      "Where events are narrower than a pixel, the height shows how busy the row is.",
    ),
  );
}
