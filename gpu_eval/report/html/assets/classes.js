// With classes: which one each model takes for which.

function setUpClasses() {
  const { confusions } = everything;
  if (!confusions?.length || shownLabel) return;
  const select = find("#classes select");

  function showConfusion() {
    const { names, counts, totals, omitted } = confusions[select.selectedIndex];
    const heatCell = (rows, actual) => (rows ? shade(cell(count(rows)), rows / totals[actual]) : cell("·"));
    const rows = names.map((name, actual) => [rowHeader(nameTag(name)), ...counts[actual].map((n) => heatCell(n, actual))]);
    const headers = [columnHeader("True ↓ predicted →", true, true), ...names.map((name) => columnHeader(nameTag(name)))];
    find("#classes .scroller").replaceChildren(table(headers, rows));
    const some = omitted ? ` The ${names.length} classes with most errors; ${count(omitted)} more are left out.` : "";
    find("#classes .muted").textContent = `${report.weighted ? "Weights" : "Rows"}, shaded by their share of the true class.${some}`;
  }

  select.append(...confusions.map(({ model }) => element("option", {}, model)));
  select.addEventListener("change", showConfusion);
  showConfusion();
  find("#classes").hidden = false;
}
