// The open clip of a review: what has been decided, its exhibit, its text, and the form that corrects that.

const EXCERPT = 30; // seconds

// `desk` gives exhibits and takes the actions. `drafts` holds, by clip, what has been typed and not saved.
function panelView(row, desk, drafts) {
  const [notes, stage, said, machine, copy] = [h("div"), h("div.stage", {}, h("p.facts", {}, "Loading…")), h("div.words"), h("div.words"), h("div")];
  const pill = (label, onclick) => h("button.pill", { type: "button", onclick }, label);
  let [exhibit, view, heard, turn, editor] = [null, null, null, 0, null];

  async function load({ play = false, start = exhibit && Math.max(0, exhibit.start) } = {}) {
    const mine = ++turn;
    if (!row.samples) return fill(stage, h("p.facts", {}, "This input gave no audio, so there is nothing to hear or decide."));
    try {
      const found = await desk.exhibit(row, start);
      if (mine !== turn || !stage.isConnected) return;
      [exhibit, heard] = [found.exhibit, found.samples];
    } catch (error) {
      return fill(stage, h("p.note.alert", {}, `This clip cannot be played: ${error.message}`));
    }
    view = exhibitView({ ...exhibit, text: null, heard: null }, row.seconds);
    fill(machine, exhibit.heard && heardView(exhibit.heard));
    const parts = [exhibit.start > 0 && pill(`← ${EXCERPT} s earlier`, () => turnPage(-1)), exhibit.end < row.seconds - 0.1 && pill(`${EXCERPT} s later →`, () => turnPage(1))];
    view.element.querySelector(".facts").before(...shown(parts));
    fill(stage, view.element);
    if (play) view.sound?.play(0);
    if (play) desk.reveal();
  }

  function turnPage(way) {
    if (!exhibit || (way > 0 ? exhibit.end >= row.seconds - 0.1 : exhibit.start <= 0)) return;
    desk.focus();
    load({ play: true, start: Math.max(0, Math.max(0, exhibit.start) + way * EXCERPT) });
  }

  function draw() {
    const why = { "audio changed": "this clip's audio has changed", "text changed": "the corpus's own text has changed" };
    const parts = ({ state, verdict, text, speaker }) =>
      shown(state === "text changed" ? [text] : [verdict, text, speaker && `speaker ${speaker}`]).map((part) => [h("q", { dir: "auto" }, part), " "]);
    const actions = [pill("Apply again", () => desk.aside(row, true)), " ", pill("Discard", () => desk.aside(row, false))];
    fill(notes, row.aside.map((each, n) => h("p.note", {}, `Set aside, since ${why[each.state]}: `, parts(each), n === row.aside.length - 1 && actions)));
    if (editor) return;
    const own = Object.entries(row.own).map(([name, was]) =>
      h("p.facts", {}, `The corpus's own ${name}: `, was ? h("q", { dir: "auto" }, was) : "none", " ", pill("Restore", () => desk.decide({ [name]: null }, false))),
    );
    fill(said, row.text && h("p.transcript", { dir: "auto" }, row.text), own);
  }

  function edit(name) {
    const draft = drafts.get(row.id) ?? {};
    const properties = { dir: "auto", value: draft[name] ?? row[name] ?? "", ariaLabel: `Corrected ${name}`, spellcheck: false };
    const box = name === "text" ? h("textarea", { ...properties, rows: 2 }) : h("input", { ...properties, type: "text", autocomplete: "off" });
    const known = name === "speaker" && h("datalist", { id: "known-speakers" }, desk.speakers().map((value) => h("option", { value })));
    if (known) box.setAttribute("list", known.id);
    const save = (moveOn) => {
      // To save a machine's text as it stands is to make it one's own.
      if (box.value !== (row[name] ?? "") || (name === "text" && row.isHeard)) return desk.decide({ [name]: box.value }, moveOn, () => close(name));
      close(name);
      if (moveOn) desk.step(1);
    };
    box.oninput = () => drafts.set(row.id, { ...drafts.get(row.id), [name]: box.value });
    box.onkeydown = (event) => {
      if (event.isComposing || event.keyCode === 229) return; // these keys are the input method's
      if (event.key === "Escape") close(name);
      else if (event.key !== "Enter" || event.repeat) return;
      else if (event.ctrlKey || event.metaKey) toggle();
      else save(!event.shiftKey);
      event.preventDefault();
    };
    const takeHeard = () => {
      Object.assign(box, { value: exhibit.heard }).oninput();
      box.focus();
    };
    const action = (label, key, onclick) => pill([label, " ", h("kbd", {}, key)], onclick);
    editor = name;
    fill(said, box, known, h(
      "p.actions",
      {},
      action("Save and go on", "Enter", () => save(true)),
      action("Save", "Shift Enter", () => save(false)),
      action("Play", "Ctrl Enter", toggle),
      name === "text" && exhibit?.heard && pill("Take the recogniser's", takeHeard),
      action("Cancel", "Esc", () => close(name)),
    ));
    box.focus({ preventScroll: true });
    if (name === "speaker") box.select();
    else box.setSelectionRange(box.value.length, box.value.length);
    said.scrollIntoView({ block: "nearest" });
  }

  function close(name) {
    const { [name]: _, ...rest } = drafts.get(row.id) ?? {};
    if (Object.keys(rest).length) drafts.set(row.id, rest);
    else drafts.delete(row.id);
    editor = null;
    draw();
    desk.focus();
  }

  function toggle() {
    const audio = view?.sound?.element;
    if (!audio) return;
    if (audio.paused) view.sound.play(audio.ended ? 0 : audio.currentTime);
    else audio.pause();
  }

  async function showOriginal(id) {
    const { exhibit } = await desk.exhibit({ id }, null);
    fill(copy, h("h3", {}, "The other copy: ", h("bdi", {}, id)), exhibitView(exhibit, exhibit.end).element);
  }

  const original = row.findings.find(([, , id]) => id)?.[2];
  if (original) showOriginal(original).catch((error) => fill(copy, h("p.note", {}, error.message)));
  draw();
  return {
    ...{ element: [notes, stage, said, machine, copy], row, load, draw, edit, toggle, turnPage },
    replay: () => view?.sound?.play(0),
    heard: () => heard,
    unsaved: () => Object.keys(drafts.get(row.id) ?? {})[0],
    isEditing: () => editor !== null,
  };
}
