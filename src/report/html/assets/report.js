// This file has the list of views, and shows the one that the address names.

function showRun() {
  const runs = report.runs.map(({ command, started, version }) =>
    element(
      "div",
      {},
      element("code", { className: "name" }, command),
      hint(`Started ${started}, with prof ${version}.`),
    ),
  );
  const [ranks, hosts] = [Object.keys(report.hosts).length, new Set(Object.values(report.hosts)).size];
  addCard("runs", `${counted(ranks, "rank")} on ${counted(hosts, "host")}`, ...runs);
  if (report.cuts.length > 0)
    addCard("cuts", "What this page leaves out", ...report.cuts.map(({ text }) => element("p", {}, text)));
  if (report.notices.length === 0) return;
  const columns = [
    { title: "Kind", value: ({ warns }) => (warns ? "Warning" : "Note"), isText: true },
    { title: "Notice", value: ({ text }) => text, isText: true },
  ];
  addTable(addCard("notices", counted(report.notices.length, "notice")), "notices", columns, report.notices, {
    rowsOnPage: 50,
  });
}

/** A view without a title has no tab. */
const VIEWS = [
  { id: "overview", title: "Overview", show: showOverview },
  report.comparison && { id: "comparison", title: "Comparison", show: showComparison },
  report.timeline && { id: "timeline", title: "Timeline", show: showTimeline },
  hasSeveralRanks && { id: "ranks", title: "Ranks", show: showRanks },
  allCollectives.length > 0 && { id: "collectives", title: "Collectives", show: showCollectives },
  {
    id: "run",
    title: report.notices.length > 0 ? `Run (${counted(report.notices.length, "notice")})` : "Run",
    show: showRun,
  },
  { id: "work", title: "", show: showWork },
].filter(Boolean);

/** Builds the view anew. It keeps the scroll position and the focus, so that only the chosen thing seems to change. */
function showView() {
  const main = document.querySelector("main");
  const [focused, top] = [document.activeElement?.id, scrollY];
  for (const canvas of main.querySelectorAll("canvas")) Chart.getChart(canvas)?.destroy();
  for (const table of shownTables.splice(0)) table.destroy(true);
  main.replaceChildren();
  document.getElementById("tooltip").hidden = true;

  // Whoever gives a baseline wants the comparison first.
  const view = VIEWS.find(({ id }) => id === (chosen("view") ?? (report.comparison && "comparison"))) ?? VIEWS[0];
  const tab = ({ id, title }) =>
    Object.assign(link({ view: id }, title), { ariaCurrent: id === view.id ? "page" : null });
  document.querySelector("nav").replaceChildren(...VIEWS.filter(({ title }) => title).map(tab));
  view.show();
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  scrollTo(0, top);
}

document.getElementById("simulated").hidden = !report.simulated;
const jobCommand = report.runs[0]?.command ?? "";
Object.assign(document.getElementById("command"), { textContent: jobCommand, title: jobCommand });
// The browser would restore the scroll position before the view is there.
history.scrollRestoration = "manual";
addEventListener("scrollend", () => history.replaceState({ top: scrollY }, ""));
const showAddress = () => {
  showView();
  scrollTo(0, history.state?.top ?? 0);
};
addEventListener("popstate", showAddress);
let shownWidth = innerWidth;
addEventListener("resize", () => {
  if (shownWidth !== innerWidth) showView();
  shownWidth = innerWidth;
});
showAddress();
