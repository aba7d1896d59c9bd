// Step 1: batches of known product.

import { post } from "../api.js";
import { button, dialog, toast } from "../controls.js";
import { fill, h, redraw, setText } from "../dom.js";
import { live } from "../live.js";
import { isBatch } from "../lots.js";
import { moment, number, t } from "../words.js";
import { askLabel } from "./review-labels.js";
import { caution } from "./teach-words.js";

const OPERATE = { right: "operate" };
const LIVE = { ...OPERATE, live: true };

function alter(page, batch) {
  const send = (body) => post("/api/teaching/batch/label", { batch: batch.id, ...body }).then(page.refresh);
  const draw = (close) => {
    const choice = (title, text, act, disabled = false) => h(".choice", {}, button(title, act, { ...OPERATE, disabled }), h("p", {}, text));
    const relabel = () => (close(), askLabel(t("What was in this batch?"), (label) => send({ label })));
    const back = t("It counts as {name} again.", { name: batch.first_label });
    return [
      choice(t("Relabel"), t("The batch held something else."), relabel),
      choice(t("Leave out"), t("It was mixed or spoilt. Nothing is deleted."), () => send({ do: "drop" }).then(close), !batch.label),
      choice(t("Take back"), back, () => send({ do: "withdraw" }).then(close), batch.label === batch.first_label),
    ];
  };
  return dialog(t("Batch {n}", { n: batch.id }), draw);
}

export function collectStep(page) {
  const [now, list, count, counts] = [h(".panel.collecting"), h(".panel.scroll.batches"), h("b"), new Map()];
  const start = () => askLabel(t("What will you feed?"), (label) => post("/api/teaching/batch/start", { label }).then(page.refresh), LIVE);
  const end = async (kind) => {
    await post("/api/lot/end", { batch: kind });
    toast(t("The batch has ended."));
    await page.refresh();
  };

  function drawNow({ batch, sorting }) {
    if (batch) {
      return [
        h("h2", {}, batch.kind === "teach" ? t("Collecting") : t("Another batch is open")),
        h("p.name", {}, batch.label || batch.name),
        h(".live.count", {}, count, h("small", {}, t("items have passed"))),
        sorting ? h("p", {}, t("End the batch before anything else is fed.")) : caution(t("The line is not sorting, so nothing is being collected.")),
        button(t("End batch"), () => end(batch.kind), { ...LIVE, kind: "primary.large", icon: "stop" }),
      ];
    }
    return [
      h("h2", {}, t("Show the line what each class looks like")),
      h("p", {}, t("Clear the line. Start a batch, feed only items of one class, and end it.")),
      live.layout?.simulated && h("p.note", {}, t("A simulated belt does that by itself, for a class that its items have.")),
      h("p", {}, t("Do that for every class: two batches or more of each, of different items. Some hundreds of each class teach best.")),
      h("p.note", {}, t("The line sorts as usual meanwhile. These items count in no lot.")),
      button(t("Start a batch"), start, { ...LIVE, kind: "primary.large", icon: "play" }),
    ];
  }

  function row(batch) {
    counts.set(batch.id, h("td.number"));
    const was = batch.label !== batch.first_label && t("was {name}", { name: batch.first_label });
    const about = [moment(batch.started_ns), batch.open && t("still open"), was].filter(Boolean).join(" · ");
    const name = h("td", {}, h("b.clip", {}, batch.label || t("Left out")), h("small.clip", {}, about));
    const change = button(t("Edit"), () => alter(page, batch));
    return h(`tr.${batch.label ? "" : "dropped"}`, { "data-batch": batch.id }, name, counts.get(batch.id), h("td.number", {}, change));
  }

  function drawList(batches) {
    counts.clear();
    if (!batches.length) return h("p.empty", {}, t("No batch has been collected yet."));
    return h("table", {}, h("tr", {}, h("th", {}, t("Batch")), h("th.number", {}, t("Items")), h("th")), batches.map(row));
  }

  fill(page.body, now, list);
  return ({ batches }, status) => {
    const batch = status?.open_lots.find(isBatch);
    redraw(now, { batch, sorting: !!batch && ["sorting", "degraded"].includes(status.mode) }, drawNow);
    setText(count, number(status?.lot_counts?.items));
    redraw(list, batches.map((each) => ({ ...each, items: null })), drawList);
    for (const each of batches) setText(counts.get(each.id), number(each.items));
  };
}
