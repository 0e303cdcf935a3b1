// The table of clips. A row is an index into the columns of `clips`; the first rows have exhibits.

function clipsView({ overview: store, clips, exhibits }) {
  const all = clips.id.map((_, row) => row);
  const findings = (row) => (clips.findings[row] ?? []).map((number) => clips.reasons[number]);
  const speaker = (row) => clips.speakers[clips.speaker[row]];
  const withRole = (role) => all.slice(0, exhibits.length).filter((row) => exhibits[row].role === role);
  const suspects = all.filter((row) => clips.rank[row]).sort((a, b) => clips.rank[a] - clips.rank[b]);
  const tabs = [
    { title: "Asked for", rows: withRole("asked"), opened: Infinity },
    { title: "Suspects", rows: suspects, total: store.suspectCount, opened: 1 },
    { title: "Sample", rows: withRole("sample"), opened: Infinity },
    { title: "All clips", rows: [...suspects, ...all.filter((row) => !clips.rank[row])], total: store.clips, opened: 0 },
  ].filter(({ rows }) => rows.length);
  const everything = tabs.at(-1);
  let [tab, kind, onlySpeaker] = [tabs[0], null, null];
  let [open, words, searchable, beforeSearch] = [new Set(), [], null, null];

  const measure = (title, name, unit, format = whole) => ({
    title,
    kind: `number.${name}`,
    value: (row) => clips[name][row],
    cell: (row) => clips[name][row] !== null && `${format(clips[name][row])} ${unit}`,
  });
  const columns = shown([
    suspects.length && { title: "Rank", kind: "number.rank", value: (row) => clips.rank[row] || null, cell: (row) => String(clips.rank[row] || "") },
    { title: "Clip", kind: "id", value: (row) => clips.id[row], cell: opener },
    store.speakerCount && { title: "Speaker", kind: "speaker", value: speaker },
    measure("Length", "seconds", "s", (seconds) => seconds.toFixed(1)),
    measure("Level", "level", "dB", (level) => (level > -200 ? whole(level) : "−∞")),
    clips.pitch.some(Boolean) && measure("Pitch", "pitch", "Hz"),
    {
      title: !clips.hasText ? "Reason" : suspects.length ? "Reason, or transcript" : "Transcript",
      kind: "about",
      value: (row) => findings(row)[0]?.join(" ") ?? (clips.text[row] || null),
      cell: about,
    },
  ]);
  const table = sortableTable({ columns, page: 20, decorate, held: (row) => open.has(row) });

  function opener(row) {
    return h(exhibits[row] ? "button.opener.drawn" : "button.opener", { type: "button" }, clips.id[row]);
  }

  function about(row) {
    const lines = findings(row).map(([kind, reason]) => h("p", {}, h(`span.kind.is-${kind}`, {}, kind), " ", reason));
    return lines.length ? lines : h("p.said", { dir: "auto" }, glimpse(clips.text[row] ?? "", words));
  }

  function details(row) {
    if (!exhibits[row]) {
      const folder = store.name.replace(/^-/, "./-");
      const command = h("code", {}, `melmill report ${shellWord(folder)} --clip ${shellWord(clips.id[row])}`);
      const advice = h("p.facts", {}, "The page had no room for this clip. To see and hear it, run this in the folder that holds the store: ", command);
      return [clips.text[row] && h("p.transcript", { dir: "auto" }, clips.text[row]), advice];
    }
    const drawn = (row) => exhibitView({ ...exhibits[row], text: clips.text[row] ?? exhibits[row].text }, clips.seconds[row]);
    const original = clips.id.indexOf(findings(row).find(([, , id]) => id)?.[2]);
    return [drawn(row), exhibits[original] && [h("h3", {}, `The copy that is kept: ${clips.id[original]}`), drawn(original)]];
  }

  function decorate(row, tr) {
    const panel = h("tr.panel");
    function update() {
      tr.querySelector(".opener").ariaExpanded = String(open.has(row));
      tr.className = open.has(row) ? "clip open" : "clip";
      panel.hidden = !open.has(row);
      fill(panel, open.has(row) && h("td", { colSpan: columns.length }, details(row)));
    }
    tr.onclick = () => {
      if (!getSelection().isCollapsed && tr.contains(getSelection().anchorNode)) return; // the reader is copying text
      open.delete(row) || open.add(row);
      update();
    };
    update();
    return [tr, panel];
  }

  const search = h("input", { type: "search", placeholder: "Search ids, speakers, text, reasons", ariaLabel: "Search the clips", oninput });
  const [tabBar, chips, status] = [h("div.tabs"), h("div.chips"), h("p.status", { role: "status" })];
  const currentTab = () => tabBar.children[tabs.indexOf(tab)];

  // A new search looks through all the clips, and clearing it leads back.
  function oninput() {
    const previous = beforeSearch;
    beforeSearch = search.value ? (previous ?? [tab, kind, onlySpeaker]) : null;
    if (search.value && !previous) select(everything, null, onlySpeaker);
    else if (!search.value && previous) select(...previous);
    else refresh();
  }

  function matching(rows) {
    if (onlySpeaker !== null) rows = rows.filter((row) => speaker(row) === onlySpeaker);
    if (!words.length) return rows;
    searchable ??= all.map((row) => folded([clips.id[row], speaker(row), clips.text[row], ...findings(row).flat()].join("\n")));
    return rows.filter((row) => words.every((word) => searchable[row].includes(word)));
  }

  function select(chosen, chosenKind = null, chosenSpeaker = null) {
    [tab, kind, onlySpeaker] = [chosen, chosenKind, chosenSpeaker];
    const toggles = () => [...view.querySelectorAll(".tabs button, .chips button")];
    const [focused, hadFocus] = [toggles().indexOf(document.activeElement), view.contains(document.activeElement)];
    const toggle = (name, pressed, onclick, label, count) =>
      h(`button.${name}`, { type: "button", ariaPressed: String(pressed), onclick }, label, " ", h("small", {}, count));
    fill(tabBar, tabs.map((each) => toggle("tab", each === tab, () => select(each), each.title, whole(each.total ?? each.rows.length))));
    fill(
      chips,
      tab.rows === suspects &&
        Object.entries(store.kinds).map(([name, count]) =>
          toggle(`kind.is-${name}`, name === kind, () => select(tab, name === kind ? null : name), name, whole(count)),
        ),
      onlySpeaker !== null && toggle("kind", true, () => select(tab), `speaker ${onlySpeaker}`, "×"),
    );
    refresh(true);
    if (hadFocus && !view.contains(document.activeElement)) (toggles()[focused] ?? currentTab()).focus();
  }

  function refresh(reopen = false) {
    words = searchWords(search.value);
    const rows = matching(kind ? tab.rows.filter((row) => findings(row).some(([name]) => name === kind)) : tab.rows);
    if (reopen) open = new Set(rows.slice(0, tab.opened));
    table.show(rows);
    const searching = search.value.trim();
    const elsewhere = searching && tab !== everything ? matching(all).length - rows.length : 0;
    const listed = tab.rows.length;
    fill(
      status,
      searching && `${rows.length ? counted(rows.length, "clip") : "No clips"} found. `,
      elsewhere && [h("button.link", { type: "button", onclick: () => select(everything) }, `${whole(elsewhere)} more in all clips`), ". "],
      listed < tab.total && `The page has room for ${whole(listed)} of these ${whole(tab.total)}. `,
      clips.hasText && clips.text.length < listed && `It has room for the transcripts of ${whole(clips.text.length)}, suspects first.`,
    );
  }

  const clean = !store.suspectCount && h("p.clean", {}, "No clip looks suspect.");
  const view = h("section.card", { id: "clips" }, h("div.toolbar", {}, tabBar, search), clean, chips, status, table.element);

  function goTo(chosen, name = null) {
    [search.value, beforeSearch] = ["", null];
    select(chosen, null, name);
    view.scrollIntoView();
    (name === null ? currentTab() : chips.lastChild).focus();
  }

  select(tab);
  return {
    element: view,
    showSpeaker: (name) => goTo(everything, name),
    showSuspects: () => goTo(tabs.find(({ rows }) => rows === suspects)),
  };
}
