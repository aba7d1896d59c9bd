// How the latest items split now, and how they would.

import { button } from "../controls.js";
import { h, redraw } from "../dom.js";
import { exitName } from "../verdicts.js";
import { number, percent, t } from "../words.js";
import { draft } from "./recipe-draft.js";
import { gradeMark, gradeName, markOf } from "./recipe-words.js";

export function outcome({ judged, changed }) {
  if (!judged) return t("There are no recent items to try this on.");
  return t("{n} of the last {all} items would have been sorted differently.", { n: number(changed), all: number(judged) });
}

function headline({ judged, changed, changes }) {
  if (!judged) return h("p", {}, t("There are no recent items to try this on."));
  if (!changes.length) return [h("b", {}, number(judged)), h("span", {}, t("latest items, as this recipe sorts them"))];
  const text = t("of the last {all} items would change", { all: number(judged) });
  return [h("b.changed", {}, number(changed)), h("span", {}, text)];
}

function table(preview, byExit) {
  const editing = preview.changes.length > 0;
  const rows = byExit ? [...preview.exits.slice(1), preview.exits[0]] : preview.grades;
  const [mark, called] = byExit ? [markOf, exitName] : [gradeMark, gradeName];
  const row = ({ name, now, would }) =>
    h(
      `tr.${now === would ? "" : "differs"}`,
      {},
      h("td", {}, h(".name", {}, mark(name), h("span.clip", {}, called(name)))),
      h("td.number.now", {}, percent(now, preview.judged)),
      editing && h("td.number.would", {}, percent(would, preview.judged)),
    );
  const titles = [h("th"), h("th.number", {}, t("Now")), editing && h("th.number", {}, t("After"))];
  return h(`table.${editing ? "editing" : ""}`, {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, rows.map(row)));
}

function leftOut({ no_verdict, other_model }) {
  return [
    no_verdict > 0 && h("p", {}, t("{n} more had no usable reading, or were not sorted.", { n: number(no_verdict) })),
    other_model > 0 && h("p", {}, t("{n} more were seen by other models.", { n: number(other_model) })),
  ];
}

export function splitView() {
  let [byExit, shown] = [false, null];
  const parts = [".headline.live", ".ways", ".table.scroll.live", ".left-out.note.live"].map((each) => h(each));
  const [top, ways, split, notes] = parts;

  function update(preview = shown, exits = byExit) {
    [shown, byExit] = [preview, exits];
    const way = (label, wanted) => button(label, () => update(shown, wanted), { pressed: byExit === wanted });
    redraw(ways, byExit, () => [way(t("By grade"), false), way(t("By exit"), true)]);
    const { chart, ...figures } = preview ?? {};
    const key = [figures, byExit, draft.edit];
    redraw(top, key, () => preview && headline(preview));
    redraw(split, key, () => preview && table(preview, byExit));
    redraw(notes, key, () => preview && leftOut(preview));
  }

  return { parts, update };
}
