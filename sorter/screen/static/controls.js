// Buttons, dialogs and messages, sized for a gloved finger.

import { Refused, may, session, signIn } from "./api.js";
import { fill, h, setText } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { t } from "./words.js";

const TOAST_MS = 4000;

/**
 * `act` may be async: the button is busy until it ends, and a refusal is shown.
 * Options: `right` that it needs, `icon`, `kind` ("primary", "danger", "quiet"), `disabled`,
 * `live` if it needs the daemon, `pressed`, and `name` where it shows only an icon.
 */
export function button(label, act, options = {}) {
  const { right, kind, disabled, pressed, name } = options;
  const attributes = { type: "button", disabled, "data-right": right, "aria-label": name };
  attributes["aria-pressed"] = pressed == null ? null : String(pressed);
  const element = h(
    `button.button.${kind ?? ""}.${options.live ? "needs-line" : ""}`,
    attributes,
    options.icon && icon(options.icon),
    label != null && h("span", {}, label),
    right && icon("lock"),
  );
  element.addEventListener("click", async () => {
    if (element.ariaBusy) return;
    if (options.live && right && !may("view")) return askToSignIn(right); // so it has no feed yet
    const unheard = () => options.live && !live.status;
    if (!unheard() && right && !may(right) && !(await askToSignIn(right))) return;
    if (unheard()) return toast(t("There is no contact with the line."));
    element.ariaBusy = "true";
    // The right may have ended since the page last asked.
    const again = async (error) => {
      if (error.status !== 401 || !right) throw error;
      if (may(right) || (await askToSignIn(right))) return act();
    };
    await attempt(async () => Promise.resolve(act()).catch(again)).finally(() => (element.ariaBusy = null));
  });
  return element;
}

export async function attempt(act) {
  try {
    return await act();
  } catch (error) {
    if (!(error instanceof Refused)) throw error;
    const title = error.status === 504 || !error.status ? t("There was no answer") : t("That was not done");
    const lacking = error.message.match(/^this needs the (operate|engineer) right/)?.[1];
    const why = error.status === 503 ? "There is no contact with the line." : lacking ? `needs.${lacking}` : error.message;
    dialog(title, (close) => [h("p.refusal", { role: "alert" }, t(why)), actions(button(t("Close"), close))]);
  }
}

/** `draw(close)` gives its content. Resolves with whatever `close` is given. */
export function dialog(title, draw, kind = "") {
  return new Promise((resolve) => {
    const element = h(`dialog.${kind}`, { "aria-label": title });
    let result;
    const close = (value) => {
      result = value;
      element.close();
    };
    element.addEventListener("close", () => {
      element.remove();
      resolve(result);
    });
    const cross = button(null, () => close(), { icon: "close", kind: "quiet", name: t("Dismiss") });
    fill(element, h("header", {}, h("h2", {}, title), cross), draw(close));
    document.body.append(element);
    element.showModal();
    element.querySelector("input")?.focus();
  });
}

export const actions = (...buttons) => h(".actions", {}, buttons);

export function confirm(title, text, yes, options = {}) {
  return dialog(title, (close) => [
    h("p", {}, text),
    actions(button(t("Cancel"), () => close(false)), button(yes, () => close(true), { kind: "primary", ...options })),
  ]);
}

export function toast(text) {
  document.querySelector(".toast")?.remove();
  const element = h(".toast", { role: "status" }, text);
  document.body.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Its `value` is the input's. */
export function field(label, attributes = {}) {
  const input = h("input", { maxlength: 100, autocomplete: "off", spellcheck: "false", ...attributes });
  const element = h("label.field", {}, h("span", {}, label), input);
  return Object.defineProperty(element, "value", { get: () => input.value });
}

/** Enter in any of its fields presses its primary button. */
export function form(...children) {
  const press = (event) => {
    if (event.key !== "Enter" || event.isComposing || event.target.tagName !== "INPUT") return;
    event.preventDefault();
    event.currentTarget.querySelector(".primary").click();
  };
  return h(".form", { onkeydown: press }, children);
}

/** Resolves with whether the visitor now has that right. */
export async function askToSignIn(right = "view") {
  const needs = right === "view" ? null : h("p", {}, t(`needs.${right}`));
  await dialog(t("Sign in"), (close) => {
    if (!session.has_users) return h("p", {}, t("Nobody has a password yet. Ask the engineer to add you as a user."));
    const name = field(t("Name"), { autocapitalize: "off" });
    const password = field(t("Password"), { type: "password", maxlength: 200 });
    const trouble = h("p.refusal", { role: "alert" });
    const submit = () =>
      signIn(name.value, password.value).then(
        () => (may(right) ? close() : setText(trouble, t("That user does not have this right."))),
        (error) => setText(trouble, t(error.message)),
      );
    return form(needs, name, password, trouble, actions(button(t("Sign in"), submit, { kind: "primary" })));
  });
  return may(right);
}
