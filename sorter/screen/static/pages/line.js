// The line at a glance: figures, the belt, the exits and the latest items.

import { button } from "../controls.js";
import { fill, h, redraw, setText } from "../dom.js";
import { icon } from "../icons.js";
import { cards } from "../items.js";
import { live } from "../live.js";
import { exitMark, exitName, itemCard, itemDetail, lookOf } from "../verdicts.js";
import { number, percent, t } from "../words.js";
import { belt } from "./belt.js";

const LITTLE_SPARE_MS = 30;

const NOTHING = {}; // as a status, it gives each figure's label
const countsOf = (status) => status.lot_counts ?? status;

function figureTile(id, read) {
  const [label, value, unit] = [h("small"), h("b"), h("span.unit")];
  const element = h(".panel.figure", { id }, label, h(".live", {}, h("", {}, icon("warning"), value, unit)));
  return (status) => {
    const found = status ? read(status) : [label.textContent || read(NOTHING)[0]];
    [label, value, unit].forEach((part, at) => setText(part, found[at] ?? ""));
    element.classList.toggle("warning", !!found[3]);
    return element;
  };
}

function spare({ spare_ms: ms }) {
  const least = ms && Math.max(ms.least, 0);
  const shown = least >= 10_000 ? [number(least / 1000), "s"] : [number(least), "ms"];
  return [t("Time to spare"), ...shown, ms && least < LITTLE_SPARE_MS];
}

function figureTiles(layout) {
  const rate = ({ items_per_s: each }) => [t("Rate"), number(each, each < 100 ? 1 : 0), t("items/s")];
  const bench = layout.tracking === "bench";
  return [
    figureTile("items", (status) => [status.lot ? t("Items in this lot") : t("Items since the start"), number(countsOf(status).items)]),
    !bench && figureTile("rate", rate),
    figureTile("spare", spare),
    hasBelt(layout) && figureTile("speed", (status) => [t("Belt speed"), number(status.speed_m_s, 2), "m/s"]),
  ].filter(Boolean);
}

function exitTile(exit, layout) {
  const [count, share, bar, grades] = [h("b"), h("span"), h("i"), h("small")];
  const element = h(
    ".panel.exit",
    { "data-exit": exit, hidden: exit == null, style: { "--colour": lookOf(exit).colour } },
    h(".name", {}, exitMark(exit), h("", {}, h("b", {}, exitName(exit)), grades)),
    h(".live", {}, h(".count", {}, count, share), h(".bar", {}, bar)),
  );
  return (status) => {
    if (!status) {
      setText(grades, "–");
      element.classList.remove("warning");
      return element;
    }
    const { items, exits, unknown } = countsOf(status);
    const own = exit == null ? unknown : Object.hasOwn(exits, exit) ? exits[exit] : 0;
    const full = status.alarms.some((each) => each.alarm.startsWith("bin_") && each.subject === exit);
    const names = status.grades.filter((grade) => grade.exit === exit).map((grade) => grade.name);
    setText(grades, full ? t("FULL") : [...names, ...(exit === layout.failsafe ? [t("Fail-safe")] : [])].join(", ") || "–");
    setText(count, number(own));
    setText(share, percent(own, items));
    bar.style.width = `${Math.round((100 * own) / (items || 1))}%`;
    element.classList.toggle("warning", full);
    element.hidden = !own && (exit == null || (isMany(layout) && !names.length && !full && exit !== layout.failsafe));
    return element;
  };
}

const isMany = (layout) => layout.exits.length > 7;
const hasBelt = (layout) => !["bench", "mailbox"].includes(layout.tracking);

function latest(layout, signal) {
  const [row, large, toggle] = [h(".cards"), h(".panel.newest.live"), h("span")];
  const drawn = new Map();
  let [held, touched] = [false, false];
  const draw = (changed = []) => {
    for (const card of changed) drawn.delete(card.item);
    if (held || touched) return;
    for (const item of [...drawn.keys()]) if (!cards.has(item)) drawn.delete(item);
    for (const card of cards.values()) if (!drawn.has(card.item)) drawn.set(card.item, itemCard(card));
    const newestFirst = [...cards.keys()].reverse();
    fill(row, newestFirst.map((item) => drawn.get(item)), !cards.size && h("p.empty", {}, t("No items yet")));
    if (!hasBelt(layout)) fill(large, cards.size ? itemDetail(cards.get(newestFirst[0])) : h("p.empty", {}, t("No items yet")));
  };
  const drawToggle = () => {
    const flip = () => ((held = !held), drawToggle(), draw());
    fill(toggle, button(held ? t("Held") : t("Hold"), flip, { icon: "pause", kind: "quiet", pressed: held }));
  };
  // A card must not move away between a finger's touch and its lifting.
  row.addEventListener("pointerdown", () => (touched = true));
  for (const kind of ["pointerup", "pointercancel"]) addEventListener(kind, () => setTimeout(() => (touched = false), 100), { signal });
  live.addEventListener("message", ({ detail }) => (detail.layout || detail.latest.length) && draw(detail.latest), { signal });
  drawToggle();
  draw();
  return [large, h(".latest", {}, h("header", {}, h("h2", {}, t("Latest items")), toggle), h(".live", {}, row))];
}

export function open(root, scope) {
  let [tiles, own] = [[], new AbortController()];
  scope.signal.addEventListener("abort", () => own.abort());
  scope.onStatus((status) => {
    redraw(root, live.layout, (layout) => {
      own.abort();
      own = new AbortController();
      if (!layout) return h("p.empty", {}, t("There is no contact with the line."));
      const figures = figureTiles(layout);
      const exits = [...layout.exits.slice(1), layout.exits[0], null].map((exit) => exitTile(exit, layout));
      const [large, strip] = latest(layout, own.signal);
      tiles = [...figures, ...exits];
      return [
        h(".figures", {}, figures.map((tile) => tile(status))),
        hasBelt(layout) ? h(".panel.belt-panel", {}, belt(layout, own.signal)) : large,
        h(`.exits.${isMany(layout) ? "many" : ""}`, {}, exits.map((tile) => tile(status))),
        strip,
      ];
    });
    for (const tile of tiles) tile(status);
  });
}
