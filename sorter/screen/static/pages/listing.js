// Tabs, and lists that come a page at a time.

import { Refused } from "../api.js";
import { button } from "../controls.js";
import { fill, h } from "../dom.js";
import { t } from "../words.js";

/** `views` gives each name its label and what draws it, which is given a signal of its end. */
export function tabs(views, signal) {
  const [bar, body] = [h(".tab-bar"), h(".tab-body")];
  let own = new AbortController();
  const choose = (chosen) => {
    own.abort();
    own = new AbortController();
    const tab = ([name, [label]]) => button(label, () => choose(name), { pressed: name === chosen });
    fill(bar, Object.entries(views).map(tab));
    fill(body, views[chosen][1](own.signal));
  };
  signal.addEventListener("abort", () => own.abort());
  choose(Object.keys(views)[0]);
  return [bar, body];
}

export function trouble(error, again) {
  if (!(error instanceof Refused)) throw error;
  return h(".empty.stack", {}, h("p.refusal", { role: "alert" }, t(error.message)), again && button(t("Try again"), again));
}

/** `load(next)` resolves with `[rows, next]`. Its `reload` starts again from the newest. */
export function pagedList(load, emptyText) {
  const [rows, foot] = [h(".rows"), h(".foot")];
  const element = h(".paged.scroll", {}, rows, foot);
  let turn = 0;
  const more = async (from) => {
    const own = ++turn;
    try {
      const [found, next] = await load(from);
      if (own !== turn) return;
      if (from == null) fill(rows);
      rows.append(...found);
      const none = !rows.firstChild && h("p.empty", {}, emptyText());
      fill(foot, next == null ? none : button(t("Show older"), () => more(next)));
    } catch (error) {
      if (own === turn) fill(foot, trouble(error, () => more(from)));
    }
  };
  more();
  return Object.assign(element, { reload: () => more() });
}
