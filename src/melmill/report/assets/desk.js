// Going through a list: the clip in hand, moving on, deciding and undoing.

function reviewDesk(source, controls) {
  const [drafts, exhibits] = [new Map(), new Map()];
  const undoable = JSON.parse(sessionStorage.getItem(location.pathname)) ?? [];
  addEventListener("pagehide", () => sessionStorage.setItem(location.pathname, JSON.stringify(undoable.slice(-1000))));
  let [clips, panel, around, playNext, queue, failures, awaitsForm] = [null, null, false, false, Promise.resolve(), 0, false];

  // Actions take turns, so that quick keys each find the clip that the last one left. A failure stops those behind it.
  const inTurn = (action) => (...given) => {
    const before = failures;
    return (queue = queue.then(() => failures === before && action(...given)).catch((error) => {
      failures += 1;
      controls.fail(error.message);
    }));
  };

  function exhibit(row, start) {
    const asked = { id: row.id, start, around: around && Boolean(row.isCut) };
    const name = JSON.stringify([asked, row.samples, row.text, row.speaker]);
    if (!exhibits.has(name)) exhibits.set(name, source.call("exhibit", asked));
    const answer = exhibits.get(name);
    answer.catch(() => exhibits.delete(name));
    if (exhibits.size > 8) exhibits.delete(exhibits.keys().next().value);
    return answer;
  }

  function details(row) {
    const opened = (panel = panelView(row, desk, drafts));
    const play = playNext;
    playNext = false;
    queueMicrotask(async () => {
      if (opened.unsaved()) opened.edit(opened.unsaved());
      await opened.load({ play });
      const next = neighbour(1);
      if (opened === panel && next?.samples) exhibit(next, null);
    });
    showPlace();
    return opened.element;
  }

  function showPlace() {
    source.remember(panel?.row.id);
    controls.show(panel && { ...clips.table.place(panel.row), row: panel.row }, { around, canUndo: undoable.length > 0 });
  }

  // From a clip that sorting has taken off the page, the list's first is the next.
  function neighbour(way) {
    const rows = clips.table.rows();
    const at = rows.indexOf(panel?.row);
    return rows[at < 0 ? 0 : at + way];
  }

  function open(row) {
    if (row === panel?.row) panel.replay();
    else {
      playNext = true;
      clips.setOpen([row.id]);
    }
    desk.focus();
    desk.reveal();
  }

  async function step(way) {
    const next = neighbour(way) ?? (await clips.table.extend(way));
    if (next) open(next);
    return next;
  }

  async function save(name, asked, what, row) {
    controls.say("Saving…");
    try {
      undoable.push({ ...(await source.call(name, asked)), what, id: row?.id });
    } catch (error) {
      throw new Error(`Not saved (${what}): ${error.message}`);
    }
    controls.say(`Saved: ${what}.`);
  }

  async function decide(parts, moveOn, saved = () => {}) {
    if (!panel?.row.samples) return;
    const [{ row }, [[name, part]]] = [panel, Object.entries(parts)];
    if (name === "verdict" && panel.unsaved()) throw new Error(`Save or cancel the corrected ${panel.unsaved()} first.`);
    const verb = name === "verdict" ? { keep: "kept", drop: "dropped", null: "took back the verdict on" }[part] : `${part === null ? "restored" : "corrected"} the ${name} of`;
    await save("decide", { id: row.id, samples: panel.heard() ?? row.samples, ...parts }, `${verb} ${row.id}`, row);
    saved();
    const [, next] = await Promise.all([update([row]), moveOn && step(1)]);
    if (!next) desk.focus();
    if (!next && moveOn) controls.say(`Saved: ${verb} ${row.id}. That was the last of this list.`);
  }

  async function aside(row, apply) {
    await save("aside", { id: row?.id ?? null, apply }, `${apply ? "applied again" : "discarded"} what was set aside${row ? ` for ${row.id}` : ""}`, row);
    await update();
    desk.focus();
  }

  async function undo() {
    const last = undoable.at(-1);
    if (!last) return;
    try {
      await source.call("undo", { change: last.change });
    } catch (error) {
      if (error.isRefusal) undoable.pop(); // or it would bar the way to those before it
      throw new Error(`Not undone (${last.what}): ${error.message}`);
    }
    undoable.pop();
    controls.say(`Undone: ${last.what}.`);
    if (last.id && !clips.table.find(last.id)) await clips.refresh({ around: last.id });
    await update();
    if (clips.table.find(last.id)) open(clips.table.find(last.id).row);
  }

  // Brings rows up to date where they stand; by default, those near the clip in hand.
  async function update(rows) {
    const [all, mine] = [clips.table.rows(), panel];
    const from = Math.max(0, all.indexOf(panel?.row) - 200);
    const facts = () => JSON.stringify([mine?.row.samples, mine?.row.text, mine?.row.speaker]);
    const before = facts();
    for (const row of await source.rows(rows ?? shown([all.slice(from, from + 400), panel?.row]))) {
      const old = clips.table.find(row.id)?.row;
      if (!old || JSON.stringify(old) === JSON.stringify(row)) continue;
      clips.table.update(row);
      if (old === panel?.row) panel.draw();
    }
    if (mine && mine === panel && facts() !== before) panel.load();
    clips.drawControls();
    showPlace();
  }

  // A build has changed the store.
  async function follow() {
    exhibits.clear();
    const [mine, at, heard] = [panel, panel && clips.table.place(panel.row).at, panel?.heard()];
    await clips.refresh({ around: panel?.row.id, from: Math.max(0, at - 5), length: 40, holding: true });
    if (!mine || mine !== panel) return;
    await update([mine.row]);
    mine.draw();
    if (!heard || heard === mine.row.samples) return;
    controls.say("A build has changed this clip's audio.");
    mine.load({ start: null });
  }

  function opened(query, rows, open) {
    const kept = [...(open ?? [])].find(clips.table.find) ?? rows.find(({ id }) => id === source.startAt)?.id ?? rows[0]?.id;
    source.startAt = null;
    if (kept === undefined) panel = null;
    queueMicrotask(showPlace);
    return kept === undefined ? [] : [kept];
  }

  const desk = {
    ...{ exhibit, details, opened, update },
    chosen: inTurn(open),
    step: inTurn(step),
    decide: inTurn(decide),
    aside: inTurn(aside),
    undo: inTurn(undo),
    follow: inTurn(follow),
    async edit(name) {
      awaitsForm = true;
      await inTurn(() => panel?.row.samples && panel.edit(name))();
      awaitsForm = false;
    },
    awaitsForm: () => awaitsForm,
    toggle: () => panel?.toggle(),
    replay: () => panel && open(panel.row),
    turnPage: (way) => panel?.turnPage(way),
    toggleAround() {
      around = !around;
      panel?.load({ play: true });
      showPlace();
    },
    focus: () => panel && !panel.isEditing() && clips.table.focusOn(panel.row),
    reveal: () => clips.table.find(panel?.row.id)?.tr.scrollIntoView(),
    speakers: () => shown(source.overview.speakers.map(([name]) => name)),
    hasDrafts: () => drafts.size > 0,
    attach: (view) => (clips = view),
  };
  return desk;
}
