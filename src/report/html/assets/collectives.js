// This file has the view of the collectives: their bandwidth against their size.

const allCollectives = allWork.filter(({ collective }) => collective);

function showCollectives() {
  // The trace of --top has every collective, and no gate has held them.
  const works =
    report.top && report.traced.length > 0 ? report.traced.filter(({ collective }) => collective) : allCollectives;
  const hasBoth = new Set(works.map(({ id }) => id[0])).size > 1;
  const series = new Map();
  for (const work of works) {
    const { operation, ranks, bytes, bandwidth } = work.collective;
    if (!(bandwidth > 0 && bytes?.[1] > 0)) continue;
    const source = !hasBoth ? "" : work.id.startsWith("m") ? ", gated" : ", traced";
    const label = `${operation}${ranks ? ` on ${counted(ranks, "rank")}` : ""}${source}`;
    if (!series.has(label)) series.set(label, []);
    series.get(label).push(work);
  }
  const card = addCard(
    "bandwidth",
    "Bandwidth against size",
    sharingAlert(),
    hint(
      "Bus bandwidth is what crosses one rank's link, as in nccl-tests, and leaves out the waiting for other ranks. ",
      "Where it rises with the size, latency is the limit, and fewer, larger calls help. ",
      "Where it is flat, the link is. ",
      series.size === 0 && "No collective of this report has a known size and transfer time.",
    ),
  );
  if (series.size > 0) addBandwidthChart(card, series);
  const columns = [
    { title: "Collective", value: titleOf, show: (_, work) => workLink(work), isText: true },
    shareColumn(works, "As on the overview"),
    {
      title: "Size",
      value: ({ collective }) => collective.bytes?.[1],
      show: (_, work) => formatSizes(work.collective.bytes),
    },
    { title: "Calls", value: ({ calls }) => calls, show: formatCount },
    { title: "Each", value: ({ each }) => each, show: formatTime },
    {
      title: "Transfer",
      about: "Without the waiting",
      value: ({ collective }) => collective.transfer,
      show: formatTime,
    },
    {
      title: "Bus bandwidth",
      value: ({ collective }) => collective.bandwidth,
      show: (bandwidth, { collective }) => formatBusBandwidth(collective, bandwidth),
    },
  ];
  addTable(
    addCard("collectives", "Collectives", ...cutsOf("traced"), ...cutsOf("measured")),
    "collectives",
    columns,
    works,
  );
}
