// What shows while a tab has no session.

import { action, field, form, h, problem } from "./lib/dom.js";
import { beginAtProvider, hasSessionsToEnd, providerName, sessions, signIn, standing } from "./lib/session.js";

export const brand = () =>
  h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "", width: 26, height: 26 }), "Remit");

/** @param {...import("./lib/dom.js").Child} content */
const page = (...content) => h("main.sign-in.stack", brand(), h(".card.stack", content));

/** @param {string | undefined} user Who has signed in. */
export const replacedPage = (user) =>
  page(
    h("h1", "Another user has signed in"),
    h("p", { role: "alert" }, "This browser is now signed in as ", h("b", user), ", so this tab's session has ended."),
    action(`Continue as ${user}`, startAfresh, "primary"),
  );

/** Nothing that one user saw or typed stays in the tab for the next. */
export const startAfresh = () => location.replace(location.pathname);

/**
 * @param {Error | null} failure Why a link did not sign in.
 * @param {() => void} signedIn
 */
export function signInPage(failure, signedIn) {
  const { state, user, reason } = standing();
  const input = h("input", { name: "token", type: "password", required: true, autocomplete: "off", pattern: "[ -~]+" });
  const ended = `Your session has ended: ${reason?.split(";")[0]}. Sign in as “${user}” again to go on with what you typed.`;
  const ending = h(
    "p.soft",
    { role: "status", hidden: !hasSessionsToEnd() },
    "You are signed out here. Keep this tab open until the server has ended the session too.",
  );
  sessions.addEventListener("ended", () => (ending.hidden = true), { once: true });
  const hint = h(
    "p.soft",
    "Paste a token from ",
    h("code", "remit token USER"),
    ", or open the link that ",
    h("code", "remit up"),
    " prints on a terminal.",
  );
  const company = h(".stack", { hidden: true });
  providerName().then(
    (name) => {
      if (!name) return;
      company.append(
        action("Sign in with your company account", beginAtProvider, "primary"),
        h("p.soft", `That takes you to ${name} and back.`),
      );
      hint.replaceChildren("Or paste a token from ", h("code", "remit token USER"), ".");
      company.hidden = false;
      submit.classList.remove("primary");
      if (!input.value) company.querySelector("button")?.focus();
    },
    () => {},
  );
  const submit = h("button.primary", "Sign in");
  return page(
    h("h1", "Sign in"),
    state === "refused" && problem({ message: ended }),
    ending,
    failure && problem(failure),
    company,
    hint,
    form(({ token }) => signIn({ token: token.trim() }).then(signedIn), field("Token", input), submit),
  );
}
