// Signing in, the frame, and which page shows.
// A page is `pages/NAME.js`. Its `show(root, {parts, query, session, signal})` fills `root`; `signal` ends with the visit.

import { call, connection, every, pause, readSession, staleBecause } from "./lib/api.js";
import { action, badge, clock, empty, fill, h, heading, path, problem } from "./lib/dom.js";
import { keepDrafts } from "./lib/drafts.js";
import { prices } from "./lib/money.js";
import { isSealed } from "./lib/parts.js";
import { finishAtProvider, sessions, signIn, signOut, standing } from "./lib/session.js";
import { brand, replacedPage, signInPage, startAfresh } from "./sign_in.js";

/** @type {Record<string, string>} */
const PAGES = {
  conversations: "Conversations",
  missions: "Missions",
  inbox: "Inbox",
  audit: "Audit",
  spending: "Spending",
  agents: "Agents",
  schedules: "Schedules",
  records: "Records",
  memory: "Memory",
  entities: "Entities",
  grants: "Grants",
  search: "Search services",
};
/**
 * Pages that have no link of their own: their title, and the page whose link stands for them.
 * @type {Record<string, {title: string, under: string}>}
 */
const UNLISTED = {};
/** All that these pages show or take is under the user's key. */
const NEED_THE_KEY = ["schedules", "records", "memory", "entities", "search"];
const INBOX_COUNTED = 99;
const RETRY_MS = 1500;

/** @type {ReturnType<typeof start> | null} */
let frame = null;
/**
 * All that showed when the session ended. It comes back, with what was typed, once its user has signed in again.
 * @type {Element[] | null}
 */
let setAside = null;
/** @type {Error | null} */
let linkFailure = null;
let showings = 0;

/** Shows what fits the session: the console, or why there is none. */
async function show() {
  const mine = ++showings;
  const { state, user } = standing();
  if (state === "left") return location.reload();
  if (state !== "in") {
    if (frame) setAside ??= [...document.body.children];
    document.title = "Sign in · Remit";
    fill(document.body, state === "replaced" ? replacedPage(user) : signInPage(linkFailure, signedIn));
    linkFailure = null;
    return document.querySelector("input")?.focus();
  }
  try {
    const session = frame ? null : await readSession();
    if (mine !== showings) return;
    if (session) frame = start(session);
  } catch (error) {
    if (mine !== showings) return;
    fill(document.body, h("main", h(".banner", { role: "status" }, error.message, " Trying again…")));
    await pause(RETRY_MS);
    if (mine === showings) show();
    return;
  }
  if (setAside) {
    fill(document.body, setAside);
    for (const each of document.querySelectorAll("dialog")) {
      each.removeAttribute("open");
      each.showModal();
    }
  }
  frame?.resume(linkFailure);
  setAside = linkFailure = null;
}

function signedIn() {
  if (standing().state === "replaced") return startAfresh();
  sessions.dispatchEvent(new Event("change"));
}

/**
 * Signs in with the link in the address, if it is one, and takes the code out of the address and the history.
 * @param {string} back The address to show in its place.
 */
function openLink(back) {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (code === null) return false;
  history.replaceState(null, "", back);
  signIn({ code }).then(signedIn, notSignedIn);
  return true;
}

/** @param {Error} error */
function notSignedIn(error) {
  linkFailure = error;
  show();
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("remit-theme", (root.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {import("./lib/types").Session} session */
function start(session) {
  clock.zone = session.time_zone || clock.zone;
  prices.currency = session.currency ?? "";
  const main = h("main", { tabindex: -1 });
  const waiting = h("span");
  const lost = h(".banner", { role: "status", hidden: true }, "The connection to the server is lost. Trying again…");
  const stale = h(".banner", { role: "status", hidden: true });
  const notice = h(".banner.lasting", { role: "alert", hidden: true });
  const links = Object.entries(PAGES).map(([name, title]) =>
    h("a", { href: path(name) }, title, name === "inbox" && waiting),
  );
  const account = h(
    ".account",
    h("b", session.name),
    action("Theme", switchTheme, "quiet"),
    action("Sign out", signOut, "quiet"),
  );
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
      h("div", lost, stale, notice, sealed, main),
    ),
  );

  let visit = new AbortController();
  let wasCutShort = false;
  let [shown, title] = ["", ""];
  /** @param {Event} [event] */
  async function route(event) {
    [shown, wasCutShort, notice.hidden] = [location.hash, false, true];
    visit.abort();
    const { signal } = (visit = new AbortController());
    const [place, query] = location.hash.replace(/^#\/?/, "").split("?");
    const name = place.split("/")[0] || "missions";
    const root = h(".stack");
    for (const each of document.querySelectorAll("dialog")) each.close();
    for (const link of links) link.ariaCurrent = link.hash === path(UNLISTED[name]?.under ?? name) ? "page" : null;
    links.find((link) => link.ariaCurrent)?.scrollIntoView({ block: "nearest", inline: "center" });
    fill(main, root);
    if (event) main.focus();
    if (!Object.hasOwn(pages, name)) return fill(root, empty("There is no such page."));
    document.title = title = `${PAGES[name] ?? UNLISTED[name].title} · Remit`;
    if (isSealed(session) && NEED_THE_KEY.includes(name))
      return fill(root, heading(PAGES[name]), empty("Open this page in the console of one of your devices."));
    try {
      const parts = place.split("/").slice(1).map(decodeURIComponent);
      await pages[name].show(root, { parts, query: new URLSearchParams(query), session, signal });
    } catch (error) {
      if (signal.aborted) return;
      wasCutShort = error.isTransient || error.code === "unauthorized";
      root.append(problem(error));
    }
  }

  /** @param {Error | null} failure Why a link did not sign in. */
  function resume(failure) {
    if (shown !== location.hash) route();
    else if (setAside) document.title = title;
    if (failure) fill(notice, `The link did not sign you in: ${failure.message}. You are still ${session.name}.`);
    notice.hidden = !failure;
  }

  connection.addEventListener("stale", () => {
    fill(stale, `This page may be out of date: ${staleBecause()}. Trying again…`).hidden = !staleBecause();
  });
  connection.addEventListener("lost", () => (lost.hidden = false));
  connection.addEventListener("found", () => {
    lost.hidden = true;
    if (wasCutShort) route();
  });
  route();
  // This is also how a lost server is noticed, on any page.
  every(2500, new AbortController().signal, async () => {
    const page = await call("inbox", { limit: INBOX_COUNTED }).catch(() => null);
    if (page) fill(waiting, page.items.length > 0 && badge("pending", `${page.items.length}${page.next ? "+" : ""}`));
  });
  return { route, resume };
}

const theme = localStorage.getItem("remit-theme");
if (theme) document.documentElement.dataset.theme = theme;
// All at the start, because a browser remembers an import that failed during an outage.
const names = Object.keys({ ...PAGES, ...UNLISTED });
const pages = Object.fromEntries(
  await Promise.all(names.map(async (name) => [name, await import(`./pages/${name}.js`)])),
);

keepDrafts();
sessions.addEventListener("change", show);
addEventListener(
  "hashchange",
  (event) => openLink(event.oldURL || location.pathname) || setAside || frame?.route(event),
);
addEventListener("pageshow", ({ persisted }) => persisted && show());
if (!(finishAtProvider()?.then(signedIn, notSignedIn) || openLink(location.pathname))) show();
