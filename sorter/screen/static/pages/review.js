// The items whose pictures are kept, by lot, exit, class and doubt.

import { get } from "../api.js";
import { button, dialog, field } from "../controls.js";
import { fill, h, setText } from "../dom.js";
import { exitMark, exitName } from "../verdicts.js";
import { moment, number, t } from "../words.js";
import { pagedList } from "./listing.js";
import { gallery, showKept } from "./review-gallery.js";

const MOST_DIGITS = 15;
const TYPING_MS = 250;

let filters = {}; // they outlast a visit to another page
let lotName = "";

/** Resolves with `{value}`, or with nothing if it is dismissed. */
function pick(title, options) {
  const draw = (close) => {
    const option = ([value, label]) => button(label, () => close({ value }));
    return h(".options.scroll", {}, [[null, t("All")], ...options].map(option));
  };
  return dialog(title, draw, "picking");
}

async function pickExit() {
  const { exits } = await get("/api/review");
  const option = (exit) => [exit, [exitMark(exit, false, exits), " ", exitName(exit)]];
  return pick(t("Exit"), [...exits.slice(1), exits[0]].map(option));
}

async function pickClass() {
  const { classes } = await get("/api/review");
  return pick(t("What the line took it for"), classes.map((each) => [each, each]));
}

function pickLot() {
  const draw = (close) => {
    let timer;
    const typed = () => (clearTimeout(timer), (timer = setTimeout(() => list.reload(), TYPING_MS)));
    const find = field(t("Find by name, supplier or variety"), { type: "search", oninput: typed });
    const option = (lot) => {
      const about = [lot.kind !== "product" && t(`lot-kind.${lot.kind}`), moment(Date.parse(lot.started) * 1e6)];
      const label = [h("b.clip", {}, lot.name), h("small.clip", {}, about.filter(Boolean).join(" · "))];
      return button(label, () => ((lotName = lot.name), close({ value: lot.number })));
    };
    const load = async (before) => {
      const found = await get("/api/reports/lots", { find: find.value, before });
      const all = before == null && !find.value ? [button(t("All"), () => close({ value: null }))] : [];
      return [[...all, ...found.lots.map(option)], found.next];
    };
    const list = pagedList(load, () => t("No lot matches."));
    // Later, or it would get the focus, and a touch keyboard would cover the list.
    queueMicrotask(() => list.after(find));
    return list;
  };
  return dialog(t("Lot or batch"), draw, "picking");
}

function askNumber() {
  const draw = (close) => {
    const [shown, trouble] = [h("output"), h("p.refusal", { role: "alert" })];
    const set = (text) => (setText(shown, text.slice(0, MOST_DIGITS)), setText(trouble, ""));
    const key = (digit) => button(digit, () => set(shown.textContent + digit));
    const find = async () => {
      const { item } = shown.textContent ? await get("/api/review/item", { number: shown.textContent }) : {};
      return item ? close(item) : setText(trouble, t("There is no item with that number."));
    };
    const erase = button(null, () => set(shown.textContent.slice(0, -1)), { icon: "left", name: t("Erase") });
    return [shown, trouble, h(".keys", {}, [..."123456789"].map(key), erase, key("0"), button(t("Find"), find, { kind: "primary" }))];
  };
  return dialog(t("Item number"), draw, "item-number");
}

async function explainKept() {
  const { kept } = await get("/api/review");
  const values = { percent: number(kept.sample_percent, kept.sample_percent % 1 ? 1 : 0), days: number(kept.days) };
  dialog(t("Which pictures are kept"), () => [
    h("p", {}, t("Those of rejects, of doubtful items, and of {percent}% of all others, for up to {days} days.", values)),
    h("p", {}, t("Those of teaching batches and of labelled items are kept for good.")),
    h("p", {}, t("So this page does not show the product as a whole. For counts, see Reports.")),
  ]);
}

export function open(root, scope) {
  const top = h(".filters");
  const note = button(t("Only some items' pictures are kept"), explainKept, { icon: "eye", kind: "quiet" });
  const nothing = () => (Object.values(filters).some((each) => each != null) ? t("No kept picture matches.") : t("No pictures have been kept yet."));
  const cards = gallery(scope.signal, { nothing, note });
  const set = (changed) => {
    filters = changed;
    drawFilters();
    cards.show(filters);
  };
  const alter = (key, value) => set({ ...filters, number: null, [key]: value });
  const chooser = (key, title, ask, name = (value) => value) => {
    const value = filters[key];
    const act = () => ask().then((picked) => picked && alter(key, picked.value));
    return button([h("small", {}, title), h("b.clip", {}, value == null ? t("All") : name(value))], act, { pressed: value != null, kind: `filter.by-${key}` });
  };
  const toggle = (key, title, icon) => button(title, () => alter(key, filters[key] ? null : true), { icon, pressed: !!filters[key] });
  const find = async () => {
    const item = await askNumber();
    if (!item) return;
    set({ number: item.item });
    showKept(item);
  };
  function drawFilters() {
    fill(
      top,
      chooser("lot", t("Lot"), pickLot, () => lotName),
      chooser("exit", t("Exit"), pickExit, exitName),
      chooser("class", t("Class"), pickClass),
      toggle("doubtful", t("Doubtful"), "warning"),
      toggle("labelled", t("Labelled"), "tag"),
      filters.number == null
        ? button(t("Find item"), find)
        : button(t("Item {n}", { n: filters.number }), () => set({}), { icon: "close", pressed: true }),
    );
  }
  fill(root, top, cards);
  set({ ...filters, number: null });
}
