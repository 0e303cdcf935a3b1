// The report: the page with its data inside it. The first rows of `clips` have exhibits.

function embeddedSource({ overview: store, clips, exhibits }) {
  const all = clips.id.map((id, n) => ({
    ...{ id, seconds: clips.seconds[n], level: clips.level[n], pitch: clips.pitch[n], rank: clips.rank[n], text: clips.text[n] },
    speaker: clips.speakers[clips.speaker[n]],
    findings: (clips.findings[n] ?? []).map((number) => clips.reasons[number]),
    isHeard: Boolean(clips.heard?.[n]),
    drawn: exhibits[n],
  }));
  const suspects = all.filter((row) => row.rank).sort((a, b) => a.rank - b.rank);
  const withRole = (role) => all.filter((row) => row.drawn?.role === role);
  const tabs = { asked: withRole("asked"), suspects, sample: withRole("sample"), all: [...suspects, ...all.filter((row) => !row.rank)] };
  const counts = { asked: tabs.asked.length, suspects: store.suspectCount, sample: tabs.sample.length, all: store.clips };
  const failures = store.failures.flatMap(({ cause, inputs }) => inputs.map(([id, detail]) => ({ id, findings: [[cause, detail]] })));
  let found;
  const pages = pagesOf(() => found);

  function matching(rows, { speaker, search }) {
    const words = searchWords(search);
    const searched = (row) => (row.searched ??= folded([row.id, row.speaker, row.text, ...row.findings.flat()].join("\n")));
    return rows.filter((row) => (speaker === null || row.speaker === speaker) && words.every((word) => searched(row).includes(word)));
  }

  function list(query, window) {
    if (!window.anew) return pages(window);
    const rows = tabs[query.tab];
    found = matching(rows.filter((row) => !query.kind || row.findings.some(([kind]) => kind === query.kind)), query);
    const failed = query.search.trim() && matching(failures, { ...query, speaker: null }).length;
    const note = [
      failed && [h("button.link", { type: "button", onclick: showFailures }, `${counted(failed, "failed input")} found`), ". "],
      rows.length < counts[query.tab] && `The page has room for ${whole(rows.length)} of these ${whole(counts[query.tab])}. `,
      clips.hasText && clips.text.length < rows.length && `It has room for the transcripts of ${whole(clips.text.length)}, suspects first.`,
    ];
    return { ...pages(window), note, elsewhere: query.search.trim() && query.tab !== "all" && matching(all, query).length - found.length };
  }

  function details(row) {
    if (!row.drawn) {
      const folder = shellWord(store.name.replace(/^-/, "./-"));
      const [one, any] = [`melmill report ${folder} --clip ${shellWord(row.id)}`, `melmill review ${folder}`];
      const advice = ["The page had no room for this clip. To see and hear it, run this in the folder that holds the store: ", h("code", {}, one)];
      return [row.text && h("p.transcript", { dir: "auto" }, row.text), h("p.facts", {}, advice, `. Or, for any clip: ${any}`)];
    }
    const drawn = (row) => exhibitView({ ...row.drawn, text: row.text ?? row.drawn.text }, row.seconds).element;
    const original = all[clips.id.indexOf(row.findings.find(([, , id]) => id)?.[2])];
    return [drawn(row), original?.drawn && [h("h3", {}, `The copy that is kept: ${original.id}`), drawn(original)]];
  }

  const has = { rank: store.suspectCount > 0, speaker: store.speakerCount > 0, pitch: clips.pitch.some(Boolean), text: clips.hasText };
  const opened = ({ tab }, rows, open) => open ?? rows.slice(0, { suspects: 1, all: 0 }[tab]).map((row) => row.id);
  return { summary: { counts, kinds: store.kinds, has }, list, details, opened };
}

function main(data) {
  const store = data.overview;
  const clips = store.clips && clipsView(embeddedSource(data));
  const unheard = data.exhibits.length && data.exhibits.every((exhibit) => exhibit.lost);
  const { top, histograms, bottom } = layout(data, clips, [
    store.where && `Only the clips where ${store.where}`,
    unheard && "The source audio has gone or changed, so clips are shown from their stored features.",
  ]);
  document.title = `${store.name} · melmill report`;
  document.body.append(h("main", {}, top, histograms, clips?.element, bottom));
  if (clips) clips.refresh({ reopen: true });
}

main(JSON.parse(document.getElementById("data").textContent));
