// The dialog that puts another recipe, or another version of one, in force.

import { Refused, get, post } from "../api.js";
import { actions, attempt, button, confirm, dialog, toast } from "../controls.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { moment, t } from "../words.js";
import { draft } from "./recipe-draft.js";
import { tile } from "./recipe-rule.js";
import { byWhom, changeList } from "./recipe-words.js";

/** The line's own reasons for refusing a recipe are for an engineer, so they come second. */
export async function explained(change) {
  try {
    return await change;
  } catch (error) {
    if (!(error instanceof Refused) || error.status !== 400) throw error;
    await dialog(t("That was not done"), (close) => [
      h("p.refusal", { role: "alert" }, t("This recipe does not suit the line, so nothing was changed. Ask the engineer.")),
      h("p.note.recipe-reasons", {}, error.message.replaceAll(/(^|\s)\/\S*\//g, "$1").replaceAll(/^\.\w+\.draft: /gm, "")),
      actions(button(t("Close"), close)),
    ]);
  }
}

function origin(version) {
  if (version.file) return [t("As written"), version.file.replace(/\.toml$/, "")];
  return [version.tuned ? t("As adjusted") : t("As it was earlier"), byWhom(version)];
}

function about(version) {
  const used = version.used_ns ? t("Last chosen: {time}", { time: moment(version.used_ns) }) : t("Not used yet.");
  if (version.in_force) return h("p", {}, t("The line is sorting by this now."));
  const { changes, more_changes } = version;
  const told = changes?.length > 0 && [h("h3", {}, t("What would change")), changeList(changes, more_changes)];
  return [h("p.note", {}, used), told];
}

export async function chooseRecipe() {
  const [list, versionList, detail, buttons] = [".names", ".versions", ".detail.scroll", ".actions"].map((each) => h(each));
  let [done, asked] = [null, 0];

  async function use(version, basedOn) {
    const body = { id: version.id, based_on: basedOn };
    const again = (error) => showAll(version.name).then(() => Promise.reject(error));
    const now = await explained(post("/api/recipes/choose", body)).catch(again);
    if (!now) return;
    toast(t("The line now sorts by {name}.", now));
    done();
  }

  async function remove(version) {
    const text = t("This version of {name} will be gone for good.", version);
    if (!(await confirm(t("Remove this version?"), text, t("Remove")))) return;
    await post("/api/recipes/forget", { id: version.id });
    await showAll(version.name);
  }

  function showVersion(versions, chosen, basedOn) {
    const choice = (each) => {
      const attributes = { onclick: () => showVersion(versions, each, basedOn), "aria-pressed": String(each === chosen) };
      return tile(attributes, each.in_force && icon("play"), ...origin(each));
    };
    fill(versionList, versions.map(choice));
    fill(detail, chosen ? about(chosen) : h("p", {}, t("That recipe has been changed or removed. Look at it again.")));
    const usable = chosen && !chosen.in_force;
    const options = { right: chosen === versions[0] ? "operate" : "engineer", live: true, kind: "primary", disabled: !usable };
    fill(
      buttons,
      usable && !chosen.file && button(t("Remove"), () => remove(chosen), { right: "engineer", live: true }),
      button(t("Use this recipe"), () => use(chosen, basedOn), options),
    );
  }

  async function showName(name, names) {
    const [turn, basedOn] = [++asked, draft.latest.id];
    const versions = await get("/api/recipes/versions", { name });
    if (turn !== asked) return;
    names.forEach((each, at) => (list.children[at].ariaPressed = String(each === name)));
    showVersion(versions, versions[0], basedOn);
  }

  async function showAll(wanted) {
    const [{ names, unusable }] = await Promise.all([get("/api/recipes"), draft.load()]);
    const choice = (name) =>
      tile({ onclick: () => attempt(() => showName(name, names)) }, null, name, name === draft.latest.name && t("In use"));
    const broken = (file) => tile({ disabled: true }, icon("warning"), file, t("Has mistakes"));
    fill(list, names.map(choice), unusable.map(broken));
    await showName(names.includes(wanted) ? wanted : draft.latest.name, names);
  }

  await showAll(draft.latest.name);
  const draw = (close) => {
    done = close;
    return [h(".panes", {}, list, h(".chosen", {}, versionList, detail)), buttons];
  };
  await dialog(t("Choose a recipe"), draw, "wide.recipe-choose");
}
