// Finding words as people type them: in any case, and with or without accents.

const PLAIN = { Ø: "O", Ł: "L", Đ: "D", Æ: "AE", Œ: "OE", "’": "'", "‘": "'", "“": '"', "”": '"' }; // Unicode does not decompose these
const UNPLAIN = new RegExp(`[${Object.keys(PLAIN).join("")}]`, "g");
const ACCENTS = /[\u0300-\u036f\u0591-\u05bd\u064b-\u0652]/g; // and the optional vowel points of Hebrew and Arabic
const GLIMPSE = 300; // characters

const folded = (text) => text.normalize("NFKD").replace(ACCENTS, "").normalize().toUpperCase().replace(UNPLAIN, (letter) => PLAIN[letter]);
const searchWords = (query) => folded(query).split(/\s+/).filter(Boolean);

// A line's worth of a text, from just before the first of `words` in it.
function glimpse(text, words) {
  const parts = words.length ? text.split(/\s+/) : [];
  const first = parts.findIndex((part) => words.some((word) => folded(part).includes(word))) - 3;
  return (first > 0 ? `… ${parts.slice(first).join(" ")}` : text).slice(0, GLIMPSE);
}
