// The store as a whole.

const card = (id, title, ...children) => h("section.card", { id }, h("h2", {}, title), children);
const numbers = (title, value, format = whole) => ({ title, value, kind: "number", cell: (row) => format(value(row)) });

function totals(store, showSuspects) {
  const failed = store.failures.reduce((sum, { count }) => sum + count, 0);
  const hours = store.seconds / 3600;
  // A count of things that are wrong leads to them.
  const tile = (value, label, onclick) => {
    const parts = [h("b", {}, value), h("span", {}, label)];
    return onclick ? h("button.tile.alert", { type: "button", onclick }, parts) : h("div.tile", {}, parts);
  };
  const noun = (count, word) => (count === 1 ? word : `${word}s`);
  return h(
    "section.tiles",
    { id: "totals" },
    tile(whole(Number(hours.toFixed(hours < 0.1 ? 3 : hours < 100 ? 2 : 0))), hours < 1 ? `hours (${duration(store.seconds)})` : "hours"),
    tile(whole(store.clips), noun(store.clips, "clip")),
    tile(whole(store.speakerCount), noun(store.speakerCount, "speaker")),
    tile(size(store.bytes), "on disk"),
    tile(whole(store.suspectCount), noun(store.suspectCount, "suspect"), store.suspectCount && showSuspects),
    tile(whole(failed), noun(failed, "failed input"), failed && showFailures),
  );
}

function showFailures() {
  const failures = document.getElementById("failures");
  for (const cause of failures.querySelectorAll("details")) cause.open = true;
  failures.scrollIntoView();
  failures.querySelector("summary").focus();
}

function histogramView({ title, unit, first, step, counts, beyond, median }) {
  const most = Math.max(...counts);
  const edge = (n) => (first + n) * step;
  const bars = counts.map((count, n) => {
    const last = beyond && n === counts.length - 1;
    const range = last ? `${brief(edge(n))} ${unit} and more` : `${brief(edge(n))} to ${brief(edge(n + 1))} ${unit}`;
    const bar = count && h(last ? "i.beyond" : "i", { style: { height: percent(count / most) } });
    return h("div", { title: `${range}: ${counted(count, "clip")}` }, bar);
  });
  const labels = ticks(edge(0), edge(counts.length - beyond), 6, step).map((value) =>
    h("span", { style: { left: percent((value / step - first) / counts.length) } }, brief(value)),
  );
  const summary = `median ${whole(Number(median.toPrecision(3)))} ${unit}`;
  return h(
    "section.card.histogram",
    {},
    h("h2", {}, title, h("small", {}, summary)),
    h("div.bars", { role: "img", ariaLabel: `Histogram: ${title}, ${summary}` }, h("small", {}, counted(most, "clip")), bars),
    h("div.labels", {}, labels),
  );
}

function speakersView({ speakers, speakerCount }, showSpeaker) {
  const most = speakers[0][2] || 1;
  const name = ([speaker]) => h("button.link", { type: "button", onclick: () => showSpeaker(speaker) }, speaker);
  const columns = [
    { title: "Speaker", value: (row) => row[0], cell: (row) => (row[0] === null ? "(none)" : name(row)) },
    numbers("Clips", (row) => row[1]),
    numbers("Suspects", (row) => row[3]),
    {
      title: "Audio",
      kind: "share",
      value: (row) => row[2],
      cell: (row) => h("div", {}, h("span", {}, duration(row[2])), h("div", {}, h("i", { style: { width: percent(row[2] / most) } }))),
    },
  ];
  const cut = speakers.length < speakerCount && h("p.note", {}, `The ${whole(speakers.length)} with the most audio.`);
  return card("speakers", "Hours per speaker", cut, sortableTable({ columns, rows: speakers }).element);
}

function formatsView({ formats }) {
  const columns = [
    { title: "Format", value: (row) => row[0] },
    numbers("Rate", (row) => row[1], (rate) => `${brief(rate / 1000)} kHz`),
    numbers("Channels", (row) => row[2]),
    numbers("Clips", (row) => row[3]),
    numbers("Audio", (row) => row[4], duration),
  ];
  return card("formats", "Source formats", sortableTable({ columns, rows: formats }).element);
}

function featuresView({ features }) {
  const entries = features.map(({ column, feature, layout, clips, bytes, settings }) => {
    const shape = layout.kind === "json" ? "JSON" : layout.width ? `${layout.width} × ${layout.dtype}` : layout.dtype;
    const rate = layout.grid?.frame_rate && `${whole(Number(layout.grid.frame_rate.toFixed(2)))} rows a second`;
    const facts = shown([feature !== column && feature, shape, rate, counted(clips, "clip")]).join(" · ");
    const pairs = Object.entries(settings).map(([name, value]) => h("li", {}, h("span", {}, `${name}=`), value));
    const summary = h("summary", {}, h("b", {}, column), h("span.facts", {}, facts), h("span.amount", {}, size(bytes)));
    return h("details", {}, summary, h("ul.settings", {}, pairs.length ? pairs : h("li", {}, "no settings")));
  });
  return card("features", "Features and their settings", entries);
}

function causesView(id, title, failures) {
  const columns = [{ title: "Input", value: (row) => row[0] }, { title: "Why", value: (row) => row[1] }];
  const groups = failures.map(({ cause, count, inputs }) =>
    h(
      "details",
      {},
      h("summary", {}, h("b", {}, cause), h("span.facts.said", {}, inputs.slice(0, 10).map(([id]) => id).join(", ")), h("span.amount", {}, counted(count, "input"))),
      sortableTable({ columns, rows: inputs }).element,
      inputs.length < count && h("p.note", {}, `The first ${whole(inputs.length)}; melmill info --json lists them all.`),
    ),
  );
  return card(id, title, groups);
}
