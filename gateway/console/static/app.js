// Signing in, the frame, and which page shows.
// A page is `pages/NAME.js`. Its `show(root, {parts, query, session, signal})` fills `root`; `signal` ends with the visit.

import { call, connection, every, hasToken, keepToken, pause, send } from "./lib/api.js";
import { action, badge, clock, empty, field, fill, form, h, heading, path, problem } from "./lib/dom.js";
import { isSealed } from "./lib/parts.js";

const PAGES = {
  missions: "Missions",
  inbox: "Inbox",
  audit: "Audit",
  spending: "Spending",
  agents: "Agents",
  schedules: "Schedules",
  records: "Records",
  memory: "Memory",
  grants: "Grants",
  search: "Search services",
};
/** All that these pages show or take is under the user's key. */
const NEED_THE_KEY = ["schedules", "records", "memory", "search"];
const INBOX_COUNTED = 99;

const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "Remit");
const readSession = async () => (await send("GET", "session")).json();

async function signIn() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  let failure = null;
  if (code) {
    history.replaceState(null, "", location.pathname);
    await send("POST", "session", { body: { code } }).then(
      async (response) => keepToken((await response.json()).token),
      (error) => (failure = error),
    );
  }
  while (hasToken()) {
    try {
      return await readSession();
    } catch (error) {
      if (!error.isTransient) keepToken(null);
      failure = error;
      fill(document.body, h(".banner", { role: "status" }, error.message));
      await pause(error.isTransient ? 1500 : 0);
    }
  }
  return new Promise((resolve) => askForToken(failure, resolve));
}

function askForToken(failure, signedIn) {
  const input = h("input", { name: "token", type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  async function submit({ token }) {
    keepToken(token.trim());
    try {
      signedIn(await readSession());
    } catch (error) {
      keepToken(null);
      throw error;
    }
  }
  const help = h(
    "p.soft",
    "Paste a token from ",
    h("code", "remit token USER"),
    ", or open the link that ",
    h("code", "remit up"),
    " prints on a terminal.",
  );
  const entry = form(submit, field("Token", input), h("button.primary", "Sign in"));
  fill(
    document.body,
    h("main.sign-in.stack", brand(), h(".card.stack", h("h1", "Sign in"), help, failure && problem(failure), entry)),
  );
  input.focus();
}

function leave() {
  keepToken(null);
  location.reload();
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("remit-theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

function start(session) {
  clock.zone = session.time_zone || clock.zone;
  const main = h("main", { tabindex: -1 });
  const waiting = h("span");
  const lost = h(".banner", { role: "status", hidden: true }, "The connection to the server is lost. Trying again…");
  const links = Object.entries(PAGES).map(([name, title]) =>
    h("a", { href: path(name) }, title, name === "inbox" && waiting),
  );
  const signOut = action("Sign out", () => send("DELETE", "session").finally(leave), "quiet");
  const account = h(".account", h("b", session.name), action("Theme", switchTheme, "quiet"), signOut);
  const sealed =
    isSealed(session) &&
    h(
      ".banner.lasting",
      "This server cannot read your data. Run ",
      h("code", "remit up"),
      " on one of your devices, and open the console there.",
    );
  fill(
    document.body,
    action("Skip to content", () => main.focus(), "skip"),
    h(
      ".frame",
      h("aside.side", brand(), h("nav", { "aria-label": "Pages" }, links), account),
      h("div", lost, sealed, main),
    ),
  );

  let visit = new AbortController();
  let wasCutShort = false;
  async function route(event) {
    if (location.hash.startsWith("#code=")) return location.reload();
    visit.abort();
    const { signal } = (visit = new AbortController());
    const [place, query] = location.hash.replace(/^#\/?/, "").split("?");
    const name = place.split("/")[0] || "missions";
    const root = h(".stack");
    document.querySelectorAll("dialog").forEach((each) => each.close());
    links.forEach((link) => (link.ariaCurrent = link.hash === path(name) ? "page" : null));
    links.find((link) => link.ariaCurrent)?.scrollIntoView({ block: "nearest", inline: "center" });
    fill(main, root);
    if (event) main.focus();
    if (!Object.hasOwn(PAGES, name)) return fill(root, empty("There is no such page."));
    document.title = `${PAGES[name]} · Remit`;
    if (isSealed(session) && NEED_THE_KEY.includes(name))
      return fill(root, heading(PAGES[name]), empty("Open this page in the console of one of your devices."));
    try {
      const parts = place.split("/").slice(1).map(decodeURIComponent);
      await pages[name].show(root, { parts, query: new URLSearchParams(query), session, signal });
    } catch (error) {
      if (signal.aborted) return;
      wasCutShort = error.isTransient;
      root.append(problem(error));
    }
  }

  addEventListener("hashchange", route);
  connection.addEventListener("signed-out", leave);
  connection.addEventListener("lost", () => (lost.hidden = false));
  connection.addEventListener("found", () => {
    lost.hidden = true;
    if (wasCutShort) route((wasCutShort = false));
  });
  route();
  // This is also how a lost server is noticed, on any page.
  every(2500, new AbortController().signal, async () => {
    const { items, next } = await call("inbox", { limit: INBOX_COUNTED }).catch(() => ({ items: [] }));
    fill(waiting, items.length > 0 && badge("pending", `${items.length}${next ? "+" : ""}`));
  });
}

if (localStorage.getItem("remit-theme")) document.documentElement.dataset.theme = localStorage.getItem("remit-theme");
// All at the start, because a browser remembers an import that failed during an outage.
const loading = Promise.all(Object.keys(PAGES).map(async (name) => [name, await import(`./pages/${name}.js`)]));
const session = await signIn();
const pages = Object.fromEntries(await loading);
start(session);
