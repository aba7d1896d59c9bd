// The page's language. A text is its own key; an alarm, a mode or a reason has one such as "mode.ready".

export let language = "en";
let words = new Map();

export async function chooseLanguage(fallback) {
  const browser = navigator.language.startsWith("zh") ? "zh" : "en";
  language = localStorage.getItem("language") ?? fallback ?? browser;
  words = new Map(Object.entries(await (await fetch(`/words/${language}`)).json()));
  document.documentElement.lang = language === "zh" ? "zh-Hans" : "en";
}

export function switchLanguage() {
  localStorage.setItem("language", language === "zh" ? "en" : "zh");
  location.reload();
}

/** Never give it a user's name for something, but as one of the `values`. */
export function t(text, values = {}) {
  return (words.get(text) ?? text).replace(/\{(\w+)\}/g, (all, name) =>
    Object.hasOwn(values, name) ? values[name] : all,
  );
}

const formats = new Map();

export function number(value, digits = 0) {
  const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  if (!formats.has(digits)) formats.set(digits, new Intl.NumberFormat(language, options));
  return value == null ? "–" : formats.get(digits).format(value);
}

/** To about three figures. */
export function figure(value) {
  const size = Math.abs(value) || 100;
  return number(value, Math.min(Math.max(2 - Math.floor(Math.log10(size)), 0), 8));
}

export function percent(part, whole) {
  return whole ? `${number((100 * part) / whole, 1)}%` : "–";
}

const two = (value) => String(value).padStart(2, "0");

/** In the panel's own time zone, with the date unless it is today. */
export function moment(timeNs) {
  const then = new Date(timeNs / 1e6);
  const time = [then.getHours(), then.getMinutes(), then.getSeconds()].map(two).join(":");
  const date = [then.getFullYear(), then.getMonth() + 1, then.getDate()].map(two).join("-");
  return then.toDateString() === new Date().toDateString() ? time : `${date} ${time.slice(0, 5)}`;
}

export function duration(seconds) {
  if (seconds < 90) return t("{n} s", { n: number(Math.max(seconds, 0)) });
  if (seconds < 5400) return t("{n} min", { n: number(seconds / 60) });
  if (seconds < 172800) return t("{n} h", { n: number(seconds / 3600, 1) });
  return t("{n} days", { n: number(seconds / 86400) });
}
