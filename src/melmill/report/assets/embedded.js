// The page, from its data.

function main(data) {
  const store = data.overview;
  const clips = store.clips && clipsView(data);
  const unheard = data.exhibits.length && data.exhibits.every((exhibit) => exhibit.lost);
  document.title = `${store.name} · melmill report`;
  document.body.append(
    h(
      "main",
      {},
      h("header", {}, h("h1", {}, store.name), h("p", {}, `built from ${store.source} · melmill ${data.version}`)),
      !store.complete && h("p.note", {}, "This store is unfinished: its build was running or had been stopped."),
      store.where && h("p.note", {}, `Only the clips where ${store.where}`),
      unheard && h("p.note", {}, "The source audio has gone or changed, so clips are shown from their stored features."),
      totals(store, clips?.showSuspects),
      store.failures.length && causesView("failures", "Failed inputs", store.failures),
      store.histograms.length && h("div.columns", {}, store.histograms.map(histogramView)),
      clips?.element,
      h("div.columns.wide", {}, store.speakerCount && speakersView(store, clips.showSpeaker), store.formats.length && formatsView(store)),
      store.features.length && featuresView(store),
      store.skipped.length && causesView("skipped", "Skipped audio", store.skipped),
    ),
  );
}

main(JSON.parse(document.getElementById("data").textContent));
