// The ways to choose what a report is of. Each calls `choose({query, title, about})`.

import { get } from "../api.js";
import { button, field } from "../controls.js";
import { h, setText } from "../dom.js";
import { language, moment, t } from "../words.js";
import { pagedList } from "./listing.js";

const TYPING_MS = 250;
const MOST_DIGITS = 15;

export const when = (iso) => moment(Date.parse(iso) * 1e6);

/** Dates and shifts are the line's own, in whichever time zone the panel is. */
function dayName(date) {
  const weekday = new Date(`${date}T12:00`).toLocaleDateString(language, { weekday: "short" });
  return `${date} ${weekday}`;
}

/** Draws choices, of which the first is chosen at once and one is always marked. */
function chooser(choose) {
  let marked = null;
  return (choice, label = choice.title, note = choice.about) => {
    const pick = () => {
      if (marked) marked.ariaPressed = "false";
      marked = row;
      row.ariaPressed = "true";
      choose(choice);
    };
    const row = button([h("b", {}, label), note && h("small", {}, note)], pick, { kind: "entry", pressed: false });
    if (!marked) pick();
    return row;
  };
}

function lotChoice(lot) {
  const kind = lot.kind !== "product" && t(`lot-kind.${lot.kind}`);
  const about = [kind, when(lot.started), !lot.ended && t("still open"), lot.supplier, lot.variety];
  return { query: { lot: lot.number }, title: lot.name, about: about.filter(Boolean).join(" · ") };
}

export function lots(choose, signal) {
  const row = chooser(choose);
  let timer;
  const typed = () => {
    clearTimeout(timer);
    timer = setTimeout(() => list.reload(), TYPING_MS);
  };
  const find = field(t("Find by name, supplier or variety"), { type: "search", oninput: typed });
  const load = async (before) => {
    const found = await get("/api/reports/lots", { find: find.value, before });
    return [signal.aborted ? [] : found.lots.map((lot) => row(lotChoice(lot))), found.next];
  };
  const list = pagedList(load, () => (find.value ? t("No lot matches.") : t("No lot has been started yet. Choose a shift or a day.")));
  return [find, list];
}

function byDay(rowsOf, signal) {
  const until = field(t("Go back to a date"), { type: "date", min: "1971-01-01", max: "2200-01-01", onchange: () => list.reload() });
  const load = async (next) => {
    const valid = until.querySelector("input").validity.valid;
    const found = await get("/api/reports/days", { until: next ?? (valid ? until.value : null) });
    return [signal.aborted ? [] : found.days.flatMap(rowsOf), found.next];
  };
  const list = pagedList(load, () => t("The line had not run by then."));
  return [until, list];
}

export function shifts(choose, signal) {
  const row = chooser(choose);
  const choice = (date, { name, from, to }) => ({
    query: { shift: name, date },
    title: { early: t("Early shift"), late: t("Late shift"), night: t("Night shift"), __proto__: null }[name] ?? name,
    about: `${dayName(date)} · ${from.slice(11, 16)}–${to.slice(11, 16)}`,
  });
  return byDay((day) => day.shifts.map((shift) => row(choice(day.date, shift))), signal);
}

export function days(choose, signal) {
  const row = chooser(choose);
  return byDay(({ date }) => row({ query: { date }, title: dayName(date) }), signal);
}

export function item(choose) {
  const [shown, hint] = [h("output.typed"), h("p.note")];
  const press = (digit) => setText(shown, (shown.textContent + digit).replace(/^0+/, "").slice(0, MOST_DIGITS));
  const held = async () => {
    const range = await get("/api/reports/items");
    setText(hint, range.last ? t("Items {first} to {last} are on record.", range) : t("No item is on record yet."));
    return range;
  };
  const show = async () => {
    const [n, { first, last }] = [Number(shown.textContent), await held()];
    if (n) choose({ query: { item: n }, title: t("Item {n}", { n }), missing: !(last && first <= n && n <= last) });
  };
  held().catch((error) => setText(hint, t(error.message)));
  const keys = [
    [..."123456789"].map((digit) => button(digit, () => press(digit))),
    button(null, () => setText(shown, shown.textContent.slice(0, -1)), { icon: "left", name: t("Delete a digit") }),
    button("0", () => press("0")),
    button(t("Show"), show, { kind: "primary" }),
  ];
  return h(".keypad-place.scroll", {}, h("p.note", {}, t("The item's number")), shown, h(".keypad", {}, keys), hint);
}
