// Choosing a label by touch: one of those known, or a new one.

import { get } from "../api.js";
import { actions, button, dialog, field, form } from "../controls.js";
import { fill, h } from "../dom.js";
import { t } from "../words.js";

/** `give(label)` is tried until the server takes one. */
export async function askLabel(title, give, options = {}) {
  const { classes, labels } = await get("/api/review");
  const draw = (close) => {
    const choose = async (label) => {
      await give(label);
      close();
    };
    const known = [...classes, ...labels].map((label) => button(label, () => choose(label), options));
    const other = h("");
    const askName = () => {
      const name = field(t("Name of the new class, or the measured value"), { autocapitalize: "off" });
      const save = () => name.value.trim() && choose(name.value);
      fill(other, form(name, actions(button(t("Use this name"), save, { ...options, kind: "primary" }))));
      name.focus();
    };
    fill(other, button(t("Something else"), askName, { icon: "plus" }));
    return [known.length > 0 && h(".options.scroll", {}, known), other];
  };
  return dialog(title, draw, "picking");
}
