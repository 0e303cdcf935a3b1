// The parts of the page that go above the table of clips, and those that go below.

function layout({ overview: store, version }, clips, notes = []) {
  const showSpeaker = (name) => clips.goTo("all", name);
  return {
    top: [
      h("header", {}, h("h1", {}, store.name), h("p", {}, `built from ${store.source} · melmill ${version}`)),
      shown([!store.complete && "This store is unfinished: its build is running or was stopped.", notes]).map((note) => h("p.note", {}, note)),
      totals(store, () => clips.goTo("suspects")),
      store.failures.length && causesView("failures", "Failed inputs", store.failures),
    ],
    histograms: store.histograms.length && h("div.columns", {}, store.histograms.map(histogramView)),
    bottom: [
      h("div.columns.wide", {}, store.speakerCount && speakersView(store, showSpeaker), store.formats.length && formatsView(store)),
      store.features.length && featuresView(store),
      store.skipped.length && causesView("skipped", "Skipped audio", store.skipped),
    ],
  };
}
