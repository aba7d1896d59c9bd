// Requests to the screen's own server, and who is making them.

const RIGHTS = ["none", "view", "operate", "engineer"];

export const session = Object.assign(new EventTarget(), { name: "", right: "none" });

export class Refused extends Error {
  constructor(status, why) {
    super(why);
    this.status = status;
  }
}

export const token = () => localStorage.getItem("token") ?? "";
export const may = (right) => RIGHTS.indexOf(session.right) >= RIGHTS.indexOf(right);

async function send(method, path, body) {
  const headers = token() ? { authorization: `Bearer ${token()}` } : {};
  if (body) headers["content-type"] = "application/json";
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) }).catch(() => {
    throw new Refused(0, "The screen cannot reach the line's PC.");
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "/api/session") await refreshSession();
  const answer = await response.json().catch(() => ({ error: response.statusText }));
  throw new Refused(response.status, answer.error);
}

function withQuery(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

export const get = async (path, query) => (await send("GET", withQuery(path, query))).json();
export const post = async (path, body = {}) => (await send("POST", path, body)).json();

/** Saves what the server gives, under the name that it gives. */
export async function download(path, query) {
  const response = await send("GET", withQuery(path, query));
  const about = response.headers.get("content-disposition") ?? "";
  const name = about.match(/filename\*=utf-8''([^;]+)/i)?.[1] ?? about.match(/filename="([^"]+)"/)?.[1];
  const link = document.createElement("a");
  const content = await response.blob().catch(() => {
    throw new Refused(0, "The download was broken off. Try again.");
  });
  link.href = URL.createObjectURL(content);
  link.download = decodeURIComponent(name ?? "sorter");
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function become({ token: given, ...visitor }) {
  if (given) localStorage.setItem("token", given);
  if (!visitor.signed_in) localStorage.removeItem("token");
  const changed = ["name", "right", "has_users"].some((key) => session[key] !== visitor[key]);
  Object.assign(session, visitor);
  if (changed) session.dispatchEvent(new Event("change"));
}

export async function refreshSession() {
  const sent = token();
  const visitor = await get("/api/session");
  if (token() === sent) become(visitor); // else someone has signed in meanwhile
}

export const signIn = async (name, password) => become(await post("/api/session", { name, password }));
export const signOut = async () => become(await (await send("DELETE", "/api/session")).json());
