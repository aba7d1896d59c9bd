// A change that has not been applied yet. It outlasts a visit to another page, and a reload.

import { Refused, get } from "../api.js";

const STORED = "recipe-draft";
const keyOf = (what, subject = "", part = "") => JSON.stringify([what, subject, String(part)]);
const shapeOf = (sheet, name) => JSON.stringify(sheet.rules.find((each) => each.name === name));

/** A setting is `[what, subject, part]`. Says "change" whenever a setting or a sheet has. */
class Draft extends EventTarget {
  latest = null; // the sheet of the recipe in force
  sheet = null; // the one that is being edited
  #settings = new Map();
  #edit = new Map();

  get edit() {
    return [...this.#edit].map(([key, to]) => {
      const [what, subject, part] = JSON.parse(key);
      return { what, subject, part, to };
    });
  }

  get query() {
    return { based_on: this.sheet.id, edit: JSON.stringify(this.edit) };
  }

  get size() {
    return this.#edit.size;
  }

  get overtaken() {
    return this.sheet.id !== this.latest.id;
  }

  was(setting) {
    return this.#settings.get(keyOf(...setting));
  }

  moved(setting) {
    return this.#edit.has(keyOf(...setting));
  }

  value(setting) {
    return this.moved(setting) ? this.#edit.get(keyOf(...setting)) : this.was(setting);
  }

  /** Each is `[setting, value]`. */
  set(...changes) {
    for (const [setting, value] of changes) {
      if (value === this.was(setting)) this.#edit.delete(keyOf(...setting));
      else this.#edit.set(keyOf(...setting), value);
    }
    if (!this.size) this.#take(this.latest);
    sessionStorage.setItem(STORED, JSON.stringify(this.size ? { id: this.sheet.id, edit: this.edit } : null));
    this.dispatchEvent(new Event("change"));
  }

  discard() {
    this.#edit.clear();
    this.set();
  }

  /** Moves it onto the recipe in force. Gives the number of changes that have no place there. */
  carryOver() {
    const [old, edit] = [this.sheet, this.edit];
    this.#edit.clear();
    this.#take(this.latest);
    const sameRule = (name) => shapeOf(old, name) === shapeOf(this.sheet, name);
    const fitting = edit.filter(({ what, subject, part }) => {
      const ofGrade = what === "exit" || what === "overflow";
      return this.#settings.has(keyOf(what, subject, part)) && (ofGrade || sameRule(subject));
    });
    this.#restore(fitting);
    return edit.length - fitting.length;
  }

  async load() {
    const latest = await get("/api/recipe");
    const stored = this.sheet ? null : JSON.parse(sessionStorage.getItem(STORED));
    const gone = (error) => (error instanceof Refused && error.status === 400 ? null : Promise.reject(error));
    const base = stored && (await get("/api/recipe", { product: stored.id }).catch(gone));
    this.latest = latest;
    if (base) this.#take(base);
    this.#restore(base ? stored.edit : []);
  }

  #restore(edit) {
    this.set(...edit.map(({ what, subject, part, to }) => [[what, subject, part], to]));
  }

  #take(sheet) {
    if (sheet === this.sheet) return;
    this.sheet = sheet;
    this.#settings = new Map(sheet.settings.map(([what, subject, part, value]) => [keyOf(what, subject, part), value]));
  }
}

export const draft = new Draft();
