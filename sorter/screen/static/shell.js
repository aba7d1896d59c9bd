// The frame round the pages, and which one is open.

import { may, refreshSession, session, signOut } from "./api.js";
import { askToSignIn, button, confirm } from "./controls.js";
import { fill, h, redraw } from "./dom.js";
import { header } from "./header.js";
import { icon } from "./icons.js";
import { keepFollowing, live } from "./live.js";
import { chooseLanguage, language, switchLanguage, t } from "./words.js";

const PAGES = ["line", "alarms", "recipe", "review", "teach", "devices", "reports"];
const RELOAD_MS = 2000;
const SESSION_EVERY_MS = 30_000;

/** What a page has under way. It all ends when the page is left. */
class Scope {
  #ending = new AbortController();
  signal = this.#ending.signal;

  /** Now, and whenever `live.status` is new. It is null while there is no contact. */
  onStatus(listener) {
    live.addEventListener("status", () => listener(live.status), { signal: this.signal });
    listener(live.status);
  }

  /** Now, and again that long after each has ended. `failed` is given any refusal. */
  async every(ms, job, failed = () => {}) {
    while (!this.signal.aborted) {
      await Promise.resolve().then(job).catch((error) => ("status" in error ? failed(error) : reportError(error)));
      await new Promise((resume) => setTimeout(resume, ms));
    }
  }

  end() {
    this.#ending.abort();
  }
}

const main = h("main");
const pages = new Map();
let scope = new Scope();

function show() {
  const name = PAGES.find((each) => location.hash === `#${each}`) ?? PAGES[0];
  scope.end();
  scope = new Scope();
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  const root = h(`section.page.page-${may("view") ? name : "locked"}`);
  fill(main, root);
  if (may("view")) return pages.get(name).open(root, scope);
  fill(root, icon("lock"), h("p", {}, t("Sign in to see this line.")), button(t("Sign in"), () => askToSignIn(), { kind: "primary" }));
}

async function changeUser() {
  if (!session.signed_in) return askToSignIn();
  const text = t("You are signed in as {name}.", { name: session.name });
  if (await confirm(t("Sign out"), text, t("Sign out"))) await signOut();
}

function navigation() {
  const badge = h("span");
  const user = h(".user");
  live.addEventListener("status", () => {
    const alarms = live.status ? [...live.status.alarms, ...live.status.cleared_alarms] : [];
    redraw(badge, alarms.filter((each) => !each.acknowledged_by).length, (count) => count > 0 && h("b.badge", {}, count));
    document.body.classList.toggle("lost", !live.status);
    document.title = [live.layout?.line, "sorter"].filter(Boolean).join(" · ");
  });
  const drawUser = () => {
    document.body.dataset.right = session.right;
    const label = session.signed_in ? session.name : t("Sign in");
    fill(user, (session.has_users || !may("engineer")) && button(label, changeUser, { icon: "user", kind: "quiet" }));
  };
  session.addEventListener("change", drawUser);
  drawUser();
  const links = PAGES.map((name) => h("a", { href: `#${name}` }, icon(name), t(`page.${name}`), name === "alarms" && badge));
  return h("nav", {}, links, user, button(language === "zh" ? "English" : "中文", switchLanguage, { kind: "quiet" }));
}

/** A panel has no key to reload it with. */
async function startOver(error) {
  fill(document.body, h("p.unstarted", { role: "alert" }, "No contact · 连接中断", h("small", {}, error.message)));
  for (;;) {
    await new Promise((resume) => setTimeout(resume, RELOAD_MS));
    if (await fetch("/api/session").then((answer) => answer.ok, () => false)) location.reload();
  }
}

async function load() {
  await refreshSession();
  const modules = PAGES.map(async (name) => pages.set(name, await import(`./pages/${name}.js`)));
  await Promise.all([chooseLanguage(session.language), ...modules]);
}

await load().catch(startOver);
fill(document.body, header(), navigation(), main);
keepFollowing();
addEventListener("hashchange", show);
let viewing = may("view");
session.addEventListener("change", () => viewing !== (viewing = may("view")) && show());
setInterval(() => live.status && refreshSession().catch(() => {}), SESSION_EVERY_MS);
show();
