// The dialog that starts, names and ends a lot.

import { post } from "./api.js";
import { actions, button, dialog, field, form, toast } from "./controls.js";
import { h } from "./dom.js";
import { live } from "./live.js";
import { moment, t } from "./words.js";

const OPERATE = { right: "operate", live: true };
export const isBatch = (lot) => !["product", "rerun"].includes(lot.kind);

function fields(lot = {}) {
  const labels = { name: t("Lot name"), supplier: t("Supplier"), variety: t("Variety") };
  const inputs = Object.entries(labels).map(([key, label]) => [key, field(label, { value: lot[key] })]);
  const values = () => Object.fromEntries(inputs.map(([key, input]) => [key, input.value]));
  return [inputs.map(([, input]) => input), values];
}

function askWhy(name) {
  return dialog(t("This lot has run before"), (close) => [
    h("p", {}, t("Is this more of lot {name}, or the same items going through again?", { name })),
    actions(
      button(t("The same items again"), () => close({ kind: "rerun" })),
      button(t("More of the lot"), () => close({ resume: true }), { kind: "primary" }),
    ),
  ]);
}

function startLot() {
  return dialog(t("Start a lot"), (close) => {
    const [inputs, values] = fields();
    const start = async () => {
      const answer = await post("/api/lot/start", values()).catch(async (error) => {
        if (!error.message.includes("has run before")) throw error;
        const how = await askWhy(values().name);
        return how && post("/api/lot/start", { ...values(), ...how });
      });
      if (!answer) return;
      toast(t("Lot {name} has started.", answer.changed));
      close();
    };
    const hint = h("p.note", {}, t("With no name, the lot is named by today's date."));
    return form(inputs, hint, actions(button(t("Start lot"), start, { ...OPERATE, kind: "primary" })));
  });
}

export function lotDialog() {
  const lot = live.status.lot;
  if (!lot) return startLot();
  return dialog(isBatch(lot) ? t("Batch") : t("Lot"), (close) => {
    const end = async () => {
      const answer = await post("/api/lot/end", isBatch(lot) ? { batch: lot.kind } : {});
      toast(t("{name} has ended.", answer.changed));
      close();
    };
    // Another panel, or the plant, may start the next one, which these buttons would then end.
    const follow = () => {
      if (since.isConnected && (!live.status || live.status.lot?.id === lot.id)) return;
      live.removeEventListener("status", follow);
      close();
    };
    live.addEventListener("status", follow);
    const since = h("p.note", {}, t("Open since {time}", { time: moment(lot.started_ns) }));
    if (isBatch(lot)) {
      const text = t("Every item now counts under {name}, and in no lot.", lot);
      return [h("p", {}, text), since, actions(button(t("End batch"), end, { ...OPERATE, kind: "primary" }))];
    }
    const [inputs, values] = fields(lot);
    return form(
      inputs,
      since,
      actions(
        button(t("End lot"), end, OPERATE),
        button(t("Next lot"), () => (close(), startLot()), OPERATE),
        button(t("Save"), () => post("/api/lot/name", values()).then(() => close()), { ...OPERATE, kind: "primary" }),
      ),
    );
  });
}
