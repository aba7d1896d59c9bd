// What several of the teaching steps say.

import { h } from "../dom.js";
import { icon } from "../icons.js";
import { language, t } from "../words.js";

const MOST_NAMES = 8;

export const ENGINEER = { right: "engineer" };

export function listed(names) {
  return names.slice(0, MOST_NAMES).join(language === "zh" ? "、" : ", ") + (names.length > MOST_NAMES ? " …" : "");
}

/** Null for a file that was not trained here. */
export function modelName(file, models) {
  const found = models.find((each) => each.file === file);
  return found ? t("Model {n}", { n: found.number }) : null;
}

export const caution = (text) => h(".caution", {}, icon("warning"), h("p", {}, text));

export function forgetting(classes) {
  const text = t("The new model does not know {names}. The line would take such items for something else.", { names: listed(classes) });
  return classes.length > 0 && caution(text);
}

export const advice = (title, text, ...more) => h(".panel.advice", {}, h("h2", {}, title), h("p", {}, text), more);
