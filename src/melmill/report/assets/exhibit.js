// One clip: its spectrogram with pitch and phones drawn over it, its transcript and its player.

const [LEAST_ZOOM, MOST_ZOOM] = [320, 5000]; // pixels a second

function exhibitView(exhibit, seconds) {
  const { start, end, picture, phones = [], words = [], pitch } = exhibit;
  const span = Math.max(end - start, 1e-3);
  const place = (from, to) => ({ left: percent((from - start) / span), width: percent((to - from) / span) });
  const voiced = pitch?.hz.filter(Boolean) ?? [];
  const top = pitchCeiling(voiced);
  const cursor = h("div.cursor", { hidden: true });
  const plot = h(
    "div.plot",
    {},
    picture && h("img", { src: picture.url, alt: "Spectrogram", style: place(picture.start, picture.end) }),
    overlay(exhibit, span, top),
    start < 0 && h("div.outside.before", { title: "Before the clip", style: place(start, 0) }),
    end > seconds + 0.1 && h("div.outside.after", { title: "After the clip", style: place(seconds, end) }),
    cursor,
  );
  const sound = exhibit.audio && player(exhibit.audio, moveCursor);
  const tier = (name, title, parts) =>
    parts.length &&
    arrowKeys(h(`div.tier.${name}`, { role: "toolbar", ariaLabel: title }, parts.map(([label, from, to]) => {
      const title = `${label}: ${from.toFixed(2)} to ${to.toFixed(2)} s`;
      const onclick = () => sound?.play(from - start, to - start);
      return h("button", { type: "button", title, ariaLabel: title, onclick, style: place(from, to) }, h("span", {}, label));
    })));
  const times = h("div.times");
  const sheet = h("div.sheet", {}, plot, tier("phones", "Phones", phones), tier("spoken", "Words", words), times);
  const scroller = h("div.scroller", {}, sheet);
  const width = (element) => element.getBoundingClientRect().width;
  const inView = (share) => Math.abs(share * width(sheet) - scroller.scrollLeft - width(scroller) / 2) <= width(scroller) / 2 + 1;
  let [zoomed, looking] = [false, 0]; // the reader's place, as a share of the whole

  function moveCursor(time) {
    looking = Math.min(time / span, 1);
    cursor.hidden = false;
    cursor.style.left = percent(looking);
    if (!inView(looking)) scroller.scrollLeft = looking * width(sheet) - 20;
  }

  if (sound) {
    sheet.classList.add("playable");
    plot.onclick = (event) => sound.play((span * (event.clientX - plot.getBoundingClientRect().left)) / width(plot));
  }

  new ResizeObserver(() => {
    const labels = ticks(start, end - (24 * span) / Math.max(sheet.clientWidth, 48), sheet.clientWidth / 70 || 1);
    fill(times, labels.map((time) => h("span", { style: { left: percent((time - start) / span) } }, `${brief(time)} s`)));
    // A label that is cut short would read as another phone or word.
    const names = [...sheet.querySelectorAll(".tier span")];
    const cramped = names.map((name) => width(name) > width(name.parentNode));
    names.forEach((name, n) => name.classList.toggle("cramped", cramped[n]));
  }).observe(sheet);

  const axis = (name, title, marks) =>
    h(`div.axis.${name}`, {}, marks.length && h("b", {}, title), marks.map(([label, height]) => h("span", { style: { bottom: percent(height) } }, label)));
  const frequencies = (picture?.ticks ?? []).map(([hz, height]) => [brief(hz / 1000), height]);
  const pitches = voiced.length ? ticks(0, top, 5).map((hz) => [brief(hz), hz / top]) : [];
  const zoom = h("button.pill", { type: "button", ariaPressed: "false" }, "Zoom");
  zoom.onclick = () => {
    if (!inView(looking)) looking = (scroller.scrollLeft + width(scroller) / 2) / width(sheet);
    zoom.ariaPressed = String((zoomed = !zoomed));
    // Far enough that every label fits.
    const parts = [...phones, ...words];
    const needs = [...sheet.querySelectorAll(".tier span")].map((name, n) => (width(name) + 2) / (parts[n][2] - parts[n][1]));
    const scale = Math.max(LEAST_ZOOM, ...needs.filter(Number.isFinite).map((need) => Math.min(need, MOST_ZOOM)));
    sheet.style.width = zoomed ? `max(200%, ${scale * span}px)` : "";
    scroller.scrollLeft = looking * width(sheet) - width(scroller) / 2;
  };
  const excerpt = (start > 0 || end < seconds - 0.1) && `This shows ${brief(start)} to ${brief(end)} s of a clip that lasts ${duration(seconds)}.`;
  const element = h(
    "figure.exhibit",
    {},
    [excerpt, exhibit.notes.join(" ")].map((note) => note && h("p.note", {}, note)),
    h("div.chart", {}, axis("frequency", "kHz", frequencies), scroller, axis("pitch", "pitch, Hz", pitches)),
    exhibit.text && h("p.transcript", { dir: "auto" }, exhibit.text),
    exhibit.heard && heardView(exhibit.heard),
    h("figcaption", {}, sound?.element, zoom, h("span.facts", {}, exhibit.facts.join(" · "))),
  );
  return { element, sound };
}

const heardView = (text) => h("p.facts.heard", {}, "The recogniser heard: ", h("q", { dir: "auto" }, text));

// The top of the pitch axis in Hz. A few points an octave above most are the tracker's slips, and do not raise it.
function pitchCeiling(voiced) {
  const sorted = voiced.toSorted((a, b) => a - b);
  const quantile = (share) => sorted[Math.floor(share * (sorted.length - 1))];
  const highest = sorted.findLast((hz) => hz <= Math.max(2 * quantile(0.75), quantile(0.9))) ?? 0;
  return Math.max(400, Math.ceil(highest / 100) * 100);
}

// Makes a row of buttons one stop of the Tab key, within which the arrow keys move.
function arrowKeys(row) {
  const buttons = [...row.children];
  const enter = (chosen) => buttons.forEach((button) => (button.tabIndex = button === chosen ? 0 : -1));
  row.addEventListener("focusin", ({ target }) => enter(target));
  row.onkeydown = (event) => {
    const n = buttons.indexOf(event.target);
    const next = buttons[{ ArrowLeft: n - 1, ArrowRight: n + 1, Home: 0, End: buttons.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    next.focus();
  };
  enter(buttons[0]);
  return row;
}

function overlay({ start, phones = [], pitch }, span, top) {
  const x = (time) => ((1000 * (time - start)) / span).toFixed(2);
  const edges = new Set(phones.flatMap(([, from, to]) => [from, to]));
  const boundaries = [...edges].map((time) => `M${x(time)} 0V100`).join("");
  const track = (pitch?.hz ?? []).map((hz, n) => {
    const point = `${x(pitch.ms[n] / 1000)} ${(100 - (100 * Math.min(hz, top)) / top).toFixed(2)}`;
    const joined = pitch.hz[n - 1] && Math.max(hz, pitch.hz[n - 1]) <= top; // points off the axis are dots on its edge
    return !hz ? "" : joined ? `L${point}` : `M${point}h0`;
  }).join("");
  const paths = Object.entries({ boundaries, halo: track, track }).filter(([, d]) => d);
  return svg("svg", { viewBox: "0 0 1000 100", preserveAspectRatio: "none" }, ...paths.map(([name, d]) => svg("path", { class: name, d })));
}
