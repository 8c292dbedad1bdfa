// Starts every section. One that has no data stays hidden.

chooseFirst();
setUpLeaderboard();
setUpSlider();
setUpCurves();
setUpOperatingPoints();
setUpSteps();
setUpNights();
setUpCalibration();
setUpDifferences();
setUpLabels();
setUpClasses();
setUpSlices();

for (const section of document.querySelectorAll("section[data-link]:not([hidden])")) {
  find("nav").append(element("a", { href: `#${section.id}` }, section.dataset.link));
}

find("#copy")?.addEventListener("click", () => {
  getSelection().selectAllChildren(find("#command"));
  document.execCommand("copy"); // The clipboard's own interface needs a secure address.
});

// A chart's room also changes when its neighbour appears, which Plotly does not notice.
for (const chart of document.querySelectorAll(".pair .js-plotly-plot")) Plotly.relayout(chart, { autosize: true });
const resizer = new ResizeObserver((entries) => entries.forEach(({ target }) => Plotly.Plots.resize(target)));
for (const chart of document.querySelectorAll(".js-plotly-plot")) resizer.observe(chart);

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => announce("theme"));
document.body.dataset.ready = true;
