// Each model's difference from the baseline, with its interval drawn against zero.

const OUTCOMES = ["better", "cannot tell", "worse", "not tested"];

function outcomeOf({ difference, p_adjusted: p }, metric) {
  if (!isKnown(p)) return "not tested";
  if (p >= 1 - report.confidence) return "cannot tell";
  return difference < 0 === isLowerBetter(metric) ? "better" : "worse";
}

// Linear within a typical interval of zero and logarithmic beyond, so that every bar fits.
function differenceScale(tests) {
  const nearest = tests.filter((test) => test.difference_high > test.difference_low);
  nearest.sort((a, b) => Math.abs(a.difference) - Math.abs(b.difference));
  const unit = nearest.length ? nearest[0].difference_high - nearest[0].difference_low : 0;
  const ends = tests.flatMap((test) => [test.difference, test.difference_low, test.difference_high]);
  return scaleOf([0, ...ends], unit ? (value) => Math.asinh(value / unit) : undefined);
}

function differenceColumns(compared, metric) {
  const test = (model) => model.comparisons[metric];
  const scale = differenceScale(compared.map(test));

  function bar(model) {
    const { difference, difference_low: low, difference_high: high } = test(model);
    const drawn = intervalBar(scale, difference, low, high);
    drawn.prepend(element("i", { class: "zero", style: `left:${100 * scale(0)}%` }));
    drawn.classList.toggle("unsure", !["better", "worse"].includes(outcomeOf(test(model), metric)));
    return cell(drawn);
  }

  const interval = (model) => span(test(model).difference_low, test(model).difference_high, signed);
  return [
    { key: "model", title: "Model", isText: true, isName: true, value: nameOf, cell: (m) => rowHeader(nameTag(m.model)) },
    {
      key: "difference",
      title: `${titleOf(metric)} difference`,
      descending: !isLowerBetter(metric),
      value: (model) => test(model).difference,
      cell: (model) => cell(signed(test(model).difference)),
    },
    { title: `${level} interval`, isText: true, cell: (model) => textCell(small(interval(model))) },
    { title: scaleEnds(scale, signed), cell: bar },
    { key: "p", title: "Adjusted p", value: (m) => test(m).p_adjusted, cell: (m) => cell(pValue(test(m).p_adjusted)) },
    {
      key: "outcome",
      title: "Verdict",
      isText: true,
      value: (model) => OUTCOMES.indexOf(outcomeOf(test(model), metric)),
      cell: (model) => textCell(outcomeOf(test(model), metric)),
    },
    ...(compared.some((model) => model.lead)
      ? [{ title: "Recall along the ROC curve", isText: true, cell: (m) => textCell(small(m.lead ?? MISSING)) }]
      : []),
  ];
}

function setUpDifferences() {
  const compared = models.filter((model) => model.comparisons && !model.error);
  if (!compared.length) return;
  const select = find("#differences select");
  const fill = sortableTable(find("#differences"), nameOf);

  function showDifferences() {
    const metric = select.value;
    const outcomes = compared.map((model) => outcomeOf(model.comparisons[metric], metric));
    const counts = OUTCOMES.map((outcome) => [outcome, outcomes.filter((each) => each === outcome).length]);
    const told = counts.filter(([outcome, total]) => total || outcome !== "not tested");
    find("#outcomes").textContent = told.map(([outcome, total]) => `${count(total)} ${outcome}`).join(" · ");
    fill(differenceColumns(compared, metric), compared, "difference");
    listNotes(find("#differences .notes"), compared.map((model) => [model.model, model.comparisons[metric].notes]));
  }

  find("#differences h2 bdi").textContent = models.find((model) => model.baseline).model;
  find("#adjustment").hidden = compared.length < 2;
  offerMetrics(select, report.compared, showDifferences);
  showDifferences();
  find("#differences").hidden = false;
}
