// A page of kept items, of which some can be touched and labelled.

import { get, post } from "../api.js";
import { button, dialog, toast } from "../controls.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { exitMark, exitName, itemCard, itemDetail, outputText } from "../verdicts.js";
import { number, t } from "../words.js";
import { trouble } from "./listing.js";
import { askLabel } from "./review-labels.js";

const OPERATE = { right: "operate" };
const CARD_REM = 10.3; // with its gap
const MOST_CARDS = 48;
const PATIENCE = 20; // requests, after which a page that is not full will do

const labelText = (item) => item.label || (item.own_label ? t("Left out") : "");
const fact = (name, value) => value && h(".output", {}, h("span", {}, name), h("span", {}, value));

function shadowLine({ shadow, line }) {
  const name = shadow.reason ? t("Fail-safe") : (shadow.grade ?? exitName(shadow.exit));
  return h(".verdict.other", {}, h("small", {}, t("New")), exitMark(shadow.exit, !!shadow.reason, line.exits, line.failsafe), h("b", {}, name));
}

export function showKept(item) {
  const detail = itemDetail(item);
  const answers = Object.entries(item.shadow?.outputs ?? {}).map(([name, each]) => fact(name, outputText(name, each, item.line.units)));
  const more = [fact(t("Lot"), item.lot), fact(t("Label"), labelText(item)), item.shadow && shadowLine(item), answers];
  detail.querySelector(".about").append(...more.flat().filter(Boolean));
  const pictured = Object.keys({ ...item.photos, ...item.spectra }).length > 0;
  const why = pictured ? t("This was not surely one whole item, so it cannot be labelled.") : t("No picture of this item is kept.");
  return dialog(t("Item {n}", { n: item.item }), () => [detail, !item.can_label && h("p.note", {}, why)], "wide.kept");
}

/** `show(query)` starts from the newest; a query with `number` is of that item alone. */
export function gallery(signal, { rows = 2, nothing, note = null }) {
  const [grid, bar] = [h(".kept-cards", { style: { "--rows": rows } }), h(".kept-bar")];
  const chosen = new Set();
  let [query, items, starts, next, turn] = [{}, [], [null], null, 0];

  const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);
  const oneItem = async (item) => (await get("/api/review/item", { number: item, shadow: query.shadow })).item;

  async function search(own) {
    if (query.number != null) return [[await oneItem(query.number)].filter(Boolean), null];
    const columns = Math.min(Math.max(Math.floor((grid.clientWidth + rem()) / rem() / CARD_REM), 1), MOST_CARDS / rows);
    grid.style.setProperty("--columns", columns);
    const found = [];
    let before = starts.at(-1);
    for (let asked = 0; own === turn && !signal.aborted; asked++) {
      if (asked === 1) fill(grid, h("p.empty", { role: "status" }, t("Searching older items")));
      const page = await get("/api/review/items", { ...query, before, count: columns * rows - found.length });
      found.push(...page.items);
      before = page.next;
      if (before == null || found.length === columns * rows || (found.length && asked >= PATIENCE)) break;
    }
    return [found, before];
  }

  async function load() {
    const own = ++turn;
    [items, next] = [[], null];
    chosen.clear();
    grid.ariaBusy = "true";
    drawBar();
    try {
      const found = await search(own);
      if (own !== turn) return;
      [items, next] = found;
      drawCards();
    } catch (error) {
      if (own === turn) fill(grid, trouble(error, load));
    }
    if (own === turn) grid.ariaBusy = null;
  }

  function card(item) {
    const element = itemCard(item, () => {
      if (!chosen.delete(item.item)) chosen.add(item.item);
      drawBar();
    });
    const label = labelText(item);
    if (item.shadow) element.append(shadowLine(item));
    element.append(h(".tick", {}, icon("check")));
    if (label) element.append(h(`.given.${item.own_label ? "own" : ""}`, {}, icon(item.label ? "tag" : "lost"), h("span.clip", {}, label)));
    return element;
  }

  function drawCards() {
    fill(grid, items.map(card), !items.length && h("p.empty", {}, starts.length > 1 ? t("There are no older ones.") : nothing()));
    drawBar();
  }

  async function change(some, body, told) {
    const done = (await post("/api/review/labels", { items: some.map((item) => item.item), ...body })).items;
    const skipped = chosen.size - done.length;
    const own = turn;
    const fresh = await Promise.all(done.map(oneItem));
    toast([told(number(done.length)), skipped > 0 && t("Not changed: {n}.", { n: skipped })].filter(Boolean).join(" "));
    if (own !== turn) return;
    // In place: a new search would move the cards along with the belt.
    items = items.map((item) => fresh.find((each) => each?.item === item.item) ?? item);
    chosen.clear();
    drawCards();
  }

  function forChosen() {
    const own = items.filter((item) => chosen.has(item.item));
    const [fit, droppable, said] = ["can_label", "label", "own_label"].map((key) => own.filter((item) => item[key]));
    const label = () => {
      if (!fit.length) return toast(t("Only an item that was surely whole, and has a picture, can be labelled."));
      return askLabel(t("What are these?"), (name) => change(fit, { label: name }, (n) => t("Labelled as {name}: {n}.", { n, name })));
    };
    const drop = () => change(droppable, { do: "drop" }, (n) => t("Left out of training: {n}.", { n }));
    const withdraw = () => change(said, { do: "withdraw" }, (n) => t("Taken back: {n}.", { n }));
    const details = async () => void showKept((await oneItem(own[0].item)) ?? own[0]);
    return [
      button(t("{n} chosen", { n: own.length }), () => (chosen.clear(), drawBar()), { icon: "close", kind: "quiet" }),
      h(".grow"),
      button(t("Details"), details, { icon: "eye", disabled: own.length > 1 }),
      button(t("Take back"), withdraw, { ...OPERATE, icon: "undo", disabled: !said.length }),
      button(t("Leave out"), drop, { ...OPERATE, icon: "lost", disabled: !droppable.length }),
      button(t("Give a label"), label, { ...OPERATE, icon: "tag", kind: "primary" }),
    ];
  }

  function forPaging() {
    const all = () => (items.forEach((item) => chosen.add(item.item)), drawBar());
    const newer = () => (starts.length > 1 && starts.pop(), load());
    return [
      h(".grow.hint", {}, note ?? h("p.note", {}, t("Touch items to label them."))),
      button(t("Choose all"), all, { icon: "check", disabled: !items.length }),
      starts.length > 1 ? button(t("Newer"), newer, { icon: "left" }) : button(t("Refresh"), newer, { icon: "refresh" }),
      button(t("Older"), () => (starts.push(next), load()), { icon: "right", disabled: next == null }),
    ];
  }

  function drawBar() {
    for (const each of grid.querySelectorAll(".item")) each.ariaPressed = String(chosen.has(Number(each.dataset.item)));
    fill(bar, chosen.size ? forChosen() : forPaging());
  }

  return Object.assign(h(".kept-gallery", {}, grid, bar), {
    show: (wanted) => (([query, starts] = [wanted, [null]]), load()),
    /** Only a first page that has room, and on which nothing is chosen. */
    fillUp: () => next == null && starts.length === 1 && !chosen.size && !grid.ariaBusy && load(),
  });
}
